"""Charts of how far a model's answers can be trusted."""

from collections.abc import Mapping

import numpy as np
from sklearn.metrics import roc_curve

from partwise.core.figures import Chart
from partwise.core.wording import percent
from partwise.decision.anomaly import Anomaly
from partwise.decision.base import Decision
from partwise.decision.metrics import CALIBRATION_BINS, confidence_bins

HISTOGRAM_BINS = 25
CURVE_POINTS, ROC_POINTS = 100, 201
LEAST_COVERAGE = 0.1  # Below this, one mistake would dominate the curve.
FEWEST_PER_BIN = 5


def trust_charts(decision: Decision, scores: np.ndarray, labels: np.ndarray) -> list[Chart]:
    right, gaps = decision.is_right(scores, labels), decision.margins(scores).gaps
    confidence = decision.confidences(scores)
    gap_chart = histograms(
        "The gap of right and wrong answers",
        "The gap is the winner's score minus the runner-up's. The further apart the two "
        "histograms lie, the better a small gap warns of a mistake.",
        "gap",
        {"right answers": gaps[right], "wrong answers": gaps[~right]},
    )
    return [risk_coverage(gaps, right), reliability(confidence, right), gap_chart]


def trade_off(decision: Decision, scores: np.ndarray, labels: np.ndarray) -> list[Chart]:
    """The ROC curve of an anomaly model, if there are both normal and defective images."""
    if not isinstance(decision, Anomaly):
        return []
    is_defect, unusualness = decision.raises_alarm[labels], decision.unusualness(scores)
    if not 0 < is_defect.mean() < 1:
        return []
    false_alarms, found, _ = roc_curve(is_defect, unusualness, drop_intermediate=False)
    rates = np.linspace(0, 1, ROC_POINTS)
    reached = found[np.searchsorted(false_alarms, rates + 1e-9) - 1]
    now = [percent(float((unusualness[rows] > 0).mean())) for rows in (is_defect, ~is_defect)]
    caption = (
        "A lower threshold finds more defects, and raises more false alarms. This model's finds "
        f"{now[0]} at {now[1]}."
    )
    series = {"at each threshold": 100 * reached}
    axes = ("false alarms, in %", "defects found, in %")
    return [Chart("The trade-off", caption, *axes, 100 * rates, series)]


def histograms(title: str, caption: str, axis: str, groups: Mapping[str, np.ndarray]) -> Chart:
    highest = max(float(values.max(initial=1e-6)) for values in groups.values())
    edges = np.linspace(0, highest, HISTOGRAM_BINS + 1)
    series = {
        f"{name} ({len(values):,})": np.histogram(values, edges)[0] / len(values)
        for name, values in groups.items()
        if len(values)
    }
    middles = (edges[:-1] + edges[1:]) / 2
    return Chart(title, caption, axis, "share of those answers", middles, series, steps=True)


def risk_coverage(gaps: np.ndarray, right: np.ndarray) -> Chart:
    mistakes = np.cumsum(~right[np.argsort(-gaps, kind="stable")])
    coverage = np.linspace(LEAST_COVERAGE, 1, CURVE_POINTS)
    accepted = np.ceil(coverage * len(right) - 1e-9).astype(int)
    return Chart(
        "Risk and coverage",
        "The error on the images that the model decides alone, if the closest calls are handed to "
        "a person first. The faster it falls towards the left, the more that buys.",
        "images decided alone, in %",
        "error, in %",
        100 * coverage,
        {"on those images": 100 * mistakes[accepted - 1] / accepted},
    )


def reliability(confidence: np.ndarray, right: np.ndarray) -> Chart:
    bins = confidence_bins(confidence)
    counts = np.bincount(bins, minlength=CALIBRATION_BINS)
    used = np.flatnonzero(counts >= min(FEWEST_PER_BIN, counts.max()))
    claimed, found = (
        100 * np.bincount(bins, values, CALIBRATION_BINS)[used] / counts[used]
        for values in (confidence, right)
    )
    sizes = ", ".join(f"{count:,}" for count in counts[used])
    dots = "The dot stands" if len(used) == 1 else "From left to right, the dots stand"
    return Chart(
        "Reliability",
        "How often answers of a given confidence are right. Below the dashed line the model is too "
        f"sure of itself. {dots} for {sizes} images.",
        "confidence, in %",
        "right, in %",
        claimed,
        {"measured": found, "if calibrated": claimed},
        dots=True,
    )
