"""Optional readers."""

from collections.abc import Iterator
from contextlib import contextmanager

from partwise.core.errors import missing_extra
from partwise.data.picture import refusal


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import into the message that says what to install."""
    try:
        yield
    except ImportError:
        raise refusal(missing_extra(extra, purpose), "missing_extra") from None
