"""The answers for a large image. Every box is in its pixels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar

from PIL.ImageColor import getrgb

from partwise.core.boxes import moved
from partwise.core.colours import AMBER, MUTED
from partwise.core.results import Box, Explanation, Prediction
from partwise.core.tile_grid import TileGrid, TileSize
from partwise.core.wording import rejection_text
from partwise.decision.abstention import UNFAMILIAR
from partwise.decision.palette import Palette
from partwise.inference.tiles.defects import with_defects_moved

CREATOR = "partwise regions"
_palette = lru_cache(Palette)  # It is asked for each of thousands of regions.
E = TypeVar("E", bound=Explanation)


@dataclass(frozen=True, kw_only=True)
class Region(Prediction):
    """The answer that one tile would get as an image of its own.

    `discounted` has any bad label of it that the whole image doesn't count, since a good image
    with this many regions is likely to have such a region by chance.
    """

    box: Box
    discounted: tuple[str, ...] = ()

    @property
    def sure_labels(self) -> tuple[str, ...]:
        """Its `labels`, without those that were handed to a person."""
        return tuple(label for label in self.labels if not is_unsure(self, [label]))


@dataclass(frozen=True, kw_only=True)
class ExplainedRegion(Explanation, Region):
    """A region with its evidence."""


@dataclass(frozen=True, kw_only=True)
class TiledPrediction(Prediction):
    """A large image. Its answer is that of `regions[decided_by]`, and `summary` says why.

    `shares` are the classes' shares of the area that isn't blank, in which a region that is handed
    over counts for none. `blank_tiles` counts the tiles that were skipped.
    One region of the `bad_classes` decides, unless it is `discounted`. `p_value` is the share of
    good images with this many regions that are expected to look as bad, if the model can tell.
    `size` is width and height. `tile` is a square's side, or else height and width. Both are in
    pixels, as `overlap` is. `defects` are those of the regions that count.
    """

    summary: str
    decided_by: int
    shares: dict[str, float]
    bad_classes: tuple[str, ...]
    blank_tiles: int
    size: tuple[int, int]
    tile: TileSize
    overlap: int
    p_value: float | None = None
    regions: tuple[Region, ...]

    def __repr__(self) -> str:  # A slide has thousands of regions.
        return f"<partwise.{type(self).__name__} {self.label!r}: {self.summary}>"

    def to_geojson(self) -> dict[str, Any]:
        """The regions as a FeatureCollection that QuPath opens, for `json.dump`."""
        palette = palette_of(self)
        features = [_geojson_feature(region, palette) for region in self.regions]
        return {"type": "FeatureCollection", "creator": CREATOR, "features": features}


@dataclass(frozen=True, kw_only=True, repr=False)
class TiledExplanation(TiledPrediction, Explanation):
    """A large image with each region's evidence. `to_html` and `to_image` draw its map."""

    regions: tuple[ExplainedRegion, ...]


def is_unsure(result: Prediction, classes: Iterable[str]) -> bool:
    """Of several labels, some can be sure although the image is handed over for another."""
    if result.uncertain is None or result.reject_reason == UNFAMILIAR:
        return bool(result.rejected)
    return not set(classes).isdisjoint(result.uncertain)


def palette_of(result: TiledPrediction) -> Palette:
    return _palette(tuple(result.shares), result.bad_classes)


def grid_of(result: TiledPrediction) -> TileGrid:
    return TileGrid(result.size, result.tile, result.overlap)


def with_boxes_moved(why: E, x: int, y: int) -> E:
    """Shift evidence and defects, from a tile's coordinates to the whole image's or back."""
    evidence = (replace(item, box=item.box and moved(item.box, x, y)) for item in why.evidence)
    per_label = {name: with_boxes_moved(why.per_label[name], x, y) for name in why.per_label}
    return replace(with_defects_moved(why, x, y), evidence=tuple(evidence), per_label=per_label)


def _geojson_feature(region: Region, palette: Palette) -> dict[str, Any]:
    """In the form that QuPath reads from version 0.4: pixels, from the top left."""
    left, top, right, bottom = region.box
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    name, colour = region.label, palette.colour(region.labels[0]) if region.labels else MUTED
    if region.rejected:
        name, colour = rejection_text(None), AMBER
    notes = {"label": region.label, "model_id": region.model_id}
    if region.reject_reason:
        notes["reject_reason"] = region.reject_reason
    if region.discounted:
        notes["discounted"] = "|".join(region.discounted)
    if isinstance(region, Explanation):
        notes["sentence"] = region.sentence
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": {
            "objectType": "tile",
            "classification": {"name": name, "color": list(getrgb(colour))},
            "measurements": _measurements(region),
            "metadata": notes,
        },
    }


def _measurements(region: Region) -> dict[str, float]:
    rarity = region.rarity.share if region.rarity else None
    known = {"Unusualness": region.unusualness, "Rarity": rarity}
    if region.calibrated:
        known["Confidence"] = region.confidence
        known |= {f"Probability of {name}": p for name, p in (region.probabilities or {}).items()}
    return {name: value for name, value in known.items() if value is not None}
