"""The model folder: its contents, and how it appears whole or not at all."""
