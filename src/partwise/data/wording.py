"""Counts and lists as they appear in messages."""

from collections.abc import Collection
from itertools import islice


def counted(number: int, noun: str) -> str:
    """'1 image', '2,000 images', '3 classes'."""
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{ending}"


def some(items: Collection[str], most: int = 3) -> str:
    """'a, b, c and 4 more'."""
    shown = ", ".join(islice(items, most))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def quoted(names: Collection[str], most: int = 5) -> str:
    return some([f"'{name}'" for name in names], most)
