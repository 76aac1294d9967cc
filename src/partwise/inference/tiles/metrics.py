"""The figures of whole images that were answered a tile at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from partwise.core.results import Metrics
from partwise.decision.base import Decision, Groups
from partwise.decision.metrics import measure, measure_detection, with_confusion, with_label_figures
from partwise.inference.tiles.results import TiledPrediction, is_unsure


@dataclass(frozen=True)
class WholeImage:
    """What the figures need of one image. A set of slides has too many regions to keep."""

    result: TiledPrediction  # without its regions
    regions: int
    leads: np.ndarray  # for each class, by which AUROC ranks the images

    @classmethod
    def of(cls, result: TiledPrediction, decision: Decision) -> Self:
        leads = decision.leads(np.array([[*region.scores.values()] for region in result.regions]))
        # One region makes an image bad, and it takes all to make it good.
        is_bad = np.isin(decision.classes, result.bad_classes)
        pooled = np.where(is_bad, leads.max(0), leads.min(0)) if is_bad.any() else leads.mean(0)
        return cls(replace(result, regions=()), len(result.regions), pooled)


def measure_whole_images(
    decision: Decision,
    images: Sequence[WholeImage],
    labels: np.ndarray,
    groups: Groups,
    kinds: Groups,
) -> Metrics:
    """The arguments are those of `Decision.metrics`."""
    results, leads = [image.result for image in images], np.array([x.leads for x in images])
    truth = decision.as_answers(labels)
    answers = np.array([np.isin(decision.classes, result.labels) for result in results])
    reasons = np.array([result.reject_reason or "" for result in results])
    is_exact = (answers == truth).all(axis=1)
    metrics = measure(
        decision.classes,
        truth,
        np.where(decision.agrees(answers, truth)[:, None], truth, answers),
        is_exact=is_exact,
        leads=leads,
        confidences=np.array([result.confidence for result in results]),
        reject_reasons=reasons,
        handed_over=np.array([[is_unsure(r, [c]) for c in decision.classes] for r in results]),
        radii=None,
        groups=groups,
    )
    metrics = replace(metrics, calibrated=False)  # A confidence is only that of one region.
    if decision.multi_label:
        return with_label_figures(metrics, leads, labels)
    metrics = with_confusion(metrics, labels, answers.argmax(axis=1))
    if not (is_bad := np.isin(decision.classes, results[0].bad_classes)).any():
        return metrics
    is_defect, is_flagged = is_bad[labels], is_bad[answers.argmax(axis=1)]
    has_a_name = (labels < len(decision.train_classes)) & (is_bad.sum() > 1)
    # A p-value allows for the image's size. It is 1 for all images that have no bad region.
    keys = (leads[:, is_bad].max(axis=1), [-(result.p_value or 0) for result in results])
    detection = measure_detection(
        is_defect=is_defect,
        is_flagged=is_flagged,
        is_rejected=reasons != "",
        has_own_name=is_exact[is_defect & is_flagged & has_a_name],
        unusualness=np.unique(np.column_stack(keys[::-1]), axis=0, return_inverse=True)[1].ravel(),
        groups=groups,
        kinds=np.array(decision.classes)[labels] if kinds is None else kinds,
    )
    return replace(metrics, detection=detection)
