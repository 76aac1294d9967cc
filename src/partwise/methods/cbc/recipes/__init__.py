"""CBC's settings, their named sets, and the network that each describes."""
