"""Fitting the thresholds that keep a user's targets, on images that the model never trained on."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from partwise.core.intervals import (
    CONFIDENCE,
    count_groups,
    fewest_needed,
    tolerance_limit,
    upper_bound,
)
from partwise.core.notices import Notice
from partwise.core.wording import Nouns, argument, counted, percent
from partwise.decision.abstention import NEVER, Abstention, Margins
from partwise.decision.false_alarms import normal_scores, rate_interval, threshold_at
from partwise.decision.miss_cost import rate_for_cost
from partwise.decision.normal_scores import NormalScores
from partwise.decision.targets import Targets

DEFAULT_RATE = 0.05
# Unfamiliar images take this share of the reject rate, up to a cap. Ambiguous ones take the rest.
UNFAMILIAR_SHARE, MOST_UNFAMILIAR = 0.6, 0.03
SCORE_SHARE = 0.1
EVEN_ODDS = 0.5  # Unless the user sets the rate, an answer that is likelier wrong is rejected.
RISK = 1 - CONFIDENCE  # The chance that the target for errors isn't met.
# Reject rates in per cent, each with its part of the risk. The strictest rate gets most, because
# a rate that passes hands its part on to all the lower ones.
STARTS = {70: 0.6, 50: 0.1, 30: 0.1, 10: 0.1, 0: 0.1}
AT_THE_LIMIT = 1e-6  # An image with exactly the limit's deficit must be rejected too.
PAPER_RATES = (0.02, 0.04)  # Of right answers, for Table 2's probability and gap rules.

# A rate of false alarms is rough if it may be this many times the target. It no longer may, once
# this many of the normal images are expected above the threshold.
ROUGH_RATE, ALARMS_NEEDED = 3, 2


def fit_abstention(
    targets: Targets,
    margins: Margins,
    familiarity: np.ndarray,
    is_right: np.ndarray,
    is_positive: np.ndarray,
    groups: np.ndarray,
    allowance: float,
) -> tuple[Abstention, list[Notice]]:
    """The reject rule, and a notice for each target that these images can't support."""
    best, gaps, over_positive, confidence = margins
    rate = DEFAULT_RATE if targets.reject_rate is None else targets.reject_rate
    usual_limit = _lower_limit(familiarity, min(MOST_UNFAMILIAR, rate * UNFAMILIAR_SHARE))
    min_familiarity = max(usual_limit - allowance, NEVER)
    min_score = _lower_limit(best, min(rate, DEFAULT_RATE) * SCORE_SHARE)
    min_confidence = EVEN_ODDS if targets.reject_rate is None else NEVER
    passed = (familiarity >= min_familiarity) & (best >= min_score) & (confidence >= min_confidence)
    # The gap rejects whatever the other tests leave of the rate. What the allowance spares is made
    # up for only if the user asked for a rate.
    counted_on = passed & (familiarity >= usual_limit) if targets.reject_rate is None else passed
    left = max(0.0, 1 - (1 - rate) * len(passed) / max(1, counted_on.sum()))
    rule = Abstention(
        min_familiarity,
        min_score,
        min_gap=_lower_limit(gaps[passed], left),
        min_confidence=min_confidence,
        paper_score=_lower_limit(best[is_right], PAPER_RATES[0]),
        paper_gap=_lower_limit(gaps[is_right], PAPER_RATES[1]),
    )
    notices: list[Notice] = []
    if targets.min_recall is not None:
        deficits = np.nan_to_num(over_positive[is_positive], posinf=0)
        min_lead, notices = _lead_for_recall(deficits, groups[is_positive], targets.min_recall)
        rule = replace(rule, min_lead=min_lead)
    if targets.max_error is not None:
        passed &= over_positive >= rule.min_lead
        columns = gaps[passed], is_right[passed], groups[passed]
        min_gap, more = _gap_for_error(*columns, targets.max_error)
        rule, notices = replace(rule, min_gap=min_gap), notices + more
    return rule, notices


def _lower_limit(values: np.ndarray, rate: float) -> float:
    """A new value falls below this with a chance of at most `rate`, given enough values."""
    if rate <= 0 or not len(values):
        return NEVER
    ordered, rank = np.sort(values.astype(float)), math.floor(rate * (len(values) + 1) + 1e-9)
    if rank:
        return float(ordered[min(rank, len(values)) - 1])
    # Too few to reach that far into the tail, so go on beyond the lowest one.
    return float(ordered[0] - (np.median(ordered) - ordered[0]) / 2)


