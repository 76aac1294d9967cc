"""Where the tiles of a large image lie."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from partwise.core.results import Box

TileSize = int | tuple[int, int]  # a square's side, or height and width


def height_and_width(tile: TileSize) -> tuple[int, int]:
    return tile if isinstance(tile, tuple) else (tile, tile)


@dataclass(frozen=True)
class TileGrid:
    """Tiles that cover an image. The last of a row or column moves back to fit."""

    size: tuple[int, int]  # width and height
    tile: TileSize
    overlap: int = 0

    def __len__(self) -> int:
        return len(self._spans[0]) * len(self._spans[1])

    @property
    def boxes(self) -> list[Box]:
        """Row by row."""
        (width, height), (lefts, tops) = self.size, self._spans
        down, across = height_and_width(self.tile)
        return [(x, y, min(x + across, width), min(y + down, height)) for y in tops for x in lefts]

    def cell(self, box: Box) -> Box:
        """The pixels that are nearest to this tile's centre. Unlike tiles, cells never overlap."""
        (left, right), (top, bottom) = self._spans[0][box[0]], self._spans[1][box[1]]
        return left, top, right, bottom

    @cached_property
    def _spans(self) -> list[dict[int, tuple[int, int]]]:
        """For each axis, from where a tile starts to where its cell starts and ends."""
        spans = []
        for length, side in zip(self.size, height_and_width(self.tile)[::-1], strict=True):
            last = max(length - side, 0)
            starts = [*range(0, last, side - self.overlap), last]
            middles = [(start + side + later) // 2 for start, later in pairwise(starts)]
            spans.append(dict(zip(starts, pairwise([0, *middles, length]), strict=True)))
        return spans
