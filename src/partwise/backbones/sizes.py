"""Sizes at which a backbone reads images: whole cells, in the images' own shape."""

import math

from partwise.backbones.grid import Size

DEFAULT_BACKBONE = "facebook/dinov2-small"
CELL = 14  # The default backbone's, in pixels. Another rounds the size to its own.
USUAL_CELLS = 256
FEWEST_CELLS = 64
MOST_CELLS = 1024
MOST_ENLARGEMENT = 3.5
LONGEST_SIDE = 292  # cells, which stay under the limit of 4,096 px


def usual_size(own: Size) -> Size:
    """The area of 224 × 224 px, or less for images so small that it would hold only blur."""
    return _shaped(own, max(FEWEST_CELLS, min(USUAL_CELLS, _cells(own) * MOST_ENLARGEMENT**2)))


def larger_size(own: Size) -> Size | None:
    """Up to the area of 448 × 448 px, if the images have at least twice the usual pixels."""
    return _shaped(own, min(MOST_CELLS, _cells(own))) if _cells(own) >= 2 * USUAL_CELLS else None


def _cells(size: Size) -> float:
    return math.prod(size) / CELL**2


def _shaped(own: Size, cells: float) -> Size:
    # The short side is rounded first: on a line scan that moves it by a large share.
    aspect = max(own) / min(own)
    short = max(1, round(math.sqrt(cells / aspect)))
    long = min(round(short * aspect), LONGEST_SIDE)
    return (short * CELL, long * CELL) if own[0] <= own[1] else (long * CELL, short * CELL)
