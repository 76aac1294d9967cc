"""Which images a person should look at: labels in doubt, and what to label next."""
