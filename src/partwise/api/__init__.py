"""The Python interface. Each command is a thin call into it."""
