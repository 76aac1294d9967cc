"""Running the papers' experiments, and setting our figures beside theirs."""
