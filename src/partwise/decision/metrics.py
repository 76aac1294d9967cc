"""Accuracy and the per-class figures, from scores and labels."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from sklearn.metrics import (
    average_precision_score,
    brier_score_loss,
    confusion_matrix,
    f1_score,
    roc_auc_score,
)

from partwise.core.intervals import share_interval
from partwise.core.results import ClassMetrics, GroupMetrics, Metrics
from partwise.data.names import natural_key
from partwise.decision.base import UNFAMILIAR, plausible
from partwise.decision.counting import count
from partwise.decision.detection import measure_detection
from partwise.decision.multi_label import Labelling
from partwise.inference.engine import Outputs
from partwise.inference.postprocessor import Postprocessor

CALIBRATION_BINS = 10
RADII = (0.5, 1.0, 1.5, 2.0)


def measure(
    postprocessor: Postprocessor,
    outputs: Outputs,
    labels: np.ndarray,
    groups: np.ndarray | None = None,
    kinds: np.ndarray | None = None,
) -> Metrics:
    """`kinds` are the images' classes as the data name them, if the model doesn't know them all."""
    reasons, confidence = postprocessor.reject_reasons(outputs), postprocessor.confidences(outputs)
    correct, rejected = (
        postprocessor.right(outputs.scores, labels),
        None if reasons is None else reasons != "",
    )
    whole = _of_subset(correct, rejected, np.arange(len(labels)))
    if postprocessor.labelling:
        unfamiliar = np.asarray(reasons == UNFAMILIAR)[:, None]
        handed_over = postprocessor.uncertain(outputs.scores) | unfamiliar
        own = _of_labels(
            postprocessor.classes,
            postprocessor.labelling,
            outputs.scores,
            labels,
            handed_over,
            groups,
        )
    else:
        own = _of_classes(postprocessor, outputs.scores, labels, rejected, groups, kinds)
    return Metrics(
        images=len(labels),
        accuracy=whole.accuracy,
        accuracy_interval=share_interval(correct, groups),
        classes=postprocessor.classes,
        calibration_error=calibration_error(confidence, correct),
        rejected_share=whole.rejected_share,
        accuracy_when_accepted=whole.accuracy_when_accepted,
        unfamiliar_share=None if reasons is None else _mean(reasons == UNFAMILIAR),
        brier_score=float(brier_score_loss(correct, confidence, pos_label=True)),
        constant_brier_score=float(correct.var()),
        per_group={
            name: _of_subset(correct, rejected, members)
            for name, members in _members(groups).items()
        },
        certified_accuracy=None if outputs.radii is None else _certified(correct, outputs.radii),
        **own,
    )


def label_means(margins: np.ndarray, labels: np.ndarray) -> tuple[float | None, float | None]:
    """Mean average precision and macro F1, over the labels that have images."""
    columns = [pair for pair in zip(labels.T, margins.T, strict=True) if pair[0].any()]
    return (
        _mean([average_precision_score(actual, own) for actual, own in columns]),
        _mean([f1_score(actual, own >= 0) for actual, own in columns]),
    )


def _of_labels(
    names: Sequence[str],
    labelling: Labelling,
    scores: np.ndarray,
    labels: np.ndarray,
    handed_over: np.ndarray,
    groups: np.ndarray | None,
) -> dict[str, Any]:
    margins, per_class = labelling.margins(scores), {}
    for name, actual, own, handed in zip(names, labels.T, margins.T, handed_over.T, strict=True):
        precision = float(average_precision_score(actual, own)) if actual.any() else None
        figures = _against_the_rest(actual, own >= 0, own, handed, groups)
        per_class[name] = replace(figures, average_precision=precision)
    rates = [(one.sensitivity, one.specificity) for one in per_class.values()]
    correct, means = ((margins >= 0) == labels).all(axis=1), label_means(margins, labels)
    return {
        "balanced_accuracy": _mean([one for one in chain(*rates) if one is not None]),
        "top5_accuracy": _mean(correct),
        "mean_gap": _mean(abs(margins).min(axis=1)[correct]),
        "per_class": per_class,
        "confusion": (),
        "mean_average_precision": means[0],
        "macro_f1": means[1],
    }


def _of_classes(
    postprocessor: Postprocessor,
    scores: np.ndarray,
    labels: np.ndarray,
    rejected: np.ndarray | None,
    groups: np.ndarray | None,
    kinds: np.ndarray | None,
) -> dict[str, Any]:
    classes, predicted, leads = postprocessor.classes, scores.argmax(axis=1), _leads(scores)
    rows, every = np.arange(len(labels)), range(len(classes))
    ranks = (np.argsort(-scores, axis=1, kind="stable") == labels[:, None]).argmax(axis=1)
    per_class = {
        name: _against_the_rest(
            labels == index, predicted == index, leads[:, index], rejected, groups
        )
        for index, name in enumerate(classes)
    }
    likely = plausible(postprocessor.calibration, scores)
    alarm, kinds = postprocessor.alarm, np.array(classes)[labels] if kinds is None else kinds
    sensitivities = [one.sensitivity for one in per_class.values() if one.images]
    return {
        "balanced_accuracy": _mean(sensitivities) or 0.0,
        "top5_accuracy": float((ranks < 5).mean()),
        "mean_gap": _mean(leads[rows, labels][predicted == labels]),
        "per_class": per_class,
        "confusion": tuple(map(tuple, confusion_matrix(labels, predicted, labels=every).tolist())),
        "plausible_coverage": None if likely is None else count(likely[rows, labels], groups),
        "mean_plausible": None if likely is None else _mean(likely.sum(axis=1)),
        "detection": measure_detection(alarm, scores, labels, groups, kinds) if alarm else None,
    }


def confidence_bins(confidence: np.ndarray) -> np.ndarray:
    return np.asarray(np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1))


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """Expected calibration error: |confidence − accuracy|, averaged over equal-width bins."""
    bins = confidence_bins(confidence)
    return float(np.abs(np.bincount(bins, weights=confidence - correct)).sum() / len(correct))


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
    shares = _mean(rejected[rows]), _mean(right[~rejected[rows]])
    return GroupMetrics(len(rows), float(right.mean()), *shares)


def _leads(scores: np.ndarray) -> np.ndarray:
    """Each class's score minus its best rival's. Scores alone don't compare across images."""
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T
    return np.asarray(scores - np.where(scores == first[:, None], second[:, None], first[:, None]))


def _against_the_rest(
    actual: np.ndarray,
    predicted: np.ndarray,
    lead: np.ndarray,
    rejected: np.ndarray | None,
    groups: np.ndarray | None,
) -> ClassMetrics:
    right, own_groups = predicted[actual], None if groups is None else groups[actual]
    handed_over = np.zeros_like(right) if rejected is None else rejected[actual]
    return ClassMetrics(
        images=int(actual.sum()),
        sensitivity=_mean(right),
        specificity=_mean(~predicted[~actual]),
        precision=_mean(actual[predicted]),
        f1=float(f1_score(actual, predicted)) if (actual | predicted).any() else None,
        auroc=float(roc_auc_score(actual, lead)) if 0 < actual.mean() < 1 else None,
        rejected_share=None if rejected is None else _mean(handed_over),
        missed_share=_mean(~right & ~handed_over),
        found=count(right & ~handed_over, own_groups),
        missed=count(~right & ~handed_over, own_groups),
        handed_over=count(handed_over, own_groups),
    )


def _mean(values: Any) -> float | None:
    return float(np.mean(values)) if len(values) else None
