"""The decision rule: how sure a label is, and when to abstain."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal

import numpy as np

AMBIGUOUS, UNFAMILIAR = "ambiguous", "unfamiliar"
NEVER = -2.0  # Below any score, gap or cosine.


@dataclass(frozen=True)
class Calibration:
    """Probabilities are softmax(scores / temperature), and confidence is the label's.

    The label is plausible, and so is any class with a probability of `min_plausible` or more.
    """

    temperature: float
    fitted_on: Literal["out-of-fold", "held-out", "training"]
    images: int
    min_plausible: float | None = None


@dataclass(frozen=True)
class Policy:
    """What the user asked of the reject rule. `positive` is a class's index."""

    reject_rate: float | None = None
    max_error: float | None = None
    positive: int | None = None
    min_recall: float | None = None


@dataclass(frozen=True)
class Rejection:
    """An image below any of the minima is rejected."""

    policy: Policy
    min_familiarity: float
    min_score: float
    min_gap: float
    paper_score: float  # These two are only for comparing with the CBC paper's Table 2.
    paper_gap: float
    min_lead: float = 0.0  # over the positive class


def probabilities(scores: np.ndarray, temperature: float) -> np.ndarray:
    """For scores of N × C."""
    odds = np.exp((scores.astype(np.float64) - scores.max(axis=1, keepdims=True)) / temperature)
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def plausible(calibration: Calibration, scores: np.ndarray) -> np.ndarray | None:
    """A mask of N × C."""
    if calibration.min_plausible is None:
        return None
    chances = probabilities(scores, calibration.temperature)
    return np.asarray(
        chances >= chances.max(axis=1, keepdims=True).clip(0, calibration.min_plausible)
    )


def confidences(scores: np.ndarray, temperature: float) -> np.ndarray:
    """The confidence in each row's best class, for scores of N × C."""
    return np.asarray(probabilities(scores, temperature).max(axis=1))


def reject_reasons(rule: Rejection, scores: np.ndarray, familiarity: np.ndarray) -> np.ndarray:
    """Why each image is rejected, or '' if it isn't."""
    ambiguous = clarity(rule, scores.astype(float), scores.argmax(axis=1)) < 0
    unfamiliar = familiarity.astype(float) < rule.min_familiarity
    return np.where(unfamiliar, UNFAMILIAR, np.where(ambiguous, AMBIGUOUS, ""))


def clarity(rule: Rejection, scores: Any, labels: Any, xp: ModuleType = np) -> Any:
    """By how much each row's label clears the rule: below 0 it doesn't.

    With torch as `xp`, the same rule goes into the ONNX graph and has gradients for attacks.
    """
    is_own = labels[:, None] == xp.arange(scores.shape[1])
    own = xp.where(is_own, scores, 0).sum(1)
    gaps = own - xp.amax(xp.where(is_own, -np.inf, scores), 1)
    slack = xp.minimum(own - rule.min_score, gaps - max(0.0, rule.min_gap))
    if (positive := rule.policy.positive) is None:
        return slack
    lead = own - scores[:, positive] - rule.min_lead
    return xp.where(labels == positive, slack, xp.minimum(slack, lead))


def best_and_gap(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    second, first = np.partition(scores.astype(float), -2, axis=1)[:, -2:].T
    return first, first - second
