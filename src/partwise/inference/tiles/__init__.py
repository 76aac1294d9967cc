"""A large image answered a tile at a time, by any model. No torch."""
