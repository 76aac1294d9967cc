"""Where to raise the alarm, from the suspicion of images that the model never trained on."""

import math

import numpy as np
from sklearn.linear_model import LogisticRegression

from partwise.core.arguments import argument
from partwise.core.errors import bad_setting
from partwise.core.intervals import count_groups, fewest_needed, tolerance_limit, upper_bound
from partwise.core.notices import Notice
from partwise.core.wording import counted, percent
from partwise.decision.anomaly import DEFAULT_FALSE_ALARMS, Alarm

CONFIDENCE = 0.9
FEW_DEFECTS = 10
AT_THE_LIMIT = 1e-5  # An image with exactly the limit's suspicion raises no alarm.


def fit_threshold(
    alarm: Alarm, suspicion: np.ndarray, is_defect: np.ndarray, groups: np.ndarray
) -> tuple[float, list[Notice]]:
    if alarm.miss_cost is not None:
        return threshold_for_cost(suspicion, is_defect, alarm.miss_cost)
    rate = alarm.false_alarms or DEFAULT_FALSE_ALARMS
    return threshold_for_rate(suspicion[~is_defect], groups[~is_defect], rate)


def threshold_for_rate(
    normal: np.ndarray, groups: np.ndarray, rate: float
) -> tuple[float, list[Notice]]:
    """The lowest that at most `rate` of new normal images pass, with 90% confidence."""
    if (limit := tolerance_limit(normal, rate, groups, CONFIDENCE)) is not None:
        return limit + AT_THE_LIMIT, []
    held, needed = count_groups(groups), fewest_needed(rate, CONFIDENCE)
    unit = "normal image" if held == len(groups) else "separate normal part"
    more = (
        f"{counted(needed - held, 'more ' + unit)}" if needed > held else "groups of more even size"
    )
    promised = upper_bound(np.zeros(len(normal), bool), groups, CONFIDENCE)
    return float(normal.max()) + AT_THE_LIMIT, [
        Notice(
            "too_few_normal",
            f"At most {percent(rate)} false alarms can't be promised from {counted(held, unit)}: "
            f"that takes {more}. The threshold passes all of these, which promises at most "
            f"{percent(promised)}.",
        )
    ]


def threshold_for_cost(
    suspicion: np.ndarray, is_defect: np.ndarray, cost: float
) -> tuple[float, list[Notice]]:
    """Where the chance of a defect, times the cost of missing it, equals that of a false alarm.

    The chance is a logistic curve with Platt's softened targets. Counting mistakes instead would
    put the threshold on one of a few defects, whatever the cost.
    """
    defects, others = int(is_defect.sum()), int((~is_defect).sum())
    if not defects:
        raise bad_setting(
            f"{argument('miss_cost')} weighs missed defects, and no defect could be held out to "
            f"measure them. Add some, or use {argument('false_alarms')}."
        )
    chances = np.where(is_defect, (defects + 1) / (defects + 2), 1 / (others + 2))
    twice, truths = np.tile(suspicion, 2)[:, None], np.repeat([1, 0], len(suspicion))
    curve = LogisticRegression(C=1e6).fit(twice, truths, np.concatenate([chances, 1 - chances]))
    slope = max(float(curve.coef_.item()), 1e-6)
    threshold = (-math.log(cost) - float(curve.intercept_.item())) / slope
    caveats = []
    if defects < FEW_DEFECTS:
        message = f"The threshold weighs the cost of a miss from only {counted(defects, 'defect')}"
        caveats.append(Notice("few_defects", f"{message}, so it is rough."))
    return float(np.clip(threshold, suspicion.min() - 1, suspicion.max() + 1)), caveats
