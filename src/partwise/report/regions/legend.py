"""A large image's answer in words and colours, for the terminal, the page and the figure."""

from collections.abc import Sequence
from itertools import chain
from math import prod
from typing import NamedTuple, Self

import numpy as np

from partwise.core.boxes import size_of
from partwise.core.colours import AMBER, INK, MUTED
from partwise.core.tile_grid import height_and_width
from partwise.core.wording import argument, counted, percent, rejection_text
from partwise.decision.sentences import headline
from partwise.inference.tiles.results import Region, TiledPrediction, grid_of, palette_of
from partwise.inference.tiles.rule import MIXED

FULL, FAINT = 0.45, 0.08  # a region's opacity


class LegendRow(NamedTuple):
    name: str
    colour: str | None
    tiles: str
    share: str = ""


def whole_headline(result: TiledPrediction) -> tuple[str, str]:
    """The answer and a summary. There is no confidence, which only single regions have."""
    answer = rejection_text(None) if result.reject_reason == MIXED else headline(result)[0]
    return answer, result.summary


def advice(result: TiledPrediction) -> str:
    """How to get a label for an image whose regions are mixed."""
    if result.reject_reason != MIXED:
        return ""
    merge = "merge them into one class, such as “benign”, and train again."
    if result.bad_classes:
        return f"If the classes found here are all harmless, {merge}"
    return (
        "partwise needs to know which classes are harmless. If only one is, name it with "
        f"{argument('normal')}. If several are, {merge}"
    )


def first_region_role(result: TiledPrediction) -> str:
    """Why the region `decided_by` is shown first. It decides nothing if a person must."""
    if result.reject_reason == MIXED:
        return "is an example of the most common class"
    if result.rejected:
        return "is the first that a person should look at"
    return "decides the answer for the whole image"


def answer_colour(result: TiledPrediction) -> str:
    """Of the heading. It is a class's only if the whole image surely has that class."""
    return INK if result.rejected or not result.labels else _colour_of(result.labels, result)


def region_name(region: Region) -> str:
    return "unsure" if region.rejected else region.label


def legend(result: TiledPrediction, most: int | None = None) -> list[LegendRow]:
    """The `most` largest classes that were found, and then what the model didn't decide."""
    regions, grid = result.regions, grid_of(result)
    areas = np.array([prod(size_of(grid.cell(region.box))) for region in regions])
    labels, rows = [region.sure_labels for region in regions], list[LegendRow]()

    def add(name: str, colour: str | None, flags: Sequence[bool] | np.ndarray) -> None:
        if tiles := np.count_nonzero(flags):
            share = percent(areas[np.array(flags)].sum() / areas.sum())
            rows.append(LegendRow(name, colour, f"{tiles:,}", share))

    found = sorted(dict.fromkeys(chain(*labels)), key=lambda name: -result.shares[name])
    for name in found[:most]:
        has_label = np.array([name in sure for sure in labels])
        is_discounted = np.array([name in region.discounted for region in regions])
        add(name, _colour_of([name], result), has_label & ~is_discounted)
        add(f"{name}, not counted", None, has_label & is_discounted)
    if unlisted := len(found) - len(found[:most]):
        rows.append(LegendRow(f"and {unlisted:,} more", None, ""))
    add("No label", MUTED, [not (region.labels or region.rejected) for region in regions])
    add(rejection_text(None), AMBER, [bool(region.rejected) for region in regions])
    if result.blank_tiles:
        rows.append(LegendRow("Blank, and skipped", None, f"{result.blank_tiles:,}"))
    return rows


def tiling_text(result: TiledPrediction) -> str:
    (width, height), tiles = result.size, len(result.regions) + result.blank_tiles
    overlap = f" that overlap by {result.overlap:,} px" if result.overlap else ""
    down, across = height_and_width(result.tile)
    shape = f"{across:,}" if across == down else f"{across:,} × {down:,}"
    return f"{width:,} × {height:,} pixels, in {counted(tiles, 'tile')} of {shape}{overlap}"


class Paint(NamedTuple):
    """A region's tint on the map. Bad regions that count stand out. A guess has no colour."""

    colour: str
    opacity: float

    @classmethod
    def of(cls, region: Region, result: TiledPrediction) -> Self:
        if not (labels := region.sure_labels):
            return cls(MUTED, FAINT)
        bad = [name for name in labels if name in result.bad_classes]
        counting = [name for name in bad if name not in region.discounted]
        is_faint = result.bad_classes and not counting
        return cls(_colour_of(counting or labels, result), FAINT if is_faint else FULL)


def _colour_of(labels: Sequence[str], result: TiledPrediction) -> str:
    """Of several, the rarest's."""
    return palette_of(result).colour(min(labels, key=result.shares.__getitem__))
