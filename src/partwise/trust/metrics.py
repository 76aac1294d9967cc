"""Accuracy and the per-class figures, from scores and labels."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from partwise.data.names import natural_key
from partwise.results import ClassMetrics, GroupMetrics, Metrics
from partwise.trust.calibration import calibration_error, confidences
from partwise.trust.rejection import UNFAMILIAR

RADII = (0.5, 1.0, 1.5, 2.0)


def measure(
    scores: np.ndarray,
    labels: np.ndarray,
    classes: Sequence[str],
    temperature: float,
    reasons: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    radii: np.ndarray | None = None,
) -> Metrics:
    """The last three have an entry per image: why it is rejected, its group, its certificate."""
    predicted = scores.argmax(axis=1)
    correct = predicted == labels
    confusion = np.zeros((len(classes), len(classes)), dtype=int)
    np.add.at(confusion, (labels, predicted), 1)
    leads, rows = _leads(scores), np.arange(len(labels))
    ranks = (np.argsort(-scores, axis=1, kind="stable") == labels[:, None]).argmax(axis=1)
    rejected, confidence = (
        None if reasons is None else reasons != "",
        confidences(scores, temperature),
    )
    per_class = {
        name: _against_the_rest(labels == index, predicted == index, leads[:, index], rejected)
        for index, name in enumerate(classes)
    }
    sensitivities = [one.sensitivity for one in per_class.values() if one.sensitivity is not None]
    interval = binomtest(int(correct.sum()), len(labels)).proportion_ci(method="wilson")
    whole = _of_subset(correct, rejected, rows)
    return Metrics(
        images=len(labels),
        accuracy=float(correct.mean()),
        accuracy_interval=(float(interval.low), float(interval.high)),
        balanced_accuracy=float(np.mean(sensitivities)),
        top5_accuracy=float((ranks < 5).mean()),
        mean_gap=float(leads[rows, labels][correct].mean()) if correct.any() else None,
        classes=tuple(classes),
        per_class=per_class,
        confusion=tuple(map(tuple, confusion.tolist())),
        calibration_error=calibration_error(confidence, correct),
        rejected_share=whole.rejected_share,
        accuracy_when_accepted=whole.accuracy_when_accepted,
        unfamiliar_share=None if reasons is None else float((reasons == UNFAMILIAR).mean()),
        brier_score=float(np.square(confidence - correct).mean()),
        constant_brier_score=float(correct.var()),
        per_group={
            name: _of_subset(correct, rejected, members)
            for name, members in _members(groups).items()
        },
        certified_accuracy=None if radii is None else _certified(correct, radii),
    )


def _certified(correct: np.ndarray, radii: np.ndarray) -> dict[str, float]:
    return {f"{radius:g}": float((correct & (radii >= radius)).mean()) for radius in RADII}


def _members(groups: np.ndarray | None) -> dict[str, np.ndarray]:
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(() if groups is None else groups.tolist()):
        rows.setdefault(name, []).append(row)
    return {name: np.array(rows[name]) for name in sorted(rows, key=natural_key) if name}


def _of_subset(correct: np.ndarray, rejected: np.ndarray | None, rows: np.ndarray) -> GroupMetrics:
    right = correct[rows]
    if rejected is None:
        return GroupMetrics(len(rows), float(right.mean()), None, None)
    accepted = right[~rejected[rows]]
    when_accepted = _share(int(accepted.sum()), len(accepted))
    return GroupMetrics(len(rows), float(right.mean()), float(rejected[rows].mean()), when_accepted)


def _leads(scores: np.ndarray) -> np.ndarray:
    """Each class's score minus its best rival's. Scores alone don't compare across images."""
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T
    return np.asarray(scores - np.where(scores == first[:, None], second[:, None], first[:, None]))


def _against_the_rest(
    actual: np.ndarray, predicted: np.ndarray, lead: np.ndarray, rejected: np.ndarray | None
) -> ClassMetrics:
    hits, images, claimed = int((actual & predicted).sum()), int(actual.sum()), int(predicted.sum())
    others = len(actual) - images
    missed = actual & ~predicted & (True if rejected is None else ~rejected)
    return ClassMetrics(
        images=images,
        sensitivity=_share(hits, images),
        specificity=_share(others - (claimed - hits), others),
        precision=_share(hits, claimed),
        f1=_share(2 * hits, images + claimed),
        auroc=float(roc_auc_score(actual, lead)) if images and others else None,
        rejected_share=None if rejected is None else _share(int(rejected[actual].sum()), images),
        missed_share=_share(int(missed.sum()), images),
    )


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
