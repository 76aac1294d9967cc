"""Choosing how a model looks at its images: backbone or scratch, which block, and what size."""
