"""Changing a trained CBC by hand."""
