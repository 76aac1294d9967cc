"""Confidence: the chance that a label is right, by temperature scaling of the scores."""

import math

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

TEMPERATURE_BOUNDS = (1e-5, 10.0)
CALIBRATION_BINS = 10


def confidences(scores: np.ndarray, temperature: float) -> np.ndarray:
    """The confidence in each row's best class, for scores of N × C."""
    return np.asarray(softmax(scores.astype(np.float64) / temperature, axis=1).max(axis=1))


def fit_temperature(scores: np.ndarray, labels: np.ndarray) -> float:
    """The temperature under which labels that the model never trained on are likeliest."""
    scores = scores.astype(np.float64)
    rows = np.arange(len(labels))
    rivals = np.where(np.arange(scores.shape[1]) == labels[:, None], -np.inf, scores).argmax(axis=1)
    # As in Platt scaling, grant one more mistake than was seen: without any, the best temperature
    # would be 0, and every confidence 1.
    doubt = 1 / (len(labels) + 2)

    def surprise(log_temperature: float) -> float:
        logs = log_softmax(scores / math.exp(log_temperature), axis=1)
        return -float(((1 - doubt) * logs[rows, labels] + doubt * logs[rows, rivals]).mean())

    bounds = tuple(map(math.log, TEMPERATURE_BOUNDS))
    return math.exp(minimize_scalar(surprise, bounds=bounds, method="bounded").x)


def confidence_bins(confidence: np.ndarray) -> np.ndarray:
    return np.asarray(np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1))


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """Expected calibration error: |confidence − accuracy|, averaged over equal-width bins."""
    bins = confidence_bins(confidence)
    return float(np.abs(np.bincount(bins, weights=confidence - correct)).sum() / len(correct))
