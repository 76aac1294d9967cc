"""New labelled images, from a model that can draw."""
