"""What `predict`, `explain` and `evaluate` can be told about tiles."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, TypedDict

from partwise.core.boxes import size_in
from partwise.core.errors import bad_setting
from partwise.core.tile_grid import TileSize, height_and_width
from partwise.core.wording import argument

if TYPE_CHECKING:  # `--help` imports this module, and must stay quick.
    from partwise.inference.postprocessor import TrainingSize

SMALLEST_TILE = 8
AS_IN_TRAINING = "auto"  # `True`, as text

Tile: TypeAlias = TileSize | Literal[True]


class TileOptions(TypedDict, total=False):
    """The keywords that go with `tile`, in `predict`, `explain` and `evaluate`.

    Attributes:
        overlap: Between tiles, in pixels or, below 1, as a share of a tile's shorter side.
        normal: The good class. A tile of any other class is bad, and can give the whole image its
            label.
        keep_blank: Also answer the tiles of blank background.
        false_alarms: The share of good whole images that may come out bad. By default, it is the
            model's own rate, or else 0.05. With 1, every bad tile counts.
        max_tiles: An image with more tiles than this counts as unreadable.
    """

    overlap: float
    normal: str | None
    keep_blank: bool
    false_alarms: float | None
    max_tiles: int | None


@dataclass(frozen=True)
class Tiling:
    tile: TileSize  # one number if it is square
    overlap: int  # in pixels
    normal: str | None
    keep_blank: bool
    false_alarms: float | None
    max_tiles: int | None

    @classmethod
    def of(
        cls,
        tile: object,
        trained_on: "TrainingSize | None" = None,
        /,
        overlap: float = 0,
        normal: str | None = None,
        keep_blank: bool = False,
        false_alarms: float | None = None,
        max_tiles: int | None = None,
    ) -> Self | None:
        """None without a `tile`. An `overlap` below 1 is a share of the tile's shorter side."""
        if tile is None or tile is False:
            given = {"overlap": overlap, "keep_blank": keep_blank}
            given |= {"normal": normal is not None, "false_alarms": false_alarms is not None}
            for name in filter(given.get, given):
                raise bad_setting(
                    f"{argument(name)} only applies with {argument('tile')}. Give both, or neither."
                )
            return None
        size = _checked(_training_shape(trained_on) if tile is True else tile)
        side = min(height_and_width(size))
        if not (isinstance(overlap, Real) and 0 <= overlap <= side - 1):
            raise bad_setting(
                f"{argument('overlap')} must be 0 to {side - 1} pixels, or a share of the tile "
                f"such as 0.25, not {overlap!r}."
            )
        if not (false_alarms is None or (isinstance(false_alarms, Real) and 0 < false_alarms <= 1)):
            raise bad_setting(
                f"{argument('false_alarms')} must be above 0 and at most 1, not {false_alarms!r}. "
                "It is the share of good whole images that may be flagged, such as 0.05."
            )
        pixels = int(overlap * side if overlap < 1 else overlap)
        return cls(size, pixels, normal, keep_blank, false_alarms, max_tiles)


def parse_tile(text: str | None) -> Tile | None:
    """From a command line or a form."""
    if text is None:
        return None
    if text.strip().lower() in (AS_IN_TRAINING, "true"):
        return True
    if size := size_in(text):
        return _checked(size[0] if size[0] == size[1] else size)
    raise bad_setting(
        f"{argument('tile')} must be one number or HEIGHTxWIDTH, such as 256 or 256x1024, or "
        f"{AS_IN_TRAINING} for the training images' size, not '{text}'."
    )


def _training_shape(trained_on: "TrainingSize | None") -> TileSize:
    if trained_on is None:
        raise bad_setting(
            "This model was saved by an earlier release, without the size of its training images. "
            f"Give that size, as in {argument('tile', 256)}."
        )
    return trained_on.shape or trained_on.typical


def _checked(tile: object) -> TileSize:
    sides: Any = tile if isinstance(tile, tuple | list) and len(tile) == 2 else (tile, tile)
    if not all(isinstance(side, Integral) and int(side) >= SMALLEST_TILE for side in sides):
        raise bad_setting(
            f"{argument('tile')} must be a tile's side, or its height and width, as whole numbers "
            f"of at least {SMALLEST_TILE} pixels, not {tile!r}."
        )
    height, width = map(int, sides)
    return height if height == width else (height, width)
