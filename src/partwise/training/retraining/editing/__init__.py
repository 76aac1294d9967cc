"""Correcting a model: what a user asks for, and the repair of a shortcut."""
