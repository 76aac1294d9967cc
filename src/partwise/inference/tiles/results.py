"""The answers for a large image. Every box is in its pixels."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

from partwise.core.results import Box, Explanation, Prediction
from partwise.inference.tiles.geojson import feature_collection
from partwise.inference.tiles.grid import TileGrid, moved

E = TypeVar("E", bound=Explanation)


@dataclass(frozen=True, kw_only=True)
class Region(Prediction):
    """The answer that one tile would get as an image of its own."""

    box: Box


@dataclass(frozen=True, kw_only=True)
class ExplainedRegion(Explanation, Region):
    """A region with its evidence."""


@dataclass(frozen=True, kw_only=True)
class TiledPrediction(Prediction):
    """A large image. Its answer is that of `regions[decided_by]`, and `summary` says why.

    `shares` are the classes' shares of the area that isn't blank. `blank_tiles` counts the tiles
    that were skipped, and one region of the `bad_classes` is enough to decide.
    `size` is width and height, and `tile` and `overlap` are in pixels.
    """

    summary: str
    decided_by: int
    shares: dict[str, float]
    bad_classes: tuple[str, ...]
    blank_tiles: int
    size: tuple[int, int]
    tile: int
    overlap: int
    regions: tuple[Region, ...]

    def __repr__(self) -> str:  # A slide has thousands of regions.
        return f"<partwise.{type(self).__name__} {self.label!r}: {self.summary}>"

    def to_geojson(self) -> dict[str, Any]:
        """The regions as a FeatureCollection that QuPath opens, for `json.dump`."""
        return feature_collection((region.box, region) for region in self.regions)


@dataclass(frozen=True, kw_only=True, repr=False)
class TiledExplanation(TiledPrediction, Explanation):
    """A large image with each region's evidence. `to_html` and `to_image` draw its map."""

    regions: tuple[ExplainedRegion, ...]


def grid_of(result: TiledPrediction) -> TileGrid:
    return TileGrid(result.size, result.tile, result.overlap)


def with_boxes_moved(why: E, x: int, y: int) -> E:
    """Its evidence goes from a tile's pixels to the image's, or back."""
    evidence = (replace(one, box=one.box and moved(one.box, x, y)) for one in why.evidence)
    per_label = {name: with_boxes_moved(one, x, y) for name, one in why.per_label.items()}
    return replace(why, evidence=tuple(evidence), per_label=per_label)
