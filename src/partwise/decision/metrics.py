"""Accuracy and the figures for each class, group and kind of defect, from plain arrays."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import (
    average_precision_score,
    brier_score_loss,
    confusion_matrix,
    roc_auc_score,
)

from partwise.core.intervals import share_interval
from partwise.core.results import ClassMetrics, Count, DetectionMetrics, GroupMetrics, Metrics
from partwise.data.names import natural_key
from partwise.decision.abstention import UNFAMILIAR

CALIBRATION_BINS = 10
RADII = (0.5, 1.0, 1.5, 2.0)


def measure(
    classes: tuple[str, ...],
    truth: np.ndarray,
    answers: np.ndarray,
    *,
    is_exact: np.ndarray,
    leads: np.ndarray,
    confidences: np.ndarray,
    reject_reasons: np.ndarray,
    handed_over: np.ndarray,
    radii: np.ndarray | None,
    groups: np.ndarray | None,
) -> Metrics:
    """The figures that every kind of decision has. The arguments are `Decision`'s.

    An answer that is as right as the truth comes as the truth.
    """
    is_right, rejected = (answers == truth).all(axis=1), reject_reasons != ""
    whole = _of_images(is_right, rejected)
    columns = zip(classes, truth.T, answers.T, leads.T, handed_over.T, strict=True)
    per_class = {name: _of_class(*column, groups=groups) for name, *column in columns}
    return Metrics(
        images=len(truth),
        accuracy=whole.accuracy,
        accuracy_interval=share_interval(is_right, groups),
        balanced_accuracy=_mean_of_known([found.sensitivity for found in per_class.values()]),
        top5_accuracy=None,
        mean_gap=_mean(abs(leads).min(axis=1)[is_right]),
        classes=classes,
        per_class=per_class,
        confusion=(),
        calibration_error=calibration_error(confidences, is_exact),
        rejected_share=whole.rejected_share,
        accuracy_when_accepted=whole.accuracy_when_accepted,
        unfamiliar_share=_mean(reject_reasons == UNFAMILIAR),
        brier_score=float(brier_score_loss(is_exact, confidences, pos_label=True)),
        constant_brier_score=float(is_exact.var()),
        per_group={
            name: _of_images(is_right[rows], rejected[rows])
            for name, rows in _members(groups).items()
        },
        certified_accuracy=None if radii is None else _certified(is_right, radii),
    )


def with_class_figures(
    metrics: Metrics,
    scores: np.ndarray,
    labels: np.ndarray,
    plausible: np.ndarray | None,
    groups: np.ndarray | None,
) -> Metrics:
    """With the figures that need one class to an image."""
    ranks = (np.argsort(-scores, axis=1, kind="stable") == labels[:, None]).argmax(axis=1)
    metrics = with_confusion(metrics, labels, scores.argmax(axis=1))
    metrics = replace(metrics, top5_accuracy=_mean(ranks < 5))
    if plausible is None:
        return metrics
    covered = count(plausible[np.arange(len(labels)), labels], groups)
    return replace(metrics, plausible_coverage=covered, mean_plausible=_mean(plausible.sum(axis=1)))


def with_confusion(metrics: Metrics, labels: np.ndarray, given: np.ndarray) -> Metrics:
    confusion = confusion_matrix(labels, given, labels=range(len(metrics.classes)))
    return replace(metrics, confusion=tuple(map(tuple, confusion.tolist())))


def with_label_figures(metrics: Metrics, leads: np.ndarray, labels: np.ndarray) -> Metrics:
    """With the figures of several labels. Their means are over the labels that have images."""
    per_class = {
        name: replace(found, average_precision=_average_precision(actual, lead))
        for (name, found), actual, lead in zip(
            metrics.per_class.items(), labels.T, leads.T, strict=True
        )
    }
    rates = [
        rate for found in per_class.values() for rate in (found.sensitivity, found.specificity)
    ]
    return replace(
        metrics,
        per_class=per_class,
        balanced_accuracy=_mean_of_known(rates),
        mean_average_precision=mean_average_precision(leads, labels),
        macro_f1=_mean([found.f1 for found in per_class.values() if found.images]),
    )


def mean_average_precision(scores: np.ndarray, labels: np.ndarray) -> float | None:
    each = map(_average_precision, labels.T, scores.T)
    return _mean([precision for precision in each if precision is not None])


def measure_detection(
    *,
    is_defect: np.ndarray,
    is_flagged: np.ndarray,
    is_rejected: np.ndarray,
    has_own_name: np.ndarray,
    unusualness: np.ndarray,
    groups: np.ndarray | None,
    kinds: np.ndarray,
) -> DetectionMetrics:
    """`has_own_name` is only for the defects that were found, and that the model could name."""

    def among(rows: np.ndarray, events: np.ndarray) -> Count | None:
        return count(events[rows], None if groups is None else groups[rows])

    return DetectionMetrics(
        defects=int(is_defect.sum()),
        normal=int((~is_defect).sum()),
        found=among(is_defect, is_flagged),
        missed=among(is_defect, ~is_flagged),
        false_alarms=among(~is_defect, is_flagged),
        auroc=_auroc(is_defect, unusualness),
        per_kind={
            kind: (int(is_flagged[kinds == kind].sum()), int((kinds == kind).sum()))
            for kind in np.unique(kinds[is_defect]).tolist()
        },
        missed_handed_over=int((is_defect & ~is_flagged & is_rejected).sum()),
        named=(int(has_own_name.sum()), len(has_own_name)) if len(has_own_name) else None,
    )


def count(events: np.ndarray, groups: np.ndarray | None = None) -> Count | None:
    """How often something happened, with its interval."""
    if not len(events):
        return None
    return Count(int(events.sum()), float(events.mean()), share_interval(events, groups))


def confidence_bins(confidence: np.ndarray) -> np.ndarray:
    return np.asarray(np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1))


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """Expected calibration error: |confidence − accuracy|, averaged over equal-width bins."""
    bins = confidence_bins(confidence)
    return float(np.abs(np.bincount(bins, weights=confidence - is_right)).sum() / len(is_right))


def _certified(is_right: np.ndarray, radii: np.ndarray) -> dict[str, float]:
    return {f"{radius:g}": float((is_right & (radii >= radius)).mean()) for radius in RADII}


def _members(groups: np.ndarray | None) -> dict[str, np.ndarray]:
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(() if groups is None else groups.tolist()):
        rows.setdefault(name, []).append(row)
    return {name: np.array(rows[name]) for name in sorted(rows, key=natural_key) if name}


def _of_images(is_right: np.ndarray, rejected: np.ndarray) -> GroupMetrics:
    shares = float(is_right.mean()), float(rejected.mean())
    return GroupMetrics(len(is_right), *shares, _mean(is_right[~rejected]))


def _of_class(
    actual: np.ndarray,
    given: np.ndarray,
    lead: np.ndarray,
    handed_over: np.ndarray,
    *,
    groups: np.ndarray | None,
) -> ClassMetrics:
    """One class against all others. AUROC ranks by the lead, since scores differ by image."""
    hits, handed_over = given[actual], handed_over[actual]
    groups = None if groups is None else groups[actual]
    return ClassMetrics(
        images=int(actual.sum()),
        sensitivity=_mean(hits),
        specificity=_mean(~given[~actual]),
        precision=_mean(actual[given]),
        f1=_mean(np.r_[hits, actual[given]]),  # 2 · TP / (2 · TP + FN + FP)
        auroc=_auroc(actual, lead),
        rejected_share=_mean(handed_over),
        missed_share=_mean(~hits & ~handed_over),
        found=count(hits & ~handed_over, groups),
        missed=count(~hits & ~handed_over, groups),
        handed_over=count(handed_over, groups),
    )


def _auroc(actual: np.ndarray, scores: np.ndarray) -> float | None:
    return float(roc_auc_score(actual, scores)) if 0 < actual.mean() < 1 else None


def _average_precision(actual: np.ndarray, scores: np.ndarray) -> float | None:
    return float(average_precision_score(actual, scores)) if actual.any() else None


def _mean_of_known(values: Sequence[float | None]) -> float:
    return _mean([value for value in values if value is not None]) or 0.0


def _mean(values: Any) -> float | None:
    return float(np.mean(values)) if len(values) else None
