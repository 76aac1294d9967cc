"""Whether a batch of images differs from those that a model trained on."""
