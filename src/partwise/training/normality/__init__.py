"""Learning what is normal, before any component trains."""
