"""How a tiled model cuts an image, in training and in use alike. It needs no torch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from partwise.backbones.resizing import resize
from partwise.core.results import Box
from partwise.core.tile_grid import TileGrid
from partwise.data.large.background import find_blank
from partwise.data.large.overview import regions_of
from partwise.data.large.slides import Slide
from partwise.data.large.source import LargeImage
from partwise.data.picture import Picture, ValueRange
from partwise.data.roi import Roi

GREY_BYTE = 128


@dataclass(frozen=True)
class TileLayout:
    """A tile's sides, in pixels of the training images, and how many times the model shrinks it.

    If their files gave `microns_per_pixel`, a tile covers as many microns in any file that does.
    With `keeps_blank`, only a slide's glass is skipped: on a part, a faint stain or a black gap
    may look blank and be the defect.
    """

    height: int
    width: int
    shrink: float = 1.0
    microns_per_pixel: float | None = None
    keeps_blank: bool = False

    def __post_init__(self) -> None:
        if min(self.height, self.width) < 1 or not self.shrink > 0:
            raise ValueError("a tile's sides and shrink must be above 0")

    @property
    def size(self) -> tuple[int, int]:
        return self.height, self.width

    def zoom(self, microns_per_pixel: float | None) -> float:
        """How many pixels of an image with this scale make one of the training images'."""
        if microns_per_pixel and self.microns_per_pixel:
            return self.microns_per_pixel / microns_per_pixel
        return 1.0

    def boxes(self, size: tuple[int, int], zoom: float = 1) -> list[Box]:
        height, width = (max(round(side * zoom), 1) for side in self.size)
        return TileGrid(size, (height, width)).boxes


@dataclass(frozen=True)
class TiledImage:
    """`boxes` are those of the tiles that the model reads."""

    source: LargeImage
    boxes: Sequence[Box]
    layout: TileLayout
    roi: np.ndarray | None  # its mask, of any size

    @property
    def places(self) -> np.ndarray:
        """The boxes as regions: T × 4."""
        return np.asarray(np.divide(self.boxes, self.source.size * 2))

    def read(self, box: Box) -> Picture:
        """In bytes, or floats from 0 to 1, and grey outside the region of interest."""
        layout = self.layout
        tile = self.source.read(box, layout.shrink * layout.zoom(self.source.microns_per_pixel))
        pixels, shape = tile.pixels, layout.size
        if self.roi is not None:
            grey = GREY_BYTE if pixels.dtype == np.uint8 else 0.5
            pixels = np.where(self.inside(box, pixels.shape[:2])[..., None], pixels, grey)
        if len(pixels) > layout.height or pixels.shape[1] > layout.width:  # from a finer scanner
            smaller = resize(pixels[None], *shape)[0].transpose(1, 2, 0)
            pixels = smaller.round() if pixels.dtype == np.uint8 else smaller
        return replace(tile, pixels=np.ascontiguousarray(pixels, tile.pixels.dtype))

    def nearest(self, box: Box) -> Box:
        """The tile that holds most of a box."""
        return min(
            self.boxes, key=lambda tile: np.abs(np.subtract(tile, box).reshape(2, 2).sum(0)).sum()
        )

    def any_box(self, number: int) -> Box:
        """A `number` always gives the same."""
        return self.boxes[int(np.random.default_rng(number).integers(len(self.boxes)))]

    def inside(self, box: Box, shape: Sequence[int]) -> np.ndarray:
        """Which of a tile's pixels lie in the region of interest, if it has this many."""
        if self.roi is None:
            return np.ones(shape, bool)
        left, top, right, bottom = np.multiply(box, self.roi.shape[::-1] * 2) / (
            self.source.size * 2
        )
        rows, columns = (
            (start + (np.arange(count) + 0.5) * (end - start) / count).astype(int)
            for start, end, count in ((top, bottom, shape[0]), (left, right, shape[1]))
        )
        return np.asarray(self.roi[np.ix_(rows, columns)])


@contextmanager
def cut(
    picture: Picture, layout: TileLayout, value_range: ValueRange | None, roi: Roi | None
) -> Iterator[TiledImage]:
    """`picture` was read for tiles, and `value_range` is the model's."""
    with regions_of(picture) as whole:
        boxes = layout.boxes(whole.size, layout.zoom(whole.microns_per_pixel))
        image = TiledImage(whole, boxes, layout, roi.mask if roi else None)
        if roi:
            boxes = [box for box in boxes if image.inside(box, layout.size).any()] or boxes
        source, is_blank = find_blank(whole, boxes, value_range)
        is_blank &= not layout.keeps_blank or bool(
            isinstance(whole, Slide) or whole.microns_per_pixel
        )
        # One stands for all the others. The model then knows what blank looks like, and an image
        # with nothing else in it still gets an answer.
        is_blank[is_blank.argmax()] = False
        kept = [box for box, blank in zip(boxes, is_blank, strict=True) if not blank]
        yield replace(image, source=source, boxes=kept)
