"""Masks, boxes and polygons: reading them, pairing them with images, and labels from them."""
