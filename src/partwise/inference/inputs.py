"""What `predict` and `explain` take: one image or many, listed now and decoded later."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np

from partwise.core.errors import InputError
from partwise.data.decoding import ImageLike, NDArray, name_of, warn_of_frames
from partwise.data.files import find_images
from partwise.data.formats.arrays import MOST_CHANNELS, as_array
from partwise.data.formats.open_files import is_open_file
from partwise.data.images import Images
from partwise.data.large.overview import read_input
from partwise.data.picture import Picture

ImageInput: TypeAlias = "ImageLike | Iterable[ImageLike]"


@dataclass(frozen=True)
class Pending:
    """An image that has been listed, but not yet decoded."""

    path: str | None
    decode: Callable[[], Picture]
    is_on_disk: bool = True  # False for a camera's frame whose file has been overwritten since

    @classmethod
    def from_set(cls, images: Images, row: int, reduce_above: int) -> Self:
        return cls(images.name(row), lambda: warn_of_frames(images.read(row, reduce_above)))


def pending_images(images: ImageInput, reduce_above: int, *, grey: bool = False) -> list[Pending]:
    """Folders stand for the images below them. `grey` is as in `is_stack`."""
    pending = []
    for given in _listed(images, grey=grey):
        found = list(find_images([given])) if isinstance(given, str | os.PathLike) else [given]
        if not found:
            message = f"There are no images in {name_of(given)} or its subfolders. Check the path."
            raise InputError(message, kind="no_images")
        pending += [Pending(name_of(x), partial(read_input, x, reduce_above)) for x in found]
    return pending


def is_stack(images: object, *, grey: bool) -> bool:
    """Whether an array holds several images. `grey` says that the model expects grey ones."""
    if not isinstance(images, NDArray) or images.ndim != 3:
        return isinstance(images, NDArray) and images.ndim == 4
    count, height, width = images.shape
    if count == 1 or width <= MOST_CHANNELS:
        return False
    if count not in (3, 4):
        return True
    # Three equal planes are one grey image in RGB, as torchvision gives it.
    if grey and np.ptp(as_array(images)[:3].astype(np.float32), axis=0).any():
        raise InputError(
            f"An array of {count} × {height} × {width} is ambiguous: it may be {count} grey images "
            "or the planes of a colour one, and this model was trained on grey images. Give "
            f"`list(array)` for {count} images, or move the channels last for one.",
            kind="ambiguous_shape",
        )
    return False


def _listed(images: Any, *, grey: bool) -> list[Any]:
    if isinstance(images, NDArray) and not is_stack(images, grey=grey):
        return [images]
    is_single = isinstance(images, str | bytes | bytearray | memoryview) or is_open_file(images)
    if is_single or not isinstance(images, Iterable):
        return [images]
    return list(images)
