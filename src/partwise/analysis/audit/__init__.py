"""Checking a model, its explanations and its data, for whoever must sign it off."""
