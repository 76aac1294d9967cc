"""The black-box baseline for a frozen backbone: logistic regression on its global embedding."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from partwise.console import track

NAME = "logistic regression on the backbone's global embedding"
INVERSE_PENALTIES = (0.001, 0.01, 0.1, 1.0, 10.0)


def tune_probe(
    embeddings: np.ndarray, labels: np.ndarray, splits: Sequence[tuple[np.ndarray, np.ndarray]]
) -> tuple[float, float | None]:
    """The C that is most accurate over these (fit, check) masks, and that accuracy."""
    if not splits:
        return 1.0, None
    accuracies = {}
    for strength in track(INVERSE_PENALTIES, "Tuning the baseline", len(INVERSE_PENALTIES)):
        hits = [
            fit_probe(embeddings[fit], labels[fit], strength).predict(embeddings[check])
            == labels[check]
            for fit, check in splits
        ]
        accuracies[strength] = float(np.concatenate(hits).mean())
    best = max(accuracies, key=accuracies.__getitem__)
    return best, accuracies[best]


def fit_probe(embeddings: np.ndarray, labels: np.ndarray, strength: float) -> Pipeline:
    probe = make_pipeline(StandardScaler(), LogisticRegression(C=strength, max_iter=500))
    # NumPy's and SciPy's thread pools fight each other here; one thread is several times faster.
    with warnings.catch_warnings(), threadpool_limits(1, "blas"):
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        return probe.fit(embeddings, labels)
