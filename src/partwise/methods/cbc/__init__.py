"""CBC as a method: its layers, recipes, training and pictures."""
