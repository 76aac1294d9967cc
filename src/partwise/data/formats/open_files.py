"""Files that the caller has opened: on disk, in memory, in an archive or on the network."""

import io
import threading
from typing import IO, Any, TypeGuard

from partwise.data.picture import refusal

_reading = threading.Lock()  # A list may hold one file twice, and threads share its position.


def is_open_file(image: object) -> TypeGuard[IO[Any]]:
    """Such a file is one image, though it can be iterated over like a list of them."""
    return callable(getattr(image, "read", None))


def contents_of(file: IO[Any]) -> bytes:
    """All of an open file, wherever its position is. A stream that can't seek is used up."""
    if getattr(file, "closed", False):
        raise refusal("the file is closed. Keep it open, or give its path.", "not_an_image")
    if isinstance(file, io.TextIOBase):
        raise refusal("the file is open as text. Open it with the mode 'rb'.", "not_an_image")
    with _reading:
        if is_stream(file):
            return bytes(file.read())
        position = file.tell()
        try:
            file.seek(0)
            return bytes(file.read())
        except io.UnsupportedOperation:
            cause = "the file is open only for writing. Open it with the mode 'rb'."
            raise refusal(cause, "not_an_image") from None
        finally:
            file.seek(position)


def is_stream(file: IO[Any]) -> bool:
    """Whether it can be read only once, as a pipe or a download can."""
    if getattr(file, "closed", False):
        return False
    return not (file.seekable() if hasattr(file, "seekable") else hasattr(file, "seek"))
