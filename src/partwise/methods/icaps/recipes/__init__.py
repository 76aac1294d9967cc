"""iCaps' settings, and their named sets."""
