"""The stages that a model with a normal class or a threshold adds to training."""
