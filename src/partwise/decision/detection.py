"""Defects found, defects missed and false alarms, for a model with an alarm."""

import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve

from partwise.core.figures import Chart
from partwise.core.results import Count, DetectionMetrics
from partwise.core.wording import percent
from partwise.decision.anomaly import Alarm
from partwise.decision.counting import count

CURVE_POINTS = 201


def measure_detection(
    alarm: Alarm,
    scores: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray | None,
    kinds: np.ndarray,
) -> DetectionMetrics:
    raised = alarm.raised_by(scores.shape[1])
    is_defect, flagged = raised[labels], raised[scores.argmax(axis=1)]

    def among(rows: np.ndarray, events: np.ndarray = flagged) -> Count | None:
        return count(events[rows], None if groups is None else groups[rows])

    has_both = 0 < is_defect.mean() < 1
    return DetectionMetrics(
        defects=int(is_defect.sum()),
        normal=int((~is_defect).sum()),
        found=among(is_defect),
        missed=among(is_defect, ~flagged),
        false_alarms=among(~is_defect),
        auroc=float(roc_auc_score(is_defect, alarm.suspicion(scores))) if has_both else None,
        per_kind={
            kind: (int((flagged & (kinds == kind)).sum()), int((kinds == kind).sum()))
            for kind in np.unique(kinds[is_defect]).tolist()
        },
    )


def trade_off(alarm: Alarm, scores: np.ndarray, labels: np.ndarray) -> list[Chart]:
    """No chart unless the images are of both kinds."""
    is_defect, suspicion = alarm.raised_by(scores.shape[1])[labels], alarm.suspicion(scores)
    if not 0 < is_defect.mean() < 1:
        return []
    false_alarms, found, _ = roc_curve(is_defect, suspicion, drop_intermediate=False)
    rates = np.linspace(0, 1, CURVE_POINTS)
    reached = found[np.searchsorted(false_alarms, rates + 1e-9) - 1]
    now = [percent(float((suspicion[rows] > 0).mean())) for rows in (is_defect, ~is_defect)]
    caption = (
        "A lower threshold finds more defects, and raises more false alarms. This model's finds "
        f"{now[0]} at {now[1]}."
    )
    series = {"at each threshold": 100 * reached}
    return [
        Chart(
            "The trade-off",
            caption,
            "false alarms, in %",
            "defects found, in %",
            100 * rates,
            series,
        )
    ]
