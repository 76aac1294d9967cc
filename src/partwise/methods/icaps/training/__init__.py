"""How iCaps and its baselines train."""
