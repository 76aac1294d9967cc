"""A large image's answer in words and rows, for the terminal, the page and the overlay."""

from collections import Counter
from typing import NamedTuple

from partwise.core.colours import AMBER, MUTED, class_colour
from partwise.core.wording import counted, percent, rejection_text
from partwise.decision.sentences import headline
from partwise.inference.tiles.results import TiledPrediction
from partwise.inference.tiles.rule import MIXED


class LegendRow(NamedTuple):
    name: str
    colour: str | None
    tiles: str
    share: str = ""


def whole_headline(result: TiledPrediction) -> tuple[str, str]:
    """The confidence is one region's, so it isn't given for the whole."""
    answer = rejection_text(None) if result.reject_reason == MIXED else headline(result)[0]
    return answer, result.summary


def legend(result: TiledPrediction) -> list[LegendRow]:
    """The classes that were found, largest first, and then what the model didn't decide."""
    counts = Counter(label for one in result.regions for label in one.labels)
    classes = list(result.shares)
    rows = [
        LegendRow(name, class_colour(classes.index(name)), f"{counts[name]:,}", percent(share))
        for name, share in sorted(result.shares.items(), key=lambda item: -item[1])
        if share
    ]
    if bare := sum(not one.labels for one in result.regions):
        rows.append(LegendRow("No label", MUTED, f"{bare:,}"))
    if handed := sum(bool(one.rejected) for one in result.regions):
        rows.append(LegendRow("Of these, handed to a person", AMBER, f"{handed:,}"))
    if result.blank_tiles:
        rows.append(LegendRow("Blank, and skipped", None, f"{result.blank_tiles:,}"))
    return rows


def tiling_text(result: TiledPrediction) -> str:
    (width, height), tiles = result.size, len(result.regions) + result.blank_tiles
    overlap = f" that overlap by {result.overlap:,}" if result.overlap else ""
    return f"{width:,} × {height:,} pixels, in {counted(tiles, 'tile')} of {result.tile:,}{overlap}"
