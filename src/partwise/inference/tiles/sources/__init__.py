"""Large images, read a region at a time where their format allows it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from partwise.data.decoding import naming_errors
from partwise.inference.inputs import Pending
from partwise.inference.tiles.sources import slides, tiff
from partwise.inference.tiles.sources.source import Decoded, LargeImage


@contextmanager
def opened(image: Pending) -> Iterator[LargeImage]:
    """Whatever is neither a slide nor a large TIFF is decoded whole."""
    with ExitStack() as files:
        source: LargeImage | None = None
        with naming_errors(image.path or "the image"):
            if image.path and image.is_on_disk and (path := Path(image.path)).is_file():
                source = slides.open_slide(path, files) or tiff.open_tiff(path, files)
        yield source or Decoded(image.decode())
