"""Suggesting words for components and shared parts, with SigLIP."""
