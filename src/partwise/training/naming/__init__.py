"""Suggesting words for components, shared parts and concepts, with SigLIP."""
