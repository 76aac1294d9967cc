"""Charts of how far a model's answers can be trusted."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.metrics import roc_curve

from partwise.core.figures import Chart, Mark
from partwise.core.results import OperatingPoint
from partwise.core.wording import Nouns, percent
from partwise.decision.anomaly import Anomaly
from partwise.decision.base import Decision
from partwise.decision.metrics import CALIBRATION_BINS, confidence_bins

HISTOGRAM_BINS = 25
CURVE_POINTS = 100
LEAST_COVERAGE = 0.1  # Below this, one mistake would dominate the curve.
FEWEST_PER_BIN = 5


def trust_charts(decision: Decision, scores: np.ndarray, labels: np.ndarray) -> list[Chart]:
    if not decision.is_calibrated:
        return []
    right, gaps = decision.is_right(scores, labels), decision.margins(scores).gaps
    calibration = reliability(decision.confidences(scores), decision.is_exact(scores, labels))
    gap_chart = histograms(
        "The gap of right and wrong answers",
        "Wrong answers should have small gaps, and right answers large ones. The less the two "
        "histograms overlap, the better the model can tell when it is wrong.",
        "gap",
        {"right answers": gaps[right], "wrong answers": gaps[~right]},
    )
    return [risk_coverage(gaps, right), calibration, gap_chart]


def trade_off(
    decision: Decision, scores: np.ndarray, labels: np.ndarray, points: Sequence[OperatingPoint]
) -> list[Chart]:
    """The ROC curve of a model with a threshold, on which that threshold is marked."""
    if not (isinstance(decision, Anomaly) and points):
        return []
    (now,) = (point for point in points if point.current)
    if now.false_alarms is None or now.found is None:
        return []
    nouns = Nouns.of(decision.targets.alarm_class)
    caption = f"A lower threshold finds more {nouns.positive}s, and raises more false alarms."
    if now.made_up:
        rates, reached = np.transpose([(row.expected_false_alarms, row.found) for row in points])
        axes = ("false alarms to expect, in %", "made-up defects found, in %")
        caption, at = f"{caption} These defects are made up.", now.expected_false_alarms
    else:
        is_defect, unusualness = decision.raises_alarm[labels], decision.unusualness(scores)
        rates, reached, _ = roc_curve(is_defect, unusualness)
        axes, at = ("false alarms, in %", f"{nouns.positive}s found, in %"), now.false_alarms
    series = {"at each threshold": 100 * reached}
    mark = Mark(f"current: {percent(now.found)} at {percent(at)}", 100 * at, 100 * now.found)
    title = f"{nouns.title} found against false alarms"
    return [Chart(title, caption, *axes, 100 * rates, series, mark=mark)]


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
        "The error rate on the images that the model decides alone. Towards the left, more of the "
        "closest calls are handed to a person, and the error rate should fall.",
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
