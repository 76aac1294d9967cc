"""Accuracy and the per-class figures, from scores and labels."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from partwise.results import ClassMetrics, Metrics
from partwise.trust.calibration import calibration_error, confidences


def measure(
    scores: np.ndarray, labels: np.ndarray, classes: Sequence[str], temperature: float
) -> Metrics:
    predicted = scores.argmax(axis=1)
    correct = predicted == labels
    confusion = np.zeros((len(classes), len(classes)), dtype=int)
    np.add.at(confusion, (labels, predicted), 1)
    leads, rows = _leads(scores), np.arange(len(labels))
    ranks = (np.argsort(-scores, axis=1, kind="stable") == labels[:, None]).argmax(axis=1)
    per_class = {
        name: _against_the_rest(labels == index, predicted == index, leads[:, index])
        for index, name in enumerate(classes)
    }
    sensitivities = [one.sensitivity for one in per_class.values() if one.sensitivity is not None]
    interval = binomtest(int(correct.sum()), len(labels)).proportion_ci(method="wilson")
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
        calibration_error=calibration_error(confidences(scores, temperature), correct),
        rejected_share=None,
        accuracy_when_accepted=None,
    )


def _leads(scores: np.ndarray) -> np.ndarray:
    """Each class's score minus its best rival's. Scores alone don't compare across images."""
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T
    return np.asarray(scores - np.where(scores == first[:, None], second[:, None], first[:, None]))


def _against_the_rest(actual: np.ndarray, predicted: np.ndarray, lead: np.ndarray) -> ClassMetrics:
    hits, images, claimed = int((actual & predicted).sum()), int(actual.sum()), int(predicted.sum())
    others = len(actual) - images
    return ClassMetrics(
        images=images,
        sensitivity=_share(hits, images),
        specificity=_share(others - (claimed - hits), others),
        precision=_share(hits, claimed),
        f1=_share(2 * hits, images + claimed),
        auroc=float(roc_auc_score(actual, lead)) if images and others else None,
    )


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
