"""How a CBC and its baselines start and train."""
