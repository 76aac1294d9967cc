"""The CBC paper's layers and losses."""
