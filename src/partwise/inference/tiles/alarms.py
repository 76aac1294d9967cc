"""Which regions stand out, by a bar that allows for how many an image has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from partwise.decision.abstention import UNFAMILIAR
from partwise.decision.base import Decision
from partwise.decision.nulls import Null, adjusted
from partwise.inference.tiles.results import Region, is_unsure


class Finding(NamedTuple):
    """Each array has a flag for each region."""

    found: np.ndarray  # The model is sure of it, and it stands out.
    discounted: np.ndarray  # The model is sure of it, but chance explains it.
    suspect: np.ndarray  # It stands out only as a guess, or as unlike the training images.
    doubted: np.ndarray  # It was handed over, and so were more than chance explains.
    p_value: float | None  # the share of good images of this size that would stand out as far


@dataclass(frozen=True)
class Alarm:
    """Looks for the `bad` classes, and finds them in a share `rate` of good whole images.

    Without a `null` distribution, every region counts as it would alone.
    """

    decision: Decision
    bad: tuple[str, ...]
    null: Null | None
    rate: float

    @classmethod
    def of(cls, decision: Decision, name: str, rate: float, *, is_bad: bool) -> Self:
        """For the class `name` or, unless it `is_bad`, for all the others."""
        bad = tuple(other for other in decision.classes if (other == name) == is_bad)
        nulls = (null for null in decision.nulls if (null.name, null.is_bad) == (name, is_bad))
        return cls(decision, bad, next(nulls, None), rate)

    def scores(self, regions: Sequence[Region]) -> np.ndarray:
        scores = np.array([list(region.scores.values()) for region in regions])
        return self.decision.alarm_scores(scores, np.isin(self.decision.classes, self.bad))

    def check(self, regions: Sequence[Region]) -> Finding:
        is_bad = np.array([not set(region.labels).isdisjoint(self.bad) for region in regions])
        handed_over = np.array([is_unsure(region, self.bad) for region in regions])
        sure = is_bad & ~handed_over
        if self.null is None:
            return Finding(sure, np.zeros_like(sure), is_bad & handed_over, handed_over, None)
        p_values = self.null.alarms.p_values(self.scores(regions)) if self.bad else 1.0
        # Regions that were handed over must not lower the bar for the others.
        of_sure, of_all = (adjusted(np.where(which, p_values, 1)) for which in (sure, is_bad))
        found = sure & (of_sure <= self.rate)
        suspect = handed_over & is_bad & (of_all <= self.rate)
        suspect |= self._strangers(regions, is_bad) & ~found
        chance = self.null.chance_of_handing_over(int(handed_over.sum()), len(regions))
        doubted = handed_over & (chance <= self.rate)
        if not found.any() and (is_bad | handed_over).all():  # No region says that it is good.
            doubted = np.ones_like(sure)
        discounted = sure & ~(found | suspect | doubted)
        return Finding(found, discounted, suspect, doubted, float(of_all.min()))

    def _strangers(self, regions: Sequence[Region], is_bad: np.ndarray) -> np.ndarray:
        """The bad or unfamiliar regions that stand out as unlike any training image.

        Scores level off, so they alone can't tell a foreign object from a rare good tile.
        """
        is_unfamiliar = np.array([region.reject_reason == UNFAMILIAR for region in regions])
        if (tail := self.decision.unfamiliarity) is None:
            return is_unfamiliar
        p_values = tail.p_values(-np.array([region.familiarity or 0 for region in regions]))
        is_odd = is_unfamiliar | is_bad
        return np.asarray(is_odd & (adjusted(np.where(is_odd, p_values, 1)) <= self.rate))
