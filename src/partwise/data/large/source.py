"""The interface of a large image, and its implementations that need no file format."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from partwise.core.boxes import size_of
from partwise.core.results import Box
from partwise.data.picture import Picture, ValueRange

SHRINK_SLACK = 1.01  # A pyramid's sizes are rounded, so its levels aren't exact quarters.


class LargeImage(Protocol):
    @property
    def size(self) -> tuple[int, int]: ...

    @property
    def microns_per_pixel(self) -> float | None:
        """At full resolution. None unless the file states a believable one."""

    def read(self, box: Box, shrink: float = 1) -> Picture:
        """A pyramid may give its pixels up to `shrink` times coarser. Raises ImageError."""


@dataclass(frozen=True)
class Decoded:
    """An image that is in memory."""

    picture: Picture
    microns_per_pixel: float | None = None

    @property
    def size(self) -> tuple[int, int]:
        return self.picture.size

    def read(self, box: Box, shrink: float = 1) -> Picture:
        left, top, right, bottom = box
        pixels = self.picture.pixels[top:bottom, left:right]
        return replace(self.picture, pixels=pixels, size=size_of(box))


@dataclass(frozen=True)
class Windowed:
    """A deep image with one value range for all tiles, so that a dark tile isn't stretched."""

    source: LargeImage
    value_range: ValueRange

    @property
    def size(self) -> tuple[int, int]:
        return self.source.size

    @property
    def microns_per_pixel(self) -> float | None:
        return self.source.microns_per_pixel

    def read(self, box: Box, shrink: float = 1) -> Picture:
        picture, (black, white) = self.source.read(box, shrink), self.value_range
        unit = (picture.pixels.astype(np.float32) - black) / (white - black)
        return replace(picture, pixels=unit.clip(0, 1), windowed=True)
