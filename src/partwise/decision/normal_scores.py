"""How unusual good parts are: thresholds for a rate of false alarms, and the rarity of a score."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv

from partwise.core.intervals import CONFIDENCE, count_groups, design_effect
from partwise.core.results import Rarity

UPPER_SHARE = 0.2  # Groups count for less as far as the scores in this share cluster in them.
TAIL = 10  # the highest scores, from whose spacing a threshold beyond them all is estimated
ABOVE_THE_LIMIT = 1e-5  # An image with exactly the limit's unusualness raises no alarm.
DIGITS = 7


@dataclass(frozen=True)
class NormalScores:
    """The unusualness of good parts that the model never trained on, highest first.

    Images of one group score alike, so all of them are worth only `separate` independent ones.
    """

    scores: tuple[float, ...]
    separate: int

    def __post_init__(self) -> None:
        if not 0 < self.separate <= len(self.scores):
            raise ValueError("the normal scores are worth between one and all of their number")

    @classmethod
    def of(cls, scores: np.ndarray, groups: np.ndarray) -> Self:
        effect = design_effect(scores > np.quantile(scores, 1 - UPPER_SHARE), groups)
        separate = max(round(len(scores) / effect), min(count_groups(groups), 2))
        return cls(tuple(np.sort(scores.astype(float))[::-1].round(DIGITS).tolist()), separate)

    def threshold(self, rate: float) -> float:
        """The unusualness that `rate` of new good parts are expected to exceed.

        A new score exceeds the k-th highest of n with a chance of k / (n + 1). This is that
        conformal quantile, interpolated between ranks.
        """
        ranked, rank = self._ranked(), rate * (self.separate + 1)
        limit = np.interp(rank, np.arange(1, len(ranked) + 1), ranked)
        return float(limit + _beyond_highest(ranked, rank) + ABOVE_THE_LIMIT)

    def rate(self, threshold: float = 0.0) -> float:
        """The share of new good parts expected above a threshold: the inverse of `threshold`."""
        least, most = 1e-6, 1 - 1e-6
        if self.threshold(least) <= threshold:
            return least
        if self.threshold(most) >= threshold:
            return most
        return float(brentq(lambda rate: self.threshold(rate) - threshold, least, most))

    def interval(self, rate: float) -> tuple[float, float]:
        """Where the true rate lies, with 95% confidence, if the threshold is set for `rate`.

        Past the highest score, all that is certain is that the rate is below that score's.
        """
        rank = rate * (self.separate + 1)
        known = min(max(rank, 1), self.separate)
        tails = (1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2
        low, high = betaincinv(known, self.separate + 1 - known, tails).tolist()
        return (low if rank >= 1 else 0.0), (high if rank <= self.separate else 1.0)

    def rarity(self, unusualness: float) -> Rarity:
        as_unusual = np.count_nonzero(np.array(self.scores) >= unusualness - ABOVE_THE_LIMIT / 2)
        return Rarity(int(as_unusual), len(self.scores))

    def _ranked(self) -> np.ndarray:
        """`separate` scores that stand for all: the middles of as many equal runs."""
        middles = (np.arange(self.separate, 0, -1) - 0.5) / self.separate
        return np.asarray(np.quantile(self.scores, middles, method="hazen"))


def _beyond_highest(ranked: np.ndarray, rank: float) -> float:
    """How far above the highest score a `rank` below 1 lies, if the tail is exponential.

    The i-th gap from the top, times i, is then an exponential variable. So a step of c times the
    sum of m of them divides the expected rate by the product of 1 + c · i / (i + 1) for i ≤ m.
    """
    gaps = min(TAIL, len(ranked) // 2)
    if rank >= 1 or not gaps:
        return 0.0
    shares = np.arange(1, gaps + 1) / np.arange(2, gaps + 2)
    step = brentq(lambda step: np.log1p(step * shares).sum() + np.log(rank), 0, 4 / rank)
    return float(step * (ranked[:gaps] - ranked[gaps]).sum())
