"""When to say "I don't know": fitting the reject rule on unseen images."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from partwise.core.arguments import argument
from partwise.core.errors import bad_setting
from partwise.core.intervals import (
    CONFIDENCE,
    count_groups,
    fewest_needed,
    tolerance_limit,
    upper_bound,
)
from partwise.core.wording import counted
from partwise.data.names import class_named
from partwise.decision.anomaly import Alarm
from partwise.decision.base import NEVER, Policy, Rejection, best_and_gap, reject_reasons

DEFAULT_RATE = 0.05
# Most of a rate goes to unfamiliar images, up to this much. The rest goes to ambiguous ones.
UNFAMILIAR_SHARE, MOST_UNFAMILIAR = 0.6, 0.03
SCORE_SHARE = 0.1
RISK = 1 - CONFIDENCE  # The chance that a promised error rate doesn't hold.
# Reject rates in per cent, each with its part of the risk. Most goes where most can inherit it.
STARTS = {70: 0.6, 50: 0.1, 30: 0.1, 10: 0.1, 0: 0.1}
AT_THE_LIMIT = 1e-6  # An image with exactly the limit's deficit must be rejected too.
PAPER_RATES = (0.02, 0.04)  # Of right answers, for Table 2's probability and gap rules.


def fit_rejection(
    scores: np.ndarray,
    familiar: np.ndarray,
    labels: np.ndarray,
    policy: Policy,
    groups: np.ndarray | None = None,
) -> tuple[Rejection, list[str]]:
    """The rule, and a warning for each promise that these images are too few or too hard for."""
    groups = np.arange(len(labels)) if groups is None else groups
    best, gaps = best_and_gap(scores)
    right = scores.argmax(axis=1) == labels
    rate = DEFAULT_RATE if policy.reject_rate is None else policy.reject_rate
    min_familiarity = _threshold(familiar, min(MOST_UNFAMILIAR, rate * UNFAMILIAR_SHARE))
    min_score = _threshold(best, min(rate, DEFAULT_RATE) * SCORE_SHARE)
    passed = (familiar >= min_familiarity) & (best >= min_score)
    # Whatever the other two tests leave of the rate.
    left = max(0.0, 1 - (1 - rate) * len(passed) / max(1, passed.sum()))
    rule = Rejection(
        policy,
        min_familiarity,
        min_score,
        min_gap=_threshold(gaps[passed], left),
        paper_score=_threshold(best[right], PAPER_RATES[0]),
        paper_gap=_threshold(gaps[right], PAPER_RATES[1]),
    )
    warnings: list[str] = []
    if policy.positive is not None and policy.min_recall is not None:
        own = labels == policy.positive
        deficits = best[own] - scores[own, policy.positive]
        lead, warnings = _lead_for_recall(deficits, groups[own], policy.min_recall)
        rule = replace(rule, min_lead=lead)
    if policy.max_error is not None:
        rule = replace(rule, min_gap=NEVER)
        passed = reject_reasons(rule, scores, familiar) == ""
        min_gap, more = _gap_for_error(
            gaps[passed], right[passed], groups[passed], policy.max_error
        )
        rule, warnings = replace(rule, min_gap=min_gap), warnings + more
    return rule, warnings


def _threshold(values: np.ndarray, rate: float) -> float:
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
) -> tuple[float, list[str]]:
    """Tests the rates from the strictest down, by Wiens's fallback procedure.

    A rate that passes hands its risk on to the next. The chance that any rate passes wrongly is
    then at most `RISK`.
    """
    bounds, passed, risk = {}, [], 0.0
    for rate in range(max(STARTS), -1, -1):
        if not (risk := risk + RISK * STARTS.get(rate, 0)):
            continue
        accepted = gaps >= (threshold := _threshold(gaps, rate / 100))
        bounds[threshold] = upper_bound(~right[accepted], groups[accepted], 1 - risk)
        if bounds[threshold] <= wanted:
            passed.append(threshold)
        else:
            risk = 0.0
    if passed:
        return passed[-1], []
    safest, needed = (
        min(bounds, key=bounds.__getitem__),
        fewest_needed(wanted, 1 - RISK * STARTS[0]),
    )
    cause = "the model makes too many confident mistakes, or there is too little data"
    if count_groups(groups) < needed:
        cause = (
            f"there is too little data: that takes {_unseen(needed, groups)} even with no mistake"
        )
    return safest, [
        f"An error of at most {wanted:.1%} can't be promised, because {cause}. On "
        f"{_unseen(count_groups(groups), groups)}, the rule can promise {bounds[safest]:.1%}."
    ]


def _lead_for_recall(
    deficits: np.ndarray, groups: np.ndarray, recall: float
) -> tuple[float, list[str]]:
    """`deficits` say how far the positive class is behind the winner, on its own images."""
    if (limit := tolerance_limit(deficits, 1 - recall, groups)) is not None:
        return limit + AT_THE_LIMIT, []
    reached = 1 - upper_bound(np.zeros(len(deficits), bool), groups)
    needed, held = fewest_needed(1 - recall), count_groups(groups)
    lack = f"that takes {_unseen(needed, groups)} of the positive class, and there are {held:,}"
    if held >= needed:
        lack = "a few large groups hold most images of the positive class"
    return float(deficits.max(initial=0)) + AT_THE_LIMIT, [
        f"A recall of {recall:.1%} can't be promised, because there is too little data: {lack}. "
        f"The rule misses none of those, which promises {reached:.1%}."
    ]


def _unseen(number: int, groups: np.ndarray) -> str:
    return counted(number, "unseen group" if count_groups(groups) < len(groups) else "unseen image")


def checked_policy(
    classes: Sequence[str],
    reject_rate: float | None,
    max_error: float | None,
    positive: str | None,
    min_recall: float | None,
    alarm: Alarm | None = None,
) -> Policy:
    if alarm is not None and alarm.positive is not None and min_recall is None:
        positive = None  # It was named for the threshold alone.
    if reject_rate is not None and max_error is not None:
        raise bad_setting(
            f"{argument('reject_rate')} and {argument('max_error')} each decide the other. Give "
            "only one."
        )
    if (positive is None) != (min_recall is None):
        raise bad_setting(
            f"{argument('positive')} and {argument('min_recall')} go together. Give both, or "
            f"give the class a {argument('miss_cost')}."
        )
    shares = {"reject_rate": reject_rate, "max_error": max_error, "min_recall": min_recall}
    for name, share in shares.items():
        if share is not None and not (0 < share < 1 or (share == 0 and name == "reject_rate")):
            message = f"{argument(name)} is a share between 0 and 1, such as 0.05, not {share}."
            raise bad_setting(message)
    label = None if positive is None else classes.index(class_named(str(positive), classes))
    return Policy(reject_rate, max_error, label, min_recall)
