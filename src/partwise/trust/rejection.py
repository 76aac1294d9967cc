"""When to say "I don't know": fitting the reject rule on unseen images, and applying it."""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy.stats import beta
from torch import Tensor

from partwise.store.config import Policy, Rejection
from partwise.wording import counted

AMBIGUOUS, UNFAMILIAR = "ambiguous", "unfamiliar"
DEFAULT_RATE = 0.05
# Most of a rate goes to unfamiliar images, up to this much. The rest goes to ambiguous ones.
UNFAMILIAR_SHARE, MOST_UNFAMILIAR = 0.6, 0.03
SCORE_SHARE = 0.1
RISK = 0.05  # The chance that a promised error rate doesn't hold.
TRIED_RATES = (0.0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.55, 0.7)
PAPER_RATES = (0.02, 0.04)  # Of right answers, for Table 2's probability and gap rules.
NEVER = -2.0  # Below any score, gap or cosine.


def fit_rejection(
    scores: np.ndarray, familiar: np.ndarray, labels: np.ndarray, policy: Policy
) -> tuple[Rejection, list[str]]:
    """The rule, and a warning for each promise that these images are too few or too hard for."""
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
        own = scores[labels == policy.positive]
        lead, warnings = _lead_for_recall(
            own.max(axis=1) - own[:, policy.positive], policy.min_recall
        )
        rule = replace(rule, min_lead=lead)
    if policy.max_error is not None:
        rule = replace(rule, min_gap=NEVER)
        passed = reasons(rule, scores, familiar) == ""
        min_gap, more = _gap_for_error(gaps[passed], right[passed], policy.max_error)
        rule, warnings = replace(rule, min_gap=min_gap), warnings + more
    return rule, warnings


def reasons(rule: Rejection, scores: np.ndarray, familiar: np.ndarray) -> np.ndarray:
    """Why each image is rejected, or '' if it isn't."""
    ambiguous = clarity(rule, torch.from_numpy(scores).double()).numpy() < 0
    unfamiliar = familiar.astype(float) < rule.min_familiarity
    return np.where(unfamiliar, UNFAMILIAR, np.where(ambiguous, AMBIGUOUS, ""))


def clarity(rule: Rejection, scores: Tensor, labels: Tensor | None = None) -> Tensor:
    """By how much each row's best class, or else its label, clears the rule: below 0 it doesn't."""
    labels = scores.argmax(1) if labels is None else labels
    own = scores.gather(1, labels[:, None]).squeeze(1)
    gaps = own - scores.scatter(1, labels[:, None], -torch.inf).amax(1)
    slack = torch.minimum(own - rule.min_score, gaps - max(0.0, rule.min_gap))
    if (positive := rule.policy.positive) is None:
        return slack
    lead = own - scores[:, positive] - rule.min_lead
    return torch.where(labels == positive, slack, torch.minimum(slack, lead))


def best_and_gap(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    second, first = np.partition(scores.astype(float), -2, axis=1)[:, -2:].T
    return first, first - second


def error_bound(mistakes: int, images: int) -> float:
    """Clopper and Pearson's upper bound, with the risk shared among all the rates tried."""
    if mistakes == images:
        return 1.0
    return float(beta.ppf(1 - RISK / len(TRIED_RATES), mistakes + 1, images - mistakes))


def _threshold(values: np.ndarray, rate: float) -> float:
    """A new value falls below this with a chance of at most `rate`, given enough values."""
    if rate <= 0 or not len(values):
        return NEVER
    ordered, rank = np.sort(values.astype(float)), math.floor(rate * (len(values) + 1) + 1e-9)
    if rank:
        return float(ordered[min(rank, len(values)) - 1])
    # Too few to reach that far into the tail, so go on beyond the lowest one.
    return float(ordered[0] - (np.median(ordered) - ordered[0]) / 2)


def _gap_for_error(gaps: np.ndarray, right: np.ndarray, wanted: float) -> tuple[float, list[str]]:
    bounds = {}
    for rate in TRIED_RATES:
        accepted = gaps >= (threshold := _threshold(gaps, rate))
        bounds[threshold] = error_bound(int((~right[accepted]).sum()), int(accepted.sum()))
        if bounds[threshold] <= wanted:
            return threshold, []
    safest = min(bounds, key=bounds.__getitem__)
    needed = math.ceil(math.log(RISK / len(TRIED_RATES)) / math.log(1 - wanted))
    cause = "the model makes too many confident mistakes, or there is too little data"
    if len(gaps) < needed:
        cause = (
            f"there is too little data: that takes {needed:,} unseen images even with no mistake"
        )
    return safest, [
        f"An error of at most {wanted:.1%} can't be promised, because {cause}. On "
        f"{counted(len(gaps), 'unseen image')}, the rule can promise {bounds[safest]:.1%}."
    ]


def _lead_for_recall(deficits: np.ndarray, recall: float) -> tuple[float, list[str]]:
    """`deficits` say how far the positive class is behind the winner, on its own images."""
    rank = math.ceil(recall * (len(deficits) + 1) - 1e-9)
    # The image at the rank must be rejected too.
    leads = np.sort(np.append(deficits.astype(float), 0.0))[1:] + 1e-6
    if rank <= len(deficits):
        return float(leads[rank - 1]), []
    return float(leads.max(initial=0)), [
        f"A recall of {recall:.1%} can't be promised, because there is too little data: that takes "
        f"{math.ceil(recall / (1 - recall) - 1e-9):,} unseen images of the positive class, and "
        f"there are {len(deficits):,}. The rule misses none of those."
    ]
