"""The region of interest: the only part of an image that a model sees.

The checks for copies, and the choice of images to hold out, still go by whole files.
"""

import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self, TypeAlias

import numpy as np
from PIL import Image

from partwise.core.errors import InputError
from partwise.core.wording import argument
from partwise.data.decoding import ImageLike, name_of, read_picture

RoiLike: TypeAlias = "ImageLike | Sequence[int] | Roi"

FADE = 0.7
MOST_GREY = 0.25  # A mask's soft edge, against the area that is white. A photograph has more.

# A resized pixel blends all that is within 1 pixel of its centre, counting in the coarser of the
# two sizes. The other half is for images that the decoder has reduced, or that are smaller.
REACH = 1.5


@dataclass(frozen=True)
class Roi:
    """A mask of the training images' size. For an image of another size, it is stretched."""

    height: int
    width: int
    runs: str
    """How many pixels are outside, then inside, and so on in reading order, as in '70 5 25'."""

    def __post_init__(self) -> None:
        lengths = self._lengths()
        if min(self.height, self.width) < 1 or lengths.sum() != self.height * self.width:
            raise ValueError("the region's runs don't add up to its size")
        if lengths.min() < 0 or not lengths[1::2].any():
            raise ValueError("the region is empty")

    @classmethod
    def of(cls, mask: np.ndarray) -> Self:
        """From H × W booleans."""
        starts = np.flatnonzero(np.diff(mask.ravel(), prepend=False))
        lengths = np.diff(starts, prepend=0, append=mask.size)
        return cls(mask.shape[0], mask.shape[1], " ".join(map(str, lengths.tolist())))

    @property
    def mask(self) -> np.ndarray:
        lengths = self._lengths()
        return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(self.height, self.width)

    @property
    def share(self) -> float:
        """Of the image's area."""
        return float(self._lengths()[1::2].sum() / (self.height * self.width))

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom, as shares of the image."""
        mask = self.mask
        left, right = (np.flatnonzero(mask.any(0))[[0, -1]] + (0, 1)) / self.width
        top, bottom = (np.flatnonzero(mask.any(1))[[0, -1]] + (0, 1)) / self.height
        return float(left), float(top), float(right), float(bottom)

    def stretched(self, height: int, width: int) -> np.ndarray:
        """The pixels of an image of this size whose centres are in the region."""
        return _inside(self, height, width, 0)

    def interior(self, height: int, width: int) -> np.ndarray:
        """The pixels of an image resized to this size into which nothing outside is blended."""
        return _inside(self, height, width, REACH)

    def shaded(self, image: Image.Image) -> Image.Image:
        """An RGB picture for a page, faded where the model doesn't look."""
        faded = Image.blend(image, Image.new("RGB", image.size, "grey"), FADE)
        return Image.composite(image, faded, Image.fromarray(self.stretched(*image.size[::-1])))

    def _lengths(self) -> np.ndarray:
        return np.array(self.runs.split(), np.int64)


def read_roi(given: RoiLike, height: int, width: int) -> Roi | None:
    """The region of a mask or a box, for images of this size. None if it leaves nothing out."""
    if isinstance(given, Roi):
        return given
    if is_removal(given):
        return None
    if isinstance(given, str) and re.fullmatch(r"[-.,\d\s]*", given):
        mask = _box_mask(given.replace(",", " ").split(), height, width)
    elif isinstance(given, list | tuple) or getattr(given, "ndim", None) == 1:
        mask = _box_mask(given, height, width)
    else:
        mask = _image_mask(given, height, width)
    return None if mask.all() else Roi.of(mask)


def is_removal(given: RoiLike) -> bool:
    return isinstance(given, str) and given.lower() == "none"


def bad_roi(cause: str) -> InputError:
    return InputError(f"Can't use {argument('roi')}: {cause}", kind="bad_roi")


def _box_mask(box: Any, height: int, width: int) -> np.ndarray:
    written = ",".join(map(str, np.asarray(box).tolist()))
    if not re.fullmatch(",".join([r"-?\d{1,9}(\.0*)?"] * 4), written):
        raise bad_roi(f"'{written}' isn't a box. Give left, top, right and bottom in whole pixels.")
    left, top, right, bottom = (int(float(side)) for side in written.split(","))
    if right <= left or bottom <= top:
        raise bad_roi(
            f"the box {written} is empty. Give its left, top, right and bottom, and not its width "
            "and height."
        )
    if min(left, top) < 0 or right > width or bottom > height:
        raise bad_roi(
            f"the box {written} reaches outside the images, which are {width} pixels wide and "
            f"{height} high. Keep it within them."
        )
    mask = np.zeros((height, width), bool)
    mask[top:bottom, left:right] = True
    return mask


def _image_mask(image: Any, height: int, width: int) -> np.ndarray:
    name = name_of(image) or "the mask"
    picture = read_picture(image, name, reduce_above=sys.maxsize)
    remedy = "Paint the region white, and all else black."
    if picture.size != (width, height):
        raise bad_roi(
            f"{name} is {picture.size[0]} pixels wide and {picture.size[1]} high, but the images "
            f"are {width} by {height}. Draw the mask on one of the images."
        )
    if picture.is_composited:
        raise bad_roi(f"{name} has transparent pixels, which could be inside or outside. {remedy}")
    values = picture.pixels.max(axis=2)
    if (white := float(values.max())) <= 0:  # Some tools write 1 for white, and others a colour.
        raise bad_roi(f"{name} is all black, so the region is empty. {remedy}")
    is_white = values > 0.8 * white
    if np.count_nonzero((values > 0.2 * white) & ~is_white) > MOST_GREY * is_white.sum():
        raise bad_roi(f"{name} has many shades, so it isn't a mask. {remedy}")
    return np.asarray(values > white / 2)


@lru_cache(maxsize=16)
def _inside(roi: Roi, height: int, width: int, reach: float) -> np.ndarray:
    inside = _resized_rows(_resized_rows(roi.mask, height, reach).T, width, reach).T.copy()
    inside.flags.writeable = False
    return inside


def _resized_rows(mask: np.ndarray, rows: int, reach: float) -> np.ndarray:
    """Each new row is true where all old ones within reach of its centre are."""
    scale = len(mask) / rows
    margin, centres = reach * max(scale, 1), (np.arange(rows) + 0.5) * scale
    spans = (
        (max(math.floor(c - margin), 0), max(math.ceil(c + margin), int(c) + 1)) for c in centres
    )
    return np.stack([mask[start:stop].all(0) for start, stop in spans])
