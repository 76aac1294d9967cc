"""Each check turns figures into a verdict, with its reason in plain words."""
