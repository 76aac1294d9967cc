"""From the regions' answers to the whole image's, so that one bad region counts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from partwise.core.boxes import size_of
from partwise.core.console import log
from partwise.core.wording import argument, counted, percent
from partwise.data.label_sets import marked
from partwise.data.names import class_named, is_normal_name
from partwise.decision.abstention import AMBIGUOUS, UNFAMILIAR
from partwise.decision.base import Decision
from partwise.inference.tiles.grid import TileGrid
from partwise.inference.tiles.results import Region

MIXED = "mixed"


class WholeAnswer(NamedTuple):
    """`ranking` has the regions' indices, most urgent first. The first one decides.

    `changes` are the fields in which the whole image differs from that region.
    """

    ranking: list[int]
    summary: str
    changes: dict[str, object]


@dataclass(frozen=True)
class WholeImageRule:
    """One region of a `bad` class gives the whole image its label."""

    bad: frozenset[str]

    @staticmethod
    def of(decision: Decision, normal: str | None) -> "WholeImageRule":
        """By the given normal class, or else the model's targets, or else the classes' names."""
        classes = frozenset(decision.classes)
        if normal is not None:
            decision.require_one_label(argument("normal"))
            return WholeImageRule(classes - {class_named(str(normal), decision.classes)})
        if decision.flagged_classes or len(named := list(filter(is_normal_name, classes))) != 1:
            rule = AnyLabelRule if decision.multi_label else WholeImageRule
            return rule(frozenset(decision.flagged_classes))
        log.info(
            "Taking '%s' as the normal class, so one region of another decides. %s changes that.",
            *(named[0], argument("normal")),
        )
        return WholeImageRule(classes - {named[0]})

    def verdict(self, regions: Sequence[Region], shares: dict[str, float]) -> WholeAnswer:
        largest = max(shares, key=shares.__getitem__)

        def urgency(index: int) -> tuple[int, bool, float]:
            # First the surest bad region. Without any, the least sure of the largest class.
            region = regions[index]
            if region.label in self.bad:
                return 2, not region.rejected, region.confidence
            return region.label == largest, bool(region.rejected), -region.confidence

        ranking = sorted(range(len(regions)), key=urgency, reverse=True)
        deciding = regions[ranking[0]]
        found = Counter(region.label for region in regions)
        is_mixed = deciding.label not in self.bad and len(found) > 1
        summary = self._summary(regions, deciding, shares[deciding.label], is_mixed=is_mixed)
        return WholeAnswer(ranking, summary, _handed_over(MIXED) if is_mixed else {})

    def _summary(
        self, regions: Sequence[Region], deciding: Region, share: float, *, is_mixed: bool
    ) -> str:
        label, alike = deciding.label, sum(region.label == deciding.label for region in regions)
        count = f"“{label}” in {alike:,} of {counted(len(regions), 'region')}"
        if is_mixed:
            return f"The regions disagree. The most common is {count} ({percent(share)})."
        if label in self.bad and deciding.rejected:
            return f"Found {count}, but the model isn't sure of {'any' if alike > 1 else 'it'}."
        if label in self.bad:
            return f"Found {count}, and one is enough."
        doubts = sum(bool(region.rejected) for region in regions)
        return f"Found {count}" + (f", but the model is unsure of {doubts:,}." if doubts else ".")


class AnyLabelRule(WholeImageRule):
    """With several labels, the whole image gets every label that any region has."""

    def verdict(self, regions: Sequence[Region], shares: dict[str, float]) -> WholeAnswer:
        def urgency(index: int) -> tuple[bool, bool, int, float]:
            region = regions[index]
            if region.labels:
                return True, not region.rejected, len(region.labels), region.confidence
            return False, bool(region.rejected), 0, -region.confidence

        found = Counter(label for region in regions for label in region.labels)
        sure, doubted = set[str](), set[str]()
        for region in regions:
            sure |= {*region.labels} - {*(region.uncertain or ())}
            doubted |= {*(region.uncertain or ())}
        doubted -= sure
        is_unfamiliar = any(region.reject_reason == UNFAMILIAR for region in regions)
        changes = _handed_over(UNFAMILIAR if is_unfamiliar else AMBIGUOUS if doubted else None) | {
            "label": marked(tuple(shares), np.array([name in found for name in shares])),
            "labels": tuple(name for name in shares if name in found),
            "uncertain": tuple(name for name in shares if name in doubted),
            "probabilities": {
                name: max((region.probabilities or {})[name] for region in regions)
                for name in shares
            },
        }
        counts = ", ".join(f"“{name}” in {count:,}" for name, count in found.most_common())
        summary = f"Found {counts or 'no label in any'} of {counted(len(regions), 'region')}."
        return WholeAnswer(sorted(range(len(regions)), key=urgency, reverse=True), summary, changes)


def _handed_over(reason: str | None) -> dict[str, object]:
    return {"rejected": reason is not None, "reject_reason": reason}


def area_shares(regions: Sequence[Region], grid: TileGrid) -> dict[str, float]:
    """Each class's share of the regions' area, in which an overlap counts once."""
    areas, whole = dict.fromkeys(regions[0].scores, 0), 0
    for region in regions:
        area = prod(size_of(grid.cell(region.box)))
        for label in region.labels:
            areas[label] += area
        whole += area
    return {label: area / whole for label, area in areas.items()}
