"""Pillow's process-wide settings, overridden while images are being decoded."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from PIL import Image, ImageFile

from partwise.data.limits import Limits


@contextmanager
def _settings() -> Iterator[None]:
    previous = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
    Image.MAX_IMAGE_PIXELS = Limits.from_environment().max_pixels
    # Many programs switch this on, and half a JPEG then passes for a whole one.
    ImageFile.LOAD_TRUNCATED_IMAGES = False
    try:
        with warnings.catch_warnings():
            # These warnings are about metadata, name no file, and repeat what a refusal will say.
            warnings.filterwarnings("ignore", module=r"(PIL|pydicom)(\.|$)")
            yield
    finally:
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = previous


class _SharedSettings:
    """Applies the settings when the first thread enters, and restores them when the last leaves."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads = 0
        self._restore = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._threads == 0:
                self._restore.enter_context(_settings())
            self._threads += 1

    def __exit__(self, *_exception: object) -> None:
        with self._lock:
            self._threads -= 1
            if self._threads == 0:
                self._restore.close()


decoder_settings = _SharedSettings()
