"""What the user has marked on an image: masks, boxes and polygons, drawn only when asked for."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from partwise.data.formats.samples import upright
from partwise.data.names import casefold
from partwise.data.shapes import MaskFile, Shape, Size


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
class Annotation:
    """What one file says about one image, in any format, before it is laid over that image."""

    file: Path
    regions: tuple[Region, ...]
    image: str = ""
    """The image's path in a file that lists many. Any other file is named after its image."""
    size: Size | None = None
    """The size that the image should have, if the format says."""
    tags: tuple[str, ...] = ()
    """Classes of the whole image, which have no place."""
    other_name: str = ""
    """The image's name, if none is named as the file is."""

    @classmethod
    def of_mask(cls, file: Path, kind: str = "") -> Self:
        return cls(file, (Region(kind, MaskFile(file)),))

    @property
    def is_mask(self) -> bool:
        return any(isinstance(region.shape, MaskFile) for region in self.regions)

    def __str__(self) -> str:
        return f"'{self.image}' in {self.file}" if self.image else str(self.file)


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

    def of(self, kind: str) -> Self | None:
        """The regions of this kind, or else those that name no kind."""
        for wanted in (casefold(kind), ""):
            if regions := tuple(r for r in self.regions if casefold(r.kind) == wanted):
                return replace(self, regions=regions)
        return None


def coverage(mask: np.ndarray, grid: Size) -> np.ndarray:
    """The marked share of each cell of a grid that is laid over a mask."""
    down, across = map(_overlaps, grid, mask.shape)
    return np.asarray(np.minimum(down @ mask @ across.T, 1))


def _overlaps(cells: int, pixels: int) -> np.ndarray:
    """Cells × pixels, along one side: the share of each cell that each pixel fills."""
    # In units of 1 / (cells · pixels) of the side, in which all edges are whole numbers.
    cell, pixel = np.arange(cells)[:, None] * pixels, np.arange(pixels) * cells
    shared = np.minimum(cell + pixels, pixel + cells) - np.maximum(cell, pixel)
    return np.asarray(shared.clip(0) / pixels, np.float32)
