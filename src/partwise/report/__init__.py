"""The page frame, pictures and charts that the features share, and explanations' own pages."""
