"""How good images score, and the tests that allow for looking at many at once. No SciPy.

The tiles of a good image are that many chances of a false alarm. So a tile is judged against the
null distribution, by a bar that rises with their number.
"""

from dataclasses import dataclass
from math import ceil, lgamma

import numpy as np

TAIL = 10  # the highest scores, from whose spacing the rate beyond them all is estimated
RANK_STEP = 1.5


@dataclass(frozen=True)
class Tail:
    """Some of the `separate` scores of held-out images: those at the `kept_ranks` from the top."""

    scores: tuple[float, ...]
    separate: int

    def __post_init__(self) -> None:
        if len(self.scores) != len(kept_ranks(self.separate)):
            raise ValueError("a tail has one score for each rank that is kept")

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        """The share of new images that are expected to score as high as each of these."""
        known = np.array(self.scores)
        ranks = np.interp(-scores, -known, kept_ranks(self.separate), right=self.separate + 1)
        if gaps := min(TAIL, self.separate // 2):
            spread = max(float((known[:gaps] - known[gaps]).sum()), np.finfo(np.float32).eps)
            ranks *= np.exp(log_rank((scores - known[0]).clip(0) / spread, gaps))
        return np.asarray(ranks / (self.separate + 1))


@dataclass(frozen=True)
class Null:
    """How held-out good images fared: those of the class `name` or, if it `is_bad`, without it.

    `alarms` are their `Decision.alarm_scores`, and `handed_over` is the share that went to review.
    """

    name: str
    is_bad: bool
    alarms: Tail
    handed_over: float

    def chance_of_handing_over(self, least: int, images: int) -> float:
        """That `least` or more of these good images are handed over.

        The count is beta-binomial, since the true share is only as well known as the held-out
        images tell it. The prior is Jeffreys's.
        """
        seen = self.alarms.separate
        yes, no = seen * self.handed_over + 0.5, seen * (1 - self.handed_over) + 0.5
        counts = np.arange(images)
        # Each count's chance, from the one before.
        steps = (images - counts) * (counts + yes) / ((counts + 1) * (images - counts - 1 + no))
        of_none = lgamma(images + no) + lgamma(yes + no) - lgamma(no) - lgamma(images + yes + no)
        return min(1.0, float(np.exp(np.r_[of_none, np.log(steps)].cumsum())[least:].sum()))


def kept_ranks(scores: int) -> list[int]:
    """All of the tail, and ever fewer of the rest, so that a model stays small."""
    ranks = [1]
    while (last := ranks[-1]) < scores:
        ranks.append(last + 1 if last <= TAIL else min(scores, ceil(last * RANK_STEP)))
    return ranks


def log_rank(steps: np.ndarray | float, gaps: int) -> np.ndarray:
    """The log of the rank, below 1, of a score beyond the highest, if the tail is exponential.

    The i-th gap from the top, times i, is then an exponential variable. So a step of c times the
    sum of m of them divides the expected rate by the product of 1 + c · i / (i + 1) for i ≤ m.
    """
    shares = np.arange(1, gaps + 1) / np.arange(2, gaps + 2)
    return np.asarray(-np.log1p(np.multiply.outer(steps, shares)).sum(-1))


def adjusted(p_values: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's adjusted p-values: the k-th least of n is taken n / k times.

    If all n images are good, the chance that any of these is at most r is at most r (Simes 1986).
    One image must then stand far out, and each of many need stand out less.
    """
    order = np.argsort(p_values)
    scaled = p_values[order] * len(order) / np.arange(1, len(order) + 1)
    return np.asarray(np.minimum.accumulate(scaled[::-1])[::-1][order.argsort()].clip(max=1))
