"""Arguments in messages, spelled as the reader would type them: in Python, or in a shell."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Spelling = Callable[[str, object], str]


def as_keyword(name: str, value: object) -> str:
    return f"`{name}`" if value is None else f"`{name}={value!r}`"


_spellings: list[Spelling] = [as_keyword]


def argument(name: str, value: object = None) -> str:
    """`argument("force", True)` is `force=True` in Python, and its flag on the command line."""
    return _spellings[-1](name, value)


@contextmanager
def spelled(spelling: Spelling) -> Iterator[None]:
    """For all threads, since workers raise errors too."""
    _spellings.append(spelling)
    try:
        yield
    finally:
        _spellings.pop()
