"""What `predict` and `explain` can be told about tiles."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Self, TypedDict

from partwise.core.errors import bad_setting
from partwise.core.wording import argument

SMALLEST_TILE = 8


class TileOptions(TypedDict, total=False):
    """The keywords that go with `tile`."""

    overlap: float
    normal: str | None
    keep_blank: bool


@dataclass(frozen=True)
class Tiling:
    tile: int
    overlap: int  # in pixels
    normal: str | None
    keep_blank: bool

    @classmethod
    def of(
        cls, tile: object, overlap: float = 0, normal: str | None = None, keep_blank: bool = False
    ) -> Self | None:
        """None without a `tile`. An `overlap` below 1 is a share of the tile's side."""
        if tile is None:
            given = {"overlap": overlap, "normal": normal is not None, "keep_blank": keep_blank}
            for name in filter(given.get, given):
                raise bad_setting(f"{argument(name)} is for tiles. Give {argument('tile')} too.")
            return None
        if not isinstance(tile, Integral) or (side := int(tile)) < SMALLEST_TILE:
            raise bad_setting(
                f"{argument('tile')} is the side of a tile, a whole number of pixels from "
                f"{SMALLEST_TILE}, not {tile!r}."
            )
        if not (isinstance(overlap, Real) and 0 <= overlap <= side - 1):
            raise bad_setting(
                f"{argument('overlap')} is from 0 to {side - 1} pixels, or a share of the tile "
                f"such as 0.25, not {overlap!r}."
            )
        return cls(side, int(overlap * side if overlap < 1 else overlap), normal, keep_blank)
