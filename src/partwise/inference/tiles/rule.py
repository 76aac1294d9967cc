"""From the regions' answers to the whole image's, so that good images pass at any size."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

import numpy as np

from partwise.core.boxes import size_of
from partwise.core.console import log
from partwise.core.notices import Notice
from partwise.core.tile_grid import TileGrid
from partwise.core.wording import argument
from partwise.data.label_sets import marked
from partwise.data.names import class_named, is_normal_name
from partwise.decision.abstention import AMBIGUOUS, UNFAMILIAR
from partwise.decision.base import FEWEST_GOOD, Decision
from partwise.decision.targets import DEFAULT_FALSE_ALARMS
from partwise.inference.tiles.alarms import Alarm
from partwise.inference.tiles.results import Region, is_unsure
from partwise.inference.tiles.summary import discounted_text, doubts_text, found_text, mixed_text

MIXED = "mixed"


class WholeAnswer(NamedTuple):
    """`ranking` has the regions' indices, most urgent first. The first one decides.

    `changes` are the fields in which the whole image differs from that region. `causes` flags the
    regions that its answer rests on, and `discounted` has that field of every region.
    """

    ranking: list[int]
    sentences: tuple[str, ...]
    changes: dict[str, object]
    causes: np.ndarray
    discounted: list[tuple[str, ...]]
    p_value: float | None

    @property
    def summary(self) -> str:
        return " ".join(filter(None, self.sentences))


@dataclass(frozen=True)
class WholeImageRule(ABC):
    """Of good images of any size, a share `rate` come out bad. `alarms` say what is bad."""

    decision: Decision
    alarms: tuple[Alarm, ...]
    rate: float

    @staticmethod
    def of(decision: Decision, normal: str | None, rate: float | None = None) -> "WholeImageRule":
        """By the given normal class, or else the model's targets, or else the classes' names."""
        if normal is not None:
            decision.require_one_label(argument("normal"))
        if decision.multi_label:
            rate, classes = rate or DEFAULT_FALSE_ALARMS, decision.classes
            # Any label makes a good image bad, so they share the rate.
            each = (Alarm.of(decision, name, rate / len(classes), is_bad=True) for name in classes)
            return AnyLabelRule(decision, tuple(each), rate)
        if (alarm := _alarm_of(decision, normal)) is None:
            return OneLabelRule(decision, (), rate or DEFAULT_FALSE_ALARMS)
        rate = rate or _stated_rate(alarm)
        return OneLabelRule(decision, (replace(alarm, rate=rate),), rate)

    @property
    def bad(self) -> tuple[str, ...]:
        return tuple(name for alarm in self.alarms for name in alarm.bad)

    @property
    def warnings(self) -> tuple[Notice, ...]:
        if self.rate == 1 or all(alarm.null for alarm in self.alarms):
            return ()
        message = (
            "This model has no record of how good images score, so it can't allow for chance: one "
            "wrongly flagged tile flags the whole image. Expect more false alarms on larger "
            f"images, or train again with at least {FEWEST_GOOD} good images for validation."
        )
        return (Notice("errors_add_up", message),)

    @abstractmethod
    def verdict(self, regions: Sequence[Region], shares: dict[str, float]) -> WholeAnswer: ...


class OneLabelRule(WholeImageRule):
    """A bad region that stands out gives the whole image its label."""

    def verdict(self, regions: Sequence[Region], shares: dict[str, float]) -> WholeAnswer:
        labels = np.array([region.label for region in regions])
        handed_over = np.array([bool(region.rejected) for region in regions])
        is_bad = np.isin(labels, self.bad)
        is_good = ~is_bad & ~handed_over
        guesses = Counter(labels.tolist())  # These settle it if every region was handed over.
        largest = max(shares, key=lambda name: (name not in self.bad, shares[name], guesses[name]))
        (alarm,) = self.alarms or [self._only_doubts(largest)]
        found, discounted, suspect, doubted, p_value = alarm.check(regions)
        counting = labels[found if found.any() else ~handed_over & ~discounted].tolist()
        lead = found_text(counting, len(regions)) if counting else ""

        reason = None
        if found.any():
            causes = found
        elif suspect.any():
            causes, reason = suspect, UNFAMILIAR
        elif len(set(counting)) > 1 and is_good.any():
            causes, reason = is_good & (labels == largest), MIXED
            lead = mixed_text(largest, causes.sum(), len(regions), shares[largest])
        elif doubted.any():
            causes, reason = doubted, AMBIGUOUS
        else:
            causes = is_good

        # Of the causes, the surest bad one decides. Without any, it is the least sure.
        is_telling = np.where(found | suspect, is_bad, causes & (labels == largest))
        sureness = np.where(is_bad, 1, -1) * [region.confidence for region in regions]
        ranking = _ranked(causes, is_telling, sureness)
        # The page pictures the first few, so the other good regions come last.
        ranking[1:] = sorted(ranking[1:], key=is_good.__getitem__)
        if reason in (AMBIGUOUS, UNFAMILIAR):
            reason = regions[ranking[0]].reject_reason or reason
        return WholeAnswer(
            ranking,
            (
                lead,
                discounted_text(labels[discounted].tolist()),
                doubts_text(handed_over, suspect, doubted),
            ),
            _handed_over(reason) if reason else {},
            causes,
            [regions[index].labels if flag else () for index, flag in enumerate(discounted)],
            p_value if self.alarms else None,
        )

    def _only_doubts(self, largest: str) -> Alarm:
        """With no bad class, this still tells how many regions are handed over by chance."""
        return replace(Alarm.of(self.decision, largest, self.rate, is_bad=False), bad=())


class AnyLabelRule(WholeImageRule):
    """With several labels, the whole image gets every label with which a region stands out."""

    def verdict(self, regions: Sequence[Region], shares: dict[str, float]) -> WholeAnswer:
        names = np.array(self.bad)
        *flags, p_values = zip(*(alarm.check(regions) for alarm in self.alarms), strict=True)
        found, discounted, suspect, doubted = map(np.column_stack, flags)  # regions × labels
        unsure = np.array([[is_unsure(region, [name]) for name in names] for region in regions])
        unfamiliar = np.array([region.reject_reason == UNFAMILIAR for region in regions])
        # A doubt about a label is settled if another region surely has it.
        has_label = found.max(axis=0)
        is_open = (suspect | doubted) & (~has_label | unfamiliar[:, None])
        reason = UNFAMILIAR if is_open[unfamiliar].any() else AMBIGUOUS if is_open.any() else None
        chances = np.array([[*(region.probabilities or {}).values()] for region in regions])
        highest = np.where(discounted | (unsure & ~is_open), 0, chances).max(axis=0)
        changes = _handed_over(reason) | {
            "label": marked(self.bad, has_label),
            "labels": tuple(names[has_label].tolist()),
            "uncertain": tuple(names[is_open[~unfamiliar].any(axis=0)].tolist()),
            "probabilities": dict(zip(self.bad, highest.tolist(), strict=True)),
        }
        sureness = np.where(found.any(1), 1, -1) * [region.confidence for region in regions]
        return WholeAnswer(
            _ranked(found.sum(1), is_open.any(1), ~(discounted | unsure).any(1), sureness),
            (
                found_text(names[found.nonzero()[1]].tolist(), len(regions)),
                discounted_text(names[discounted.nonzero()[1]].tolist()),
                doubts_text(unsure.max(1), suspect.max(1), doubted.max(1)),
            ),
            changes,
            (found | is_open).any(1),
            [tuple(names[row].tolist()) for row in discounted],
            None if None in p_values else min(1.0, len(names) * min(p_values)),
        )


def _alarm_of(decision: Decision, normal: str | None) -> Alarm | None:
    if normal is not None:
        name, is_bad = class_named(str(normal), decision.classes), False
    elif decision.targets.normal is not None:
        name, is_bad = decision.targets.normal, False
    elif decision.flagged_classes:
        name, is_bad = decision.flagged_classes[0], True
    elif len(named := list(filter(is_normal_name, decision.classes))) == 1:
        name, is_bad = named[0], False
        log.info(
            "Taking '%s' as the normal class, so regions of other classes count as bad. To choose "
            "another, pass %s.",
            *(name, argument("normal")),
        )
    else:
        return None
    return Alarm.of(decision, name, DEFAULT_FALSE_ALARMS, is_bad=is_bad)


def _stated_rate(alarm: Alarm) -> float:
    """That of the model's own threshold, so that an image of one tile gets that tile's answer."""
    decision = alarm.decision
    if alarm.null and decision.targets.sets_threshold and alarm.bad == decision.flagged_classes:
        return max(decision.targets.false_alarms or 0, alarm.null.alarms.p_values(np.zeros(1))[0])
    return DEFAULT_FALSE_ALARMS


def _ranked(*keys: np.ndarray) -> list[int]:
    """The indices from the highest of the first key down. Later keys break ties."""
    return [*np.lexsort([-key.astype(float) for key in reversed(keys)]).tolist()]


def _handed_over(reason: str | None) -> dict[str, object]:
    return {"rejected": reason is not None, "reject_reason": reason}


def area_shares(regions: Sequence[Region], grid: TileGrid) -> dict[str, float]:
    """Each class's share of the regions' area. An overlap counts once, and a guess for no class."""
    areas, whole = dict.fromkeys(regions[0].scores, 0), 0
    for region in regions:
        area = prod(size_of(grid.cell(region.box)))
        for label in region.sure_labels:
            areas[label] += area
        whole += area
    return {label: area / whole for label, area in areas.items()}
