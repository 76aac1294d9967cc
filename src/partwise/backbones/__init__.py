"""Frozen pretrained extractors, and the cache of their features."""
