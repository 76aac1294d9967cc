"""What a model's report shows, and the orderings that keep it short with many classes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from partwise.findings import Suspect
from partwise.results import Explanation, Info, Metrics
from partwise.views import Figure, Portrait, Reason

CONFUSIONS_LISTED = 10
# A class counts as using a component that has this share of its main component's weight.
USED_ABOVE = 0.1


class Mistake(NamedTuple):
    truth: str
    explanation: Explanation


class Confusion(NamedTuple):
    truth: str
    given: str
    images: int


class Use(NamedTuple):
    label: int
    name: str
    needs_present: bool


@dataclass(frozen=True)
class Report:
    info: Info
    method: str
    part: str  # what the method calls one of its parts
    metrics: Metrics | None
    calibrated_on: str
    portraits: Mapping[int, Portrait]
    reasons: Sequence[Sequence[Reason]]  # for each class, most important first; none for concepts
    typical: np.ndarray  # classes × parts: the median value on a class's training images
    suspects: Sequence[Suspect]
    charts: Sequence[Figure]  # of the results
    figures: Sequence[Figure]
    mistakes: Sequence[Mistake] | None  # None if the user's images are left out

    @property
    def commonest_confusions(self) -> list[Confusion]:
        if self.metrics is None:
            return []
        counts, classes = np.array(self.metrics.confusion), self.metrics.classes
        np.fill_diagonal(counts, 0)
        order = np.argsort(-counts, axis=None, kind="stable")[:CONFUSIONS_LISTED]
        pairs = zip(*np.unravel_index(order, counts.shape), strict=True)
        return [
            Confusion(classes[i], classes[j], int(counts[i, j])) for i, j in pairs if counts[i, j]
        ]

    def classes_along(self, index: int) -> list[tuple[str, float]]:
        """The classes with their typical value of one part, lowest first."""
        pairs = zip(self.info.classes, self.typical[:, index].tolist(), strict=True)
        return sorted(pairs, key=lambda pair: pair[1])

    @cached_property
    def uses(self) -> dict[int, list[Use]]:
        """The classes that reason over each component, those that need it present first."""
        uses: dict[int, list[Use]] = defaultdict(list)
        for label, (name, reasons) in enumerate(zip(self.info.classes, self.reasons, strict=True)):
            for reason in reasons:
                if reason.share >= USED_ABOVE * reasons[0].share:
                    uses[reason.id].append(Use(label, name, reason.present > reason.absent))
        return {
            part: sorted(uses[part], key=lambda use: not use.needs_present)
            for part in self.portraits
        }

    @property
    def shared(self) -> list[int]:
        """The components that several classes need present."""
        return [part for part, uses in self.uses.items() if sum(u.needs_present for u in uses) > 1]
