"""One module a command, whose function's docstring is its help."""
