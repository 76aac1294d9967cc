"""How a region looks on a map."""

from typing import NamedTuple, Self

from partwise.core.colours import MUTED, class_colour
from partwise.inference.tiles.results import Region, TiledPrediction

FULL, FAINT = 0.45, 0.08


class Paint(NamedTuple):
    """What isn't bad is barely tinted, so that what is stands out."""

    colour: str
    opacity: float

    @classmethod
    def of(cls, region: Region, result: TiledPrediction) -> Self:
        if not region.labels:
            return cls(MUTED, FAINT)
        label = min(region.labels, key=result.shares.__getitem__)  # Of several, the rarest.
        is_faint = result.bad_classes and label not in result.bad_classes
        return cls(class_colour(list(result.shares).index(label)), FAINT if is_faint else FULL)
