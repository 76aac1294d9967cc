"""What c and r hold of the label (Sec. 4.1) and of the extra columns in the user's table.

It also measures whether concepts differ from each other (Sec. 4.2 and 4.3).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.stats import rankdata
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import OneHotEncoder
from torch import Tensor

from partwise.core.estimators import fit_standardised
from partwise.core.examples import Examples
from partwise.core.results import Result
from partwise.methods.icaps.nn.network import Codes, ConceptNetwork
from partwise.methods.icaps.statistics import encode_all

IMAGES = 10_000
BINS = 20
FEWEST_PER_BIN = 10
LIVE_VARIANCE = 0.01  # The usual bar for an active unit of a VAE, on the variance of its mean.

Columns = Mapping[str, Sequence[str]]  # each indexed by the examples' rows

FEWEST_IMAGES = 30
MOST_CATEGORIES = 20
NEIGHBOURS, VOTING_NEIGHBOURS = 25, 5


@dataclass(frozen=True)
class Probes(Result):
    """The accuracy of classifiers that are given only a code. `chance` is the commonest class's.

    Here and below, a figure of r is None for a model that has none.
    """

    label_from_concepts: float
    label_from_residual_linear: float | None
    label_from_residual_mlp: float | None
    chance: float


def probe_network(
    network: ConceptNetwork, training: Examples, unseen: Examples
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

    def from_residual(estimator: BaseEstimator) -> float | None:
        has_residual = known.residuals.numel()
        return accuracy(estimator, known.residuals, unseen.residuals) if has_residual else None

    mlp = MLPClassifier((128, 128), learning_rate_init=0.003, max_iter=40, random_state=0)
    return Probes(
        label_from_concepts=accuracy(LogisticRegression(C=100), known.concepts, unseen.concepts),
        label_from_residual_linear=from_residual(LogisticRegression()),
        label_from_residual_mlp=from_residual(mlp),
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
    return values - class_means(values, labels)[labels]


def class_means(values: Tensor, labels: Tensor, classes: int = -1) -> Tensor:
    """Of values (N × D): C × D, with 0 for a class that has none."""
    members = F.one_hot(labels, classes).to(values.dtype)
    return members.T @ values / members.sum(0).clamp_min(1)[:, None]


def correlation(first: Tensor, second: Tensor) -> float:
    """Pearson's, with all columns of N × values taken together. It is 0 if a side is constant."""
    a, b = ((side - side.mean(0)).flatten() for side in (first, second))
    return float(F.cosine_similarity(a, b, dim=0))


@dataclass(frozen=True)
class ColumnFit(Result):
    """How well the codes follow one extra column of the user's table.

    Attributes:
        correlations: Spearman's, as an absolute value. For a column of categories, the correlation
            ratio of the concept's ranks.
        correlations_within_classes: The same, once each class's mean rank is taken away.
        from_concepts: The share of the column's variance that neighbours in c predict, out of fold.
        from_residual: Likewise, in r.
        accuracy_from_concepts: The accuracy of the neighbours' vote.
    """

    name: str
    correlations: tuple[float, ...]  # These two have one for each concept.
    correlations_within_classes: tuple[float, ...]
    from_concepts: float
    from_residual: float | None
    accuracy_from_concepts: float | None  # None unless the column holds categories


def fit_columns(codes: Codes, examples: Examples, columns: Columns) -> list[ColumnFit]:
    """The examples must be shuffled. Columns of free text are left out."""
    fits = []
    for title, filled, targets in _readable(examples, columns):
        concepts, residuals = (code.numpy()[filled] for code in codes)
        ranks = _ranks(concepts), _ranks(targets)
        labels, accuracy = examples.labels[filled], None
        if targets.shape[1] > 1:
            votes = _predicted(concepts, targets, VOTING_NEIGHBOURS)
            accuracy = float((votes.argmax(1) == targets.argmax(1)).mean())
        overall, within = (_correlations(*ranks, by) for by in (torch.zeros_like(labels), labels))
        from_residual = explained(residuals, targets) if residuals.size else None
        from_concepts = explained(concepts, targets)
        fits.append(ColumnFit(title, overall, within, from_concepts, from_residual, accuracy))
    return fits


def _readable(examples: Examples, columns: Columns) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each column's title, the examples that have a value in it, and those values."""
    for title, column in columns.items():
        cells = np.array([column[row].strip() for row in examples.rows])
        filled = cells != ""
        if (targets := _as_numbers(cells[filled])) is not None:
            yield title, filled, targets


def _as_numbers(cells: np.ndarray) -> np.ndarray | None:
    """A column as N × values, or None if it is constant, nearly empty or free text."""
    distinct = len(np.unique(cells))
    if len(cells) < FEWEST_IMAGES or distinct < 2:
        return None
    if distinct <= MOST_CATEGORIES:
        return np.asarray(OneHotEncoder(sparse_output=False).fit_transform(cells[:, None]))
    try:
        numbers = np.char.replace(cells, ",", ".").astype(float)
    except ValueError:
        return None
    return numbers[:, None] if np.isfinite(numbers).all() and numbers.std() > 0 else None


def _ranks(values: np.ndarray) -> Tensor:
    return torch.from_numpy(rankdata(values, axis=0).astype(float))


def _correlations(concepts: Tensor, targets: Tensor, groups: Tensor) -> tuple[float, ...]:
    """Each concept's multiple correlation with the targets, less each group's mean."""
    concepts, targets = (within_classes(ranks, groups) for ranks in (concepts, targets))
    axes, spreads, _ = torch.linalg.svd(targets, full_matrices=False)
    spanned = axes[:, spreads > 1e-3]  # They are ranks, so a real spread is far larger.
    return tuple((spanned.T @ F.normalize(concepts, dim=0, eps=1e-3)).norm(dim=0).tolist())


def explained(code: np.ndarray, targets: np.ndarray) -> float:
    """The share of the targets' variance that a code predicts."""
    errors = _predicted(code, targets, NEIGHBOURS) - targets
    return max(0.0, 1 - float(np.square(errors).mean(0).sum() / targets.var(0).sum()))


def _predicted(code: np.ndarray, targets: np.ndarray, neighbours: int) -> np.ndarray:
    """The mean of the nearest neighbours' targets, out of fold."""
    nearest = KNeighborsRegressor(min(neighbours, len(code) // 6))
    return np.asarray(cross_val_predict(nearest, code, targets, cv=KFold(3)))
