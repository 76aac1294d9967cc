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
    """One tile of a large image, with the `Prediction` that it would get as an image of its own.

    Attributes:
        box: The tile's left, top, right and bottom.
        discounted: Its bad labels that don't count for the whole image, since a good image with
            this many regions is likely to have such a region by chance.
    """

    box: Box
    discounted: tuple[str, ...] = ()

    @property
    def sure_labels(self) -> tuple[str, ...]:
        """Its `labels`, without those that were handed to a person."""
        return tuple(label for label in self.labels if not is_unsure(self, [label]))


@dataclass(frozen=True, kw_only=True)
class ExplainedRegion(Explanation, Region):
    """A `Region` that also has the fields of an `Explanation`."""


@dataclass(frozen=True, kw_only=True)
class TiledPrediction(Prediction):
    """The `Prediction` for a large image that was answered tile by tile.

    Its `defects` are those of the regions that count.

    Attributes:
        summary: Why the whole image gets its label, in words.
        decided_by: The index of the region whose answer the whole image takes.
        shares: Each class's share of the area that isn't blank. A region that is handed to a person
            counts for no class.
        bad_classes: The classes of which one region decides the label, unless it is `discounted`.
        blank_tiles: The number of tiles that were skipped as blank.
        size: The image's width and height, in pixels.
        tile: A tile's side, or its height and width, in pixels.
        overlap: Between tiles, in pixels.
        p_value: The share of good images with this many regions that are expected to look as bad,
            if the model can tell.
        regions: Each tile's answer.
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
    """A `TiledPrediction` that is also an `Explanation`. `to_html` and `to_image` draw its map.

    Attributes:
        regions: Each tile's answer, with its evidence.
    """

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
