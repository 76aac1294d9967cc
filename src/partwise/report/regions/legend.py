"""A large image's answer in words and colours, for the terminal, the page and the overlay."""

from collections import Counter
from typing import NamedTuple, Self

from partwise.core.colours import AMBER, MUTED, class_colour
from partwise.core.wording import counted, percent, rejection_text
from partwise.decision.sentences import headline
from partwise.inference.tiles.grid import height_and_width
from partwise.inference.tiles.results import Region, TiledPrediction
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


def legend(result: TiledPrediction) -> list[LegendRow]:
    """The classes that were found, largest first, and then what the model didn't decide."""
    counts = Counter(label for region in result.regions for label in region.sure_labels)
    classes = list(result.shares)
    rows = [
        LegendRow(name, class_colour(classes.index(name)), f"{counts[name]:,}", percent(share))
        for name, share in sorted(result.shares.items(), key=lambda item: -item[1])
        if share
    ]
    if unlabelled := sum(not region.labels for region in result.regions):
        rows.append(LegendRow("No label", MUTED, f"{unlabelled:,}"))
    if discounted := sum(bool(region.discounted) for region in result.regions):
        rows.append(LegendRow("Of these, put down to chance", None, f"{discounted:,}"))
    if handed := sum(bool(region.rejected) for region in result.regions):
        rows.append(LegendRow("Handed to a person", AMBER, f"{handed:,}"))
    if result.blank_tiles:
        rows.append(LegendRow("Blank, and skipped", None, f"{result.blank_tiles:,}"))
    return rows


def tiling_text(result: TiledPrediction) -> str:
    (width, height), tiles = result.size, len(result.regions) + result.blank_tiles
    overlap = f" that overlap by {result.overlap:,}" if result.overlap else ""
    down, across = height_and_width(result.tile)
    tile = f"{across:,}" if across == down else f"{across:,} × {down:,}"
    return f"{width:,} × {height:,} pixels, in {counted(tiles, 'tile')} of {tile}{overlap}"


class Paint(NamedTuple):
    """A region's tint on the map. Good regions are faint, so that bad ones stand out."""

    colour: str
    opacity: float

    @classmethod
    def of(cls, region: Region, result: TiledPrediction) -> Self:
        if not region.labels:
            return cls(MUTED, FAINT)
        label = min(region.labels, key=result.shares.__getitem__)  # Of several, the rarest.
        is_faint = result.bad_classes and (
            label not in result.bad_classes or label in region.discounted
        )
        return cls(class_colour(list(result.shares).index(label)), FAINT if is_faint else FULL)
