"""Intervals and bounds on shares, for images that may come in groups.

Images of one patient or part tend to be right or wrong together, so they count for less than as
many separate ones. `groups` has a name or number for each image, and '' for one that stands alone.
"""

import math
from bisect import bisect_left

import numpy as np
from scipy.special import betaincinv, ndtri

CONFIDENCE = 0.95


def share_interval(
    events: np.ndarray, groups: np.ndarray | None = None, confidence: float = CONFIDENCE
) -> tuple[float, float]:
    """Wilson's interval for the share of true `events`, at their effective number."""
    if not len(events):
        return 0.0, 1.0
    share, count = float(events.mean()), len(events) / design_effect(events, groups)
    pull = float(ndtri((1 + confidence) / 2)) ** 2 / count
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = ((share + pull / 2 + side) / (1 + pull) for side in (-reach, reach))
    return (low if share > 0 else 0.0), (high if share < 1 else 1.0)


def upper_bound(
    events: np.ndarray, groups: np.ndarray | None = None, confidence: float = CONFIDENCE
) -> float:
    """Clopper and Pearson's bound on the true share of `events`, at their effective number."""
    if events.all():
        return 1.0
    # A few scattered events make groups look alike, but must not promise more than none would.
    effects = np.array([design_effect(flags, groups) for flags in (events, np.zeros_like(events))])
    hits = np.array([events.sum(), 0])
    return float(betaincinv(hits / effects + 1, (len(events) - hits) / effects, confidence).max())


def tolerance_limit(
    values: np.ndarray,
    share: float,
    groups: np.ndarray | None = None,
    confidence: float = CONFIDENCE,
) -> float | None:
    """The least of the `values` that at most `share` of new ones exceed, or None if too few."""
    limits, groups = np.unique(values), _numbered(groups, len(values))
    first = bisect_left(
        limits, True, key=lambda limit: upper_bound(values > limit, groups, confidence) <= share
    )
    return float(limits[first]) if first < len(limits) else None


def conformal_limit(
    values: np.ndarray, share: float, groups: np.ndarray | None = None
) -> float | None:
    """As `tolerance_limit`, but on average over samples and not with a confidence."""
    effect = design_effect(values > np.quantile(values, 1 - share), groups)
    above = math.floor(share * (len(values) + effect) - effect + 1e-9)
    return float(np.sort(values)[-1 - above]) if above >= 0 else None


def fewest_needed(share: float, confidence: float = CONFIDENCE) -> int:
    """How many separate images or equal groups with no event bring `upper_bound` to `share`."""
    return math.ceil(math.log(1 - confidence) / math.log(1 - share))


def count_groups(groups: np.ndarray) -> int:
    return len(np.unique(_numbered(groups, len(groups))))


def design_effect(events: np.ndarray, groups: np.ndarray | None) -> float:
    """How many of these images are worth one separate image."""
    members = _numbered(groups, len(events))
    sizes, hits = np.bincount(members), np.bincount(members, events)
    if sizes.max() == 1:
        return 1.0
    # A few groups that all did well don't show that a whole group never fails. So add half a
    # group of only events and half a group of none, each as large as a random image's group.
    typical = sizes @ sizes / len(events)
    count = len(events) + typical
    share = (hits.sum() + typical / 2) / count
    spread = np.square(hits - share * sizes).sum() + typical**2 * (share**2 + (1 - share) ** 2) / 2
    return max(1.0, float(spread / (count * share * (1 - share))))


def _numbered(groups: np.ndarray | None, count: int) -> np.ndarray:
    if groups is None:
        return np.arange(count)
    if groups.dtype.kind in "iu":
        return groups
    numbers = np.unique(groups, return_inverse=True)[1]
    return np.where(groups == "", count + np.arange(count), numbers)
