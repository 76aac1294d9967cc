"""Large images, read a region at a time where their format allows it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from partwise.data.decoding import naming_errors
from partwise.data.large import scale, slides, tiff
from partwise.data.large.source import Decoded, LargeImage
from partwise.data.picture import Picture


@contextmanager
def opened(path: str | None, decode: Callable[[], Picture]) -> Iterator[LargeImage]:
    """Open an image to read its regions, or raise ImageError.

    Args:
        path: Its file, or None if it isn't on disk.
        decode: Gives all of it, unreduced. Only called for what is neither slide nor large TIFF.
    """
    if path is None or not (file := Path(path)).is_file():
        yield Decoded(decode())
        return
    with ExitStack() as files:
        with naming_errors(path):
            source = slides.open_slide(file, files) or tiff.open_tiff(file, files)
        yield source or Decoded(decode(), scale.of_file(files.enter_context(file.open("rb"))))
