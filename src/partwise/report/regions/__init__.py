"""A large image's map, as a page and as a picture."""
