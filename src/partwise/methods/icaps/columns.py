"""Which concept follows each extra column of the user's table, and whether c or r holds it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.stats import rankdata
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import OneHotEncoder
from torch import Tensor

from partwise.core.examples import Examples
from partwise.core.results import Result
from partwise.methods.icaps.nn.network import Codes
from partwise.methods.icaps.probes import within_classes

Columns = Mapping[str, Sequence[str]]  # each indexed by the examples' rows

FEWEST_IMAGES = 30
MOST_CATEGORIES = 20
NEIGHBOURS, VOTING_NEIGHBOURS = 25, 5


@dataclass(frozen=True)
class ColumnFit(Result):
    """docs/icaps.md defines each figure."""

    name: str
    correlations: tuple[float, ...]  # These two have one for each concept.
    correlations_within_classes: tuple[float, ...]
    from_concepts: float
    from_residual: float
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
        explained = _explained(concepts, targets), _explained(residuals, targets)
        fits.append(ColumnFit(title, overall, within, *explained, accuracy))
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


def _explained(code: np.ndarray, targets: np.ndarray) -> float:
    """The share of the targets' variance that a code predicts."""
    errors = _predicted(code, targets, NEIGHBOURS) - targets
    return max(0.0, 1 - float(np.square(errors).mean(0).sum() / targets.var(0).sum()))


def _predicted(code: np.ndarray, targets: np.ndarray, neighbours: int) -> np.ndarray:
    """The mean of the nearest neighbours' targets, out of fold."""
    nearest = KNeighborsRegressor(min(neighbours, len(code) // 6))
    return np.asarray(cross_val_predict(nearest, code, targets, cv=KFold(3)))
