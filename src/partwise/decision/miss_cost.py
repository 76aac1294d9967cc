"""The rate of false alarms at which misses and false alarms cost least together."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit, logit, ndtr

from partwise.core.errors import InputError, bad_setting
from partwise.core.notices import Notice
from partwise.core.wording import Nouns, argument, counted, percent
from partwise.decision.false_alarms import LEAST_RATE, threshold_at
from partwise.decision.normal_scores import NormalScores

RATES = expit(np.linspace(logit(LEAST_RATE), logit(0.999), 400))
MOST_FALSE_ALARMS = 0.5
FEW_DEFECTS = 10
LEAST_SPREAD = 1e-4


def rate_for_cost(
    normal: NormalScores, defects: np.ndarray, cost: float, share: float | None, nouns: Nouns
) -> tuple[float, list[Notice]]:
    """The rate that minimises (1 − share) · false alarms + share · cost · misses.

    Args:
        normal, defects: The unusualness of held-out good parts, and of held-out defects.
        cost: Of a miss, in false alarms.
        share: Of defects among the parts in use. If it is unknown, that in training stands in.
    """
    if not len(defects):
        raise bad_setting(
            f"{argument('miss_cost')} needs {nouns.positive}s that are held out of training, and "
            f"there are too few. Add more, or use {argument('false_alarms')} instead."
        )
    used = share or len(defects) / (len(defects) + len(normal.scores))
    missed = _missed(normal, defects)
    rate = float(RATES[((1 - used) * RATES + used * cost * missed).argmin()])
    if rate > MOST_FALSE_ALARMS:
        raise _fails_most_parts(rate, cost, used, nouns, is_known=share is not None)
    return rate, list(_doubts(len(defects), None if share else used, nouns))


def _missed(normal: NormalScores, defects: np.ndarray) -> np.ndarray:
    """The share of new defects that would pass at each of the `RATES`, by a Gaussian kernel.

    Counting them instead would put the threshold just under the faintest of a few defects,
    whatever the cost. Defects that all score alike are taken to vary as much as good parts do.
    """
    spread = max(float(defects.std()), float(np.std(normal.scores)), LEAST_SPREAD)
    width = spread * len(defects) ** -0.2  # Scott's rule
    thresholds = (threshold_at(normal, rate) for rate in RATES)
    return np.array([ndtr((threshold - defects) / width).mean() for threshold in thresholds])


def _fails_most_parts(
    rate: float, cost: float, share: float, nouns: Nouns, *, is_known: bool
) -> InputError:
    positives, negatives = (f"{noun}s" for noun in nouns)
    premise = f"a miss costs {cost:g} false alarms and {positives} are {percent(share)} of images"
    remedy = "Lower"
    if not is_known:
        premise += ", as in training"
        remedy = (
            f"If {positives} are rarer in use, give their share, as in "
            f"{argument('defect_share', 0.01)}. Otherwise lower"
        )
    return bad_setting(
        f"The threshold with the least cost would flag {percent(rate)} of {negatives}. That is "
        f"because some {positives} look like {negatives} to the model, and because {premise}. "
        f"{remedy} {argument('miss_cost')}, train with more {positives}, or choose the rate "
        f"yourself with {argument('false_alarms')}."
    )


def _doubts(defects: int, assumed_share: float | None, nouns: Nouns) -> Iterator[Notice]:
    if assumed_share is not None:
        yield Notice(
            "assumed_defect_share",
            f"The threshold assumes that {nouns.positive}s are {percent(assumed_share)} of all "
            "images, as in the training data. If they are rarer in use, it flags too many "
            f"{nouns.negative}s. Give the real share as {argument('defect_share')}.",
        )
    if defects < FEW_DEFECTS:
        yield Notice(
            "few_defects",
            f"The threshold was set from only {counted(defects, nouns.positive)}, so the model may "
            "miss more faint ones than expected. More of them would make it more reliable.",
        )
