"""Where the tiles of a large image lie."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from partwise.core.results import Box


@dataclass(frozen=True)
class TileGrid:
    """Square tiles that cover an image. The last of a row or column moves back to fit."""

    size: tuple[int, int]  # width and height
    tile: int
    overlap: int = 0

    @property
    def boxes(self) -> list[Box]:
        """Row by row."""
        (width, height), (lefts, tops), side = self.size, self._spans, self.tile
        return [(x, y, min(x + side, width), min(y + side, height)) for y in tops for x in lefts]

    def cell(self, box: Box) -> Box:
        """The pixels that are nearest to this tile's centre. Unlike tiles, cells never overlap."""
        (left, right), (top, bottom) = self._spans[0][box[0]], self._spans[1][box[1]]
        return left, top, right, bottom

    @cached_property
    def _spans(self) -> list[dict[int, tuple[int, int]]]:
        """For each axis, from where a tile starts to where its cell starts and ends."""
        spans = []
        for length in self.size:
            last = max(length - self.tile, 0)
            starts = [*range(0, last, self.tile - self.overlap), last]
            middles = [(start + self.tile + later) // 2 for start, later in pairwise(starts)]
            spans.append(dict(zip(starts, pairwise([0, *middles, length]), strict=True)))
        return spans
