"""Adversarial attacks on a model, with and without its reject rule."""