def _gap_for_error(
    gaps: np.ndarray, right: np.ndarray, groups: np.ndarray, wanted: float
) -> tuple[float, list[Notice]]:
    """Tests the rates from the strictest down, by Wiens's fallback procedure.

    A rate that passes hands its risk on to the next. The chance that any rate passes wrongly is
    then at most `RISK`.
    """
    bounds, passed, risk = {}, [], 0.0
    for rate in range(max(STARTS), -1, -1):
        if not (risk := risk + RISK * STARTS.get(rate, 0)):
            continue
        accepted = gaps >= (threshold := _lower_limit(gaps, rate / 100))
        bounds[threshold] = upper_bound(~right[accepted], groups[accepted], 1 - risk)
        if bounds[threshold] <= wanted:
            passed.append(threshold)
        else:
            risk = 0.0
    if passed:
        return passed[-1], []
    safest = min(bounds, key=bounds.__getitem__)
    needed = fewest_needed(wanted, 1 - RISK * STARTS[0])
    cause = "the model makes too many confident mistakes, or there is too little data"
    if count_groups(groups) < needed:
        cause = (
            f"there is too little data: it would take {_unseen(needed, groups)}, all answered "
            "correctly"
        )
    return safest, [
        Notice(
            "broken_promise",
            f"The target of at most {wanted:.1%} errors may not be met, because {cause}. With "
            f"{_unseen(count_groups(groups), groups)}, the lowest safe target is "
            f"{bounds[safest]:.1%}. Add more images, or ask for a higher {argument('max_error')}.",
        )
    ]


def _lead_for_recall(
    deficits: np.ndarray, groups: np.ndarray, recall: float
) -> tuple[float, list[Notice]]:
    """`deficits` say how far the positive class is behind the winner, on its own images."""
    if (limit := tolerance_limit(deficits, 1 - recall, groups)) is not None:
        return limit + AT_THE_LIMIT, []
    reached = 1 - upper_bound(np.zeros(len(deficits), bool), groups)
    needed, held = fewest_needed(1 - recall), count_groups(groups)
    lack = f"it would take {_unseen(needed, groups)} of the positive class, and there are {held:,}"
    if held >= needed:
        lack = "a few large groups hold most images of the positive class"
    return float(deficits.max(initial=0)) + AT_THE_LIMIT, [
        Notice(
            "broken_promise",
            f"The target of {recall:.1%} recall may not be met, because there is too little data: "
            f"{lack}. The model catches all of those, but may catch only {reached:.1%} of new "
            f"ones. Add more images of that class, or ask for a lower {argument('min_recall')}.",
        )
    ]


def _unseen(number: int, groups: np.ndarray) -> str:
    return counted(
        number, "validation group" if count_groups(groups) < len(groups) else "validation image"
    )


def fit_alarm_threshold(
    targets: Targets, unusualness: np.ndarray, is_defect: np.ndarray, groups: np.ndarray
) -> tuple[float, list[Notice]]:
    """The unusualness above which an image is flagged."""
    normal = normal_scores(unusualness[~is_defect], groups[~is_defect])
    if (cost := targets.miss_cost) is not None:
        defects, share = unusualness[is_defect], targets.defect_share
        rate, notices = rate_for_cost(normal, defects, cost, share, Nouns.of(targets.alarm_class))
        return threshold_at(normal, rate), notices
    assert targets.false_alarms is not None
    notices = list(_rough_rate(normal, groups[~is_defect], targets.false_alarms, targets.negative))
    return threshold_at(normal, targets.false_alarms), notices


def _rough_rate(
    normal: NormalScores, groups: np.ndarray, rate: float, negative: str
) -> Iterator[Notice]:
    _, high = rate_interval(normal, rate)
    if high <= ROUGH_RATE * rate:
        return
    held = count_groups(groups)
    unit = negative if held == len(groups) else f"separate {negative}"
    needed = math.ceil(ALARMS_NEEDED / rate)
    remedy = f"Train with about {needed:,}" if needed > held else "Use groups of more even size"
    yield Notice(
        "too_few_normal",
        f"With only {counted(held, unit)}, the false alarm rate may be as high as "
        f"{percent(high)}, although the threshold is set for {percent(rate)}. {remedy} to be "
        "surer of the rate.",
    )
