"""How much of the label c and r each hold (Sec. 4.1)."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score
from sklearn.neural_network import MLPClassifier
from torch import Tensor

from partwise.core.estimators import fit_standardised
from partwise.methods.icaps.nn.network import Codes

BINS = 20
FEWEST_PER_BIN = 10
LIVE_VARIANCE = 0.01  # The usual bar for an active unit of a VAE, on the variance of its mean.


@dataclass(frozen=True)
class Probes:
    """The accuracy of classifiers that are given only a code. `chance` is the commonest class's."""

    from_concepts: float
    from_residuals_linear: float
    from_residuals_mlp: float
    chance: float


def probe(known: Codes, known_labels: Tensor, unseen: Codes, unseen_labels: Tensor) -> Probes:
    """Fit on the `known` codes, and score on the `unseen`."""

    def accuracy(estimator: BaseEstimator, fit: Tensor, check: Tensor) -> float:
        fitted = fit_standardised(estimator, fit.numpy(), known_labels.numpy())
        return float(fitted.score(check.numpy(), unseen_labels.numpy()))

    mlp = MLPClassifier((128, 128), learning_rate_init=0.003, max_iter=40, random_state=0)
    return Probes(
        from_concepts=accuracy(LogisticRegression(C=100), known.concepts, unseen.concepts),
        from_residuals_linear=accuracy(LogisticRegression(), known.residuals, unseen.residuals),
        from_residuals_mlp=accuracy(mlp, known.residuals, unseen.residuals),
        chance=float((unseen_labels == known_labels.mode().values).float().mean()),
    )


def information(values: Tensor, labels: Tensor) -> list[float]:
    """Each column's mutual information with the label, in nats, over equal-count bins (Fig. 3)."""
    bins = max(2, min(BINS, len(values) // FEWEST_PER_BIN))
    found = []
    for column in values.T.numpy():
        edges = np.quantile(column, np.linspace(0, 1, bins + 1)[1:-1])
        found.append(float(mutual_info_score(labels, np.digitize(column, edges))))
    return found


def live_dimensions(residuals: Tensor) -> int:
    """The directions in which μ varies. Elements that only copy each other count once."""
    covariance = np.atleast_2d(np.cov(residuals.numpy(), rowvar=False, bias=True))
    return int((np.linalg.eigvalsh(covariance) > LIVE_VARIANCE).sum())
