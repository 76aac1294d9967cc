"""Finding the parts that all classes share, and testing whether they are real."""
