"""Sizes at which a backbone reads images: whole cells, in the images' own shape."""

import math

from partwise.backbones.grid import Size

DEFAULT_BACKBONE = "facebook/dinov2-small"
CELL = 14  # The default backbone's patch size. Other backbones round to their own.
USUAL_CELLS = 256
FEWEST_CELLS = 64
MOST_CELLS = 1024
MOST_ENLARGEMENT = 3.5
LONGEST_SIDE = 292  # cells, which stay under the limit of 4,096 px


def usual_size(image: Size) -> Size:
    """The area of 224 × 224 px, or less for images so small that it would hold only blur."""
    cells = min(USUAL_CELLS, _cells(image) * MOST_ENLARGEMENT**2)
    return _with_aspect_of(image, max(FEWEST_CELLS, cells))


def larger_size(image: Size) -> Size | None:
    """Up to the area of 448 × 448 px, if the images have at least twice the usual pixels."""
    cells = min(MOST_CELLS, _cells(image))
    return _with_aspect_of(image, cells) if cells >= 2 * USUAL_CELLS else None


def _cells(size: Size) -> float:
    return math.prod(size) / CELL**2


def _with_aspect_of(image: Size, cells: float) -> Size:
    # The short side is rounded first: in a line scan, rounding changes it by a large share.
    aspect = max(image) / min(image)
    short = max(1, round(math.sqrt(cells / aspect)))
    long = min(round(short * aspect), LONGEST_SIDE)
    return (short * CELL, long * CELL) if image[0] <= image[1] else (long * CELL, short * CELL)
