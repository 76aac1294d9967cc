"""The region of interest: the only part of an image that a model sees."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self, TypeAlias

import numpy as np

RoiLike: TypeAlias = "str | os.PathLike[str] | Sequence[int]"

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

    def _lengths(self) -> np.ndarray:
        return np.array(self.runs.split(), np.int64)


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
