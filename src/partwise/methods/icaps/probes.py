"""What c and r hold of the label (Sec. 4.1), and whether concepts differ (Sec. 4.2 and 4.3)."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score
from sklearn.neural_network import MLPClassifier
from torch import Tensor

from partwise.core.estimators import fit_standardised
from partwise.core.examples import Examples
from partwise.core.results import Result
from partwise.methods.icaps.nn.network import Codes, ICaps
from partwise.methods.icaps.statistics import encode_all

IMAGES = 10_000
BINS = 20
FEWEST_PER_BIN = 10
LIVE_VARIANCE = 0.01  # The usual bar for an active unit of a VAE, on the variance of its mean.


@dataclass(frozen=True)
class Probes(Result):
    """The accuracy of classifiers that are given only a code. `chance` is the commonest class's."""

    label_from_concepts: float
    label_from_residual_linear: float
    label_from_residual_mlp: float
    chance: float


def probe_network(
    network: ICaps, training: Examples, unseen: Examples
) -> tuple[Examples, Codes, Probes]:
    """A shuffled sample of `unseen`, its codes, and the probes' accuracy on them."""
    known, checked = training.sample(IMAGES), unseen.sample(IMAGES)
    codes = encode_all(network, checked)
    return checked, codes, probe(encode_all(network, known), known.labels, codes, checked.labels)


def probe(known: Codes, known_labels: Tensor, unseen: Codes, unseen_labels: Tensor) -> Probes:
    """Fit on the `known` codes, and score on the `unseen`."""

    def accuracy(estimator: BaseEstimator, fit: Tensor, check: Tensor) -> float:
        fitted = fit_standardised(estimator, fit.numpy(), known_labels.numpy())
        return float(fitted.score(check.numpy(), unseen_labels.numpy()))

    linear = LogisticRegression()
    mlp = MLPClassifier((128, 128), learning_rate_init=0.003, max_iter=40, random_state=0)
    return Probes(
        label_from_concepts=accuracy(LogisticRegression(C=100), known.concepts, unseen.concepts),
        label_from_residual_linear=accuracy(linear, known.residuals, unseen.residuals),
        label_from_residual_mlp=accuracy(mlp, known.residuals, unseen.residuals),
        chance=float((unseen_labels == known_labels.mode().values).float().mean()),
    )


def information(values: Tensor, labels: Tensor) -> list[float]:
    """Each column's mutual information with the label, in nats, over equal-count bins (Fig. 3)."""
    bins = max(2, min(BINS, len(values) // FEWEST_PER_BIN))
    nats = []
    for column in values.T.numpy():
        edges = np.quantile(column, np.linspace(0, 1, bins + 1)[1:-1])
        nats.append(float(mutual_info_score(labels, np.digitize(column, edges))))
    return nats


def live_dimensions(residuals: Tensor) -> int:
    """The directions in which μ varies. Elements that only copy each other count once."""
    covariance = np.atleast_2d(np.cov(residuals.numpy(), rowvar=False, bias=True))
    return int((np.linalg.eigvalsh(covariance) > LIVE_VARIANCE).sum())


@dataclass(frozen=True)
class Distinctness:
    correlations: Tensor  # L × L: the absolute value of Pearson's, and 0 on the diagonal
    within: Tensor  # L: the share of each concept's variance that lies within the classes
    within_overall: float

    @property
    def mean_correlation(self) -> float:
        count = len(self.correlations)
        return float(self.correlations.sum() / max(1, count * (count - 1)))


def distinctness(concepts: Tensor, labels: Tensor) -> Distinctness:
    centred = concepts - concepts.mean(0)
    directions = F.normalize(centred, dim=0)
    within = within_classes(concepts, labels).square().sum(0)
    total = centred.square().sum(0).clamp_min(torch.finfo(centred.dtype).tiny)
    correlations = (directions.T @ directions).abs().fill_diagonal_(0)
    return Distinctness(correlations, within / total, float(within.sum() / total.sum()))


def within_classes(values: Tensor, labels: Tensor) -> Tensor:
    """Values (N × D) less their class's mean."""
    members = F.one_hot(labels).to(values.dtype)
    return values - members @ (members.T @ values / members.sum(0).clamp_min(1)[:, None])


def correlation(first: Tensor, second: Tensor) -> float:
    """Pearson's, with all columns of N × values taken together. It is 0 if a side is constant."""
    a, b = ((side - side.mean(0)).flatten() for side in (first, second))
    return float(F.cosine_similarity(a, b, dim=0))
