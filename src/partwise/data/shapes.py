"""The forms in which a place on an image is marked, and how each is drawn."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol, Self

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from partwise.core.errors import ImageError
from partwise.data.decoding import naming_errors, read_picture
from partwise.data.limits import Limits
from partwise.data.picture import Picture

Size = tuple[int, int]
"""Height and width."""
Colour = tuple[int, int, int]

_MOST_KINDS = 32  # A mask with more shades than this has soft edges.
_MOST_GREY = 0.25  # of the image. Soft edges cover less, and a photograph's midtones more.


class Shape(Protocol):
    def draw(self, size: Size) -> np.ndarray:
        """True on the shape, in an image of this size. A mask's file keeps its own size."""


@dataclass(frozen=True)
class MaskFile:
    """Marks what is brighter than its background, or opaque on a clear one."""

    path: Path
    colour: Colour | None = None
    """If given, it marks only what has this colour."""

    def draw(self, size: Size) -> np.ndarray:
        if self.colour is not None:
            return np.asarray((colours_of(self.path) == self.colour).all(axis=2))
        picture = _unreduced(self.path)
        values = picture.pixels.mean(axis=2, dtype=np.float32)
        if picture.is_composited or picture.has_extra_band:
            with naming_errors(str(self.path)), Image.open(self.path) as image:
                alpha = np.asarray(ImageOps.exif_transpose(image).convert("RGBA").getchannel("A"))
            values = alpha if np.ptp(alpha) or not np.ptp(values) else values
        low, high = float(values.min()), float(values.max())
        if low == high:
            return np.asarray(values > 0)
        is_lossy = self.path.suffix.lower() in (".jpg", ".jpeg")
        is_soft = is_lossy or len(np.unique(values[values > low])) > _MOST_KINDS
        # Dark shades may all be the numbers of objects or classes.
        if not is_soft or (high <= 127 and not is_lossy):
            return np.asarray(values > low)
        brightness = (values - low) / (high - low)
        if (abs(brightness - 0.5) < 0.3).mean() > _MOST_GREY:
            raise ImageError(
                f"{self.path} has many shades, so it can't be used as a mask. Paint what it marks "
                "white, and all else black.",
                kind="not_a_mask",
            )
        return np.asarray(brightness > 0.5)


def colours_of(mask: Path) -> np.ndarray:
    """H × W × 3, or × 1 if it is grey."""
    return _unreduced(mask).pixels


def _unreduced(mask: Path) -> Picture:
    """Reducing would round a thin line of ones away."""
    return read_picture(mask, str(mask), Limits.from_environment().max_pixels)


@dataclass(frozen=True, eq=False)
class Polygon:
    """However thin it is, it marks a pixel."""

    corners: np.ndarray
    """N × 2: x and y, from the image's top left edge."""
    is_relative: bool = False
    """Whether those are shares of the width and height, rather than pixels."""
    is_open: bool = False
    """Whether it is only the line through the corners."""

    @classmethod
    def of(
        cls, numbers: Iterable[float | str], *, is_relative: bool = False, is_open: bool = False
    ) -> Self:
        """From x1, y1, x2, y2 and so on. Raises ValueError for anything else."""
        corners = np.array([float(number) for number in numbers])
        if len(corners) % 2 or not len(corners) or not (abs(corners) < 1e6).all():
            raise ValueError("a shape's corners aren't pairs of x and y")
        return cls(corners.reshape(-1, 2), is_relative, is_open)

    @classmethod
    def box(
        cls, left: float, top: float, right: float, bottom: float, *, is_relative: bool = False
    ) -> Self:
        corners = (left, top, right, top, right, bottom, left, bottom)
        return cls.of(corners, is_relative=is_relative)

    def is_outside(self, size: Size) -> bool:
        pixels = self._pixels(size)
        return bool((pixels.max(axis=0) < 0).any() or (pixels.min(axis=0) >= size[::-1]).any())

    def draw(self, size: Size) -> np.ndarray:
        canvas, pixels = Image.new("L", size[::-1]), self._pixels(size).ravel().tolist()
        pen = ImageDraw.Draw(canvas)
        # Pillow needs two corners, even for a point.
        (pen.line if self.is_open else pen.polygon)([*pixels, *pixels[-2:]], fill=1)
        return np.asarray(canvas, bool)

    def _pixels(self, size: Size) -> np.ndarray:
        corners = (self.corners * size[::-1] if self.is_relative else self.corners).round(2)
        # Pillow includes the pixel at each corner, though a right or lower edge ends before it.
        last = np.maximum(np.ceil(corners.max(axis=0)) - 1, np.floor(corners.min(axis=0)))
        return np.asarray(np.minimum(np.floor(corners), last))


@dataclass(frozen=True, eq=False)
class RunLengths:
    """Runs of unmarked and marked pixels in turn, which fill a rectangle."""

    runs: np.ndarray
    size: Size
    order: Literal["C", "F"]
    """Row by row, or column by column."""
    top: int = 0
    left: int = 0

    def __post_init__(self) -> None:
        if self.runs.sum() != np.prod(self.size) or min(self.runs.min(), self.top, self.left) < 0:
            raise ValueError("a mask's run lengths don't fill its rectangle")

    def draw(self, size: Size) -> np.ndarray:
        pixels = np.repeat(np.arange(len(self.runs)) % 2 == 1, self.runs)
        canvas = np.zeros(size, bool)
        window = canvas[self.top :, self.left :][: self.size[0], : self.size[1]]
        window[:] = pixels.reshape(self.size, order=self.order)[: len(window), : window.shape[1]]
        return canvas
