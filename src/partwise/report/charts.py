"""Charts of how far a model's answers can be trusted."""

from collections.abc import Mapping

import numpy as np

from partwise.trust.calibration import CALIBRATION_BINS, confidence_bins
from partwise.trust.rejection import best_and_gap
from partwise.views import Chart

HISTOGRAM_BINS = 25
CURVE_POINTS = 100
LEAST_COVERAGE = 0.1  # Below this, one mistake would rule the curve.
FEWEST_PER_BIN = 5


def trust_charts(scores: np.ndarray, labels: np.ndarray, confidence: np.ndarray) -> list[Chart]:
    right, (_, gaps) = scores.argmax(axis=1) == labels, best_and_gap(scores)
    gap_chart = histograms(
        "The gap of right and wrong answers",
        "The gap is the winner's score minus the runner-up's. The further apart the two "
        "histograms lie, the better a small gap warns of a mistake.",
        "gap",
        {"right answers": gaps[right], "wrong answers": gaps[~right]},
    )
    return [risk_coverage(gaps, right), reliability(confidence, right), gap_chart]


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
        "The error among accepted images, when those with the smallest gap are rejected first. "
        "The faster it falls towards the left, the more abstaining buys.",
        "images accepted, in %",
        "error, in %",
        100 * coverage,
        {"among accepted images": 100 * mistakes[accepted - 1] / accepted},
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
    return Chart(
        "Reliability",
        "How often answers of a given confidence are right. Below the dashed line the model is too "
        f"sure of itself. From left to right, the dots stand for {sizes} images.",
        "confidence, in %",
        "right, in %",
        claimed,
        {"measured": found, "if calibrated": claimed},
        dots=True,
    )
