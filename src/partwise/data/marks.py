"""What the user has marked on an image: masks, boxes and polygons, drawn only when asked for."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, Self

import numpy as np
from PIL import Image, ImageOps

from partwise.data.decoding import naming_errors, read_picture
from partwise.data.formats.samples import upright
from partwise.data.names import casefold
from partwise.data.picture import REDUCE_ABOVE

Size = tuple[int, int]
"""Height and width."""

_MOST_KINDS = 32  # A mask with more shades than this has soft edges.


class Shape(Protocol):
    def draw(self, size: Size) -> np.ndarray:
        """True on the shape, in an image of this size. A mask's file keeps its own size."""


@dataclass(frozen=True)
class MaskFile:
    path: Path

    def draw(self, size: Size) -> np.ndarray:
        picture = read_picture(self.path, str(self.path), REDUCE_ABOVE)
        values = picture.pixels.max(axis=2)
        if picture.is_composited or picture.has_extra_band:
            with naming_errors(str(self.path)), Image.open(self.path) as image:
                alpha = np.asarray(ImageOps.exif_transpose(image).convert("RGBA").getchannel("A"))
            values = alpha if np.ptp(alpha) or not np.ptp(values) else values
        low, high = float(values.min()), float(values.max())
        if low == high:
            return np.asarray(values > 0)
        is_lossy = self.path.suffix.lower() in (".jpg", ".jpeg")
        is_soft = high > 127 and (is_lossy or len(np.unique(values[values > low])) > _MOST_KINDS)
        return np.asarray(values > ((low + high) / 2 if is_soft else low))


@dataclass(frozen=True)
class Region:
    """One marked thing."""

    kind: str
    """Its class as the annotation names it, or ''."""
    shape: Shape
    frame: Size = (0, 0)
    """The size of the image on which it was drawn."""
    orientation: int = 1
    """The EXIF orientation that makes that image upright."""

    def draw(self) -> np.ndarray:
        return upright(self.shape.draw(self.frame), self.orientation)


@dataclass(frozen=True)
class Mark:
    """All that is marked on one image."""

    regions: tuple[Region, ...]

    def draw(self) -> np.ndarray:
        """True on what is marked in the upright image, at the size at which it was marked."""
        largest, *others = sorted(self.regions, key=lambda region: region.frame, reverse=True)
        union = largest.draw()
        for mask in map(Region.draw, others):
            union = union | np.asarray(Image.fromarray(mask).resize(union.shape[::-1]))
        return union

    def coverage(self, grid: Size) -> np.ndarray:
        """The marked share of each cell of a grid that is laid over the whole upright image."""
        mask = self.draw()
        down, across = map(_overlaps, grid, mask.shape)
        return np.asarray(np.minimum(down @ mask @ across.T, 1))

    def of(self, kind: str) -> Self | None:
        """The regions of this kind, or else those that name no kind."""
        for wanted in (casefold(kind), ""):
            if regions := tuple(r for r in self.regions if casefold(r.kind) == wanted):
                return replace(self, regions=regions)
        return None


def _overlaps(cells: int, pixels: int) -> np.ndarray:
    """Cells × pixels, along one side: the share of each cell that each pixel fills."""
    # In units of 1 / (cells · pixels) of the side, in which all edges are whole numbers.
    cell, pixel = np.arange(cells)[:, None] * pixels, np.arange(pixels) * cells
    shared = np.minimum(cell + pixels, pixel + cells) - np.maximum(cell, pixel)
    return np.asarray(shared.clip(0) / pixels, np.float32)
