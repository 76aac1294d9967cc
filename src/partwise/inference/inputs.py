"""What `predict` and `explain` take: one image or many, listed now and decoded later."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeAlias

from partwise.core.errors import InputError
from partwise.data.decoding import ImageLike, NDArray, name_of, warn_of_frames
from partwise.data.files import find_images
from partwise.data.formats.open_files import is_open_file
from partwise.data.images import Images
from partwise.data.large.overview import read_input
from partwise.data.picture import Picture

ImageInput: TypeAlias = "ImageLike | Iterable[ImageLike]"

MOST_CHANNELS = 4


@dataclass(frozen=True)
class Pending:
    """An image that has been listed, but not yet decoded."""

    path: str | None
    decode: Callable[[], Picture]
    is_on_disk: bool = True  # False for a camera's frame whose file has been overwritten since

    @classmethod
    def from_set(cls, images: Images, row: int, reduce_above: int) -> Self:
        return cls(images.name(row), lambda: warn_of_frames(images.read(row, reduce_above)))


def pending_images(images: ImageInput, reduce_above: int) -> list[Pending]:
    """Folders stand for the images below them."""
    pending = []
    for given in _listed(images):
        found = list(find_images([given])) if isinstance(given, str | os.PathLike) else [given]
        if not found:
            raise InputError(f"There are no images in {name_of(given)}.", kind="no_images")
        pending += [Pending(name_of(x), partial(read_input, x, reduce_above)) for x in found]
    return pending


def _listed(images: Any) -> list[Any]:
    if isinstance(images, NDArray):
        # N × H × W is a stack of grey images, unless N or W could be a number of channels.
        is_grey_stack = images.ndim == 3 and min(images.shape[0], images.shape[2]) > MOST_CHANNELS
        is_pair = images.ndim == 3 and images.shape[0] == 2 and images.shape[2] > MOST_CHANNELS
        if not (images.ndim == 4 or is_grey_stack or is_pair):
            images = [images]
    is_single = isinstance(images, str | bytes | bytearray | memoryview) or is_open_file(images)
    if is_single or not isinstance(images, Iterable):
        return [images]
    return list(images)
