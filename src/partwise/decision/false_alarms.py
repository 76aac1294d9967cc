"""From a rate of false alarms to a threshold, and back, by the scores of held-out good parts."""

from functools import lru_cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv

from partwise.core.intervals import CONFIDENCE, count_groups, design_effect
from partwise.core.results import OperatingPoint
from partwise.decision.normal_scores import ABOVE_THE_LIMIT, NormalScores
from partwise.decision.nulls import TAIL, Tail, kept_ranks, log_rank

UPPER_SHARE = 0.2  # Groups count for less as far as the scores in this share cluster in them.
LEAST_RATE = 1e-6
LISTED_RATES = (0.01, 0.02, 0.05, 0.1, 0.2)
DIGITS, TAIL_DIGITS = 7, 5


def normal_scores(scores: np.ndarray, groups: np.ndarray) -> NormalScores:
    effect = design_effect(scores > np.quantile(scores, 1 - UPPER_SHARE), groups)
    separate = max(round(len(scores) / effect), min(count_groups(groups), 2))
    return NormalScores(tuple(np.sort(scores.astype(float))[::-1].round(DIGITS).tolist()), separate)


def tail_of(scores: np.ndarray, groups: np.ndarray) -> Tail:
    ranked = _ranked(normal_scores(scores, groups))
    kept = ranked[np.subtract(kept_ranks(len(ranked)), 1)]
    return Tail(tuple(kept.round(TAIL_DIGITS).tolist()), len(ranked))


def threshold_at(normal: NormalScores, rate: float) -> float:
    """The unusualness that `rate` of new good parts are expected to exceed.

    A new score exceeds the k-th highest of n with a chance of k / (n + 1). This is that conformal
    quantile, interpolated between ranks.
    """
    ranked, rank = _ranked(normal), rate * (normal.separate + 1)
    limit = np.interp(rank, np.arange(1, len(ranked) + 1), ranked)
    return float(limit + _beyond_highest(ranked, rank) + ABOVE_THE_LIMIT)


def rate_at(normal: NormalScores, threshold: float) -> float:
    """The share of new good parts expected above a threshold: the inverse of `threshold_at`."""

    def excess(rate: float) -> float:
        return threshold_at(normal, rate) - threshold

    if excess(LEAST_RATE) <= 0:
        return LEAST_RATE
    if excess(1 - LEAST_RATE) >= 0:
        return 1 - LEAST_RATE
    return float(brentq(excess, LEAST_RATE, 1 - LEAST_RATE))


def rate_interval(normal: NormalScores, rate: float) -> tuple[float, float]:
    """Where the true rate lies, with 95% confidence, if the threshold is set for `rate`.

    Past the highest score, all that is certain is that the rate is below that score's.
    """
    rank = rate * (normal.separate + 1)
    known = min(max(rank, 1), normal.separate)
    tails = (1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2
    low, high = betaincinv(known, normal.separate + 1 - known, tails).tolist()
    return (low if rank >= 1 else 0.0), (high if rank <= normal.separate else 1.0)


def operating_points(
    normal: NormalScores, rate: float | None, unusualness: np.ndarray, is_defect: np.ndarray
) -> tuple[OperatingPoint, ...]:
    """What these images would get at the current threshold, set for `rate`, and at some others.

    The thresholds come from training's good parts and not from these images. So no row has the
    benefit of hindsight, and an edit to a row's rate gives that row.
    """

    def point(rate: float, threshold: float, *, current: bool) -> OperatingPoint:
        good, defects = (unusualness[rows] > threshold for rows in (~is_defect, is_defect))
        shares = [float(flags.mean()) if len(flags) else None for flags in (good, defects)]
        interval = rate_interval(normal, rate)
        return OperatingPoint(threshold, shares[0], shares[1], rate, interval, current)

    now = point(rate or rate_at(normal, 0), 0.0, current=True)
    others = (
        point(other, threshold_at(normal, other), current=False)
        for other in LISTED_RATES
        if other != rate
    )
    return tuple(sorted([now, *others], key=lambda point: point.expected_false_alarms))


@lru_cache(maxsize=1)  # A search for a rate asks hundreds of times.
def _ranked(normal: NormalScores) -> np.ndarray:
    """The `separate` scores that stand for all: the middles of as many equal runs."""
    middles = (np.arange(normal.separate, 0, -1) - 0.5) / normal.separate
    return np.asarray(np.quantile(normal.scores, middles, method="hazen"))


def _beyond_highest(ranked: np.ndarray, rank: float) -> float:
    """How far above the highest score a `rank` below 1 lies."""
    gaps = min(TAIL, len(ranked) // 2)
    if rank >= 1 or not gaps:
        return 0.0
    step = brentq(lambda step: log_rank(step, gaps) - np.log(rank), 0, 4 / rank)
    return float(step * (ranked[:gaps] - ranked[gaps]).sum())
