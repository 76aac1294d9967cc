"""Fitting probabilities to scores: temperature scaling, Platt scaling and conformal sets."""

import math

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_softmax, logit

from partwise.core.intervals import CONFIDENCE, conformal_limit

TEMPERATURE_BOUNDS = (1e-5, 10.0)
SLOPE_BOUNDS = (0.05, 100.0)  # in log odds for each standard deviation of the scores
LEAST_SPREAD = 1e-3


def fit_temperature(scores: np.ndarray, labels: np.ndarray) -> float:
    """The temperature of the softmax over N × C scores under which the labels are likeliest."""
    scores = scores.astype(np.float64)
    rows = np.arange(len(labels))
    rivals = np.where(np.arange(scores.shape[1]) == labels[:, None], -np.inf, scores).argmax(axis=1)
    # As in Platt scaling, grant one more mistake than was seen: without any, the best temperature
    # would be 0, and every confidence 1.
    doubt = 1 / (len(labels) + 2)

    def log_loss(log_temperature: float) -> float:
        logs = log_softmax(scores / math.exp(log_temperature), axis=1)
        return -float(((1 - doubt) * logs[rows, labels] + doubt * logs[rows, rivals]).mean())

    bounds = tuple(map(math.log, TEMPERATURE_BOUNDS))
    return math.exp(minimize_scalar(log_loss, bounds=bounds, method="bounded").x)


def fit_conformal_set(chances: np.ndarray, labels: np.ndarray, groups: np.ndarray | None) -> float:
    """The probability that the right class reaches on 95% of new images.

    With too few images, or those of one class, it is 0, so that no class is ruled out.
    """
    if np.ptp(labels) == 0:
        return 0.0
    of_label = chances[np.arange(len(labels)), labels]
    return -(conformal_limit(-of_label, 1 - CONFIDENCE, groups) or 0)


def fit_platt(scores: np.ndarray, is_positive: np.ndarray) -> tuple[float, float]:
    """A logistic curve: the score at which it is ½, and its temperature."""
    # Platt's targets grant each side one more mistake, so that a clean split has a finite slope.
    targets = np.where(is_positive, 1 - 1 / (is_positive.sum() + 2), 1 / ((~is_positive).sum() + 2))
    scores = scores.astype(float)
    middle, spread = scores.mean(), max(scores.std(), LEAST_SPREAD)
    design = np.column_stack([(scores - middle) / spread, np.ones(len(scores))])

    def log_loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = design @ line
        loss = np.logaddexp(0, log_odds) - targets * log_odds
        return loss.sum(), design.T @ (expit(log_odds) - targets)

    slope, offset = minimize(log_loss, (1, 0), jac=True, bounds=[SLOPE_BOUNDS, (None, None)]).x
    return float(middle - spread * offset / slope), float(spread / slope)


def fit_label(scores: np.ndarray, has_label: np.ndarray) -> tuple[float, float, float]:
    """For one of several labels: the threshold with the best F1, the temperature, and the log
    odds at that threshold.

    F1 peaks where the probability is half of that peak. This takes the peak that the fitted
    probabilities expect, because the observed one turns on a few images.
    """
    middle, temperature = fit_platt(scores, has_label)
    found = np.sort(expit((scores.astype(float) - middle) / temperature))[::-1].cumsum()
    offset = float(logit((found / (np.arange(1, len(found) + 1) + found[-1])).max()))
    return middle + offset * temperature, temperature, offset
