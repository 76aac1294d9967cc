"""A linear probe by ridge regression, whose cross-validated scores need no second fit."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0)  # as shares of an input's mean squared length
COMPARED_IMAGES = 1000


class Probe(NamedTuple):
    weights: Tensor  # M × C
    left_out: Tensor  # N × C: each image's scores from a fit to all the other clusters
    error: float


def best_probe(
    inputs: Tensor,
    targets: Tensor,
    clusters: Tensor,
    sizes: Sequence[int],
    mixes: Sequence[Sequence[float]],
) -> Probe:
    """From inputs (N × M) to targets (N × C).

    The inputs come in blocks of these `sizes`. Each of the `mixes` gives every block a weight, and
    the one with the least error is used. `clusters` join copies, and photographs of one object.
    """
    spreads = inputs.std(0).split(list(sizes))

    def scales(mix: Sequence[float]) -> Tensor:
        shares = zip(spreads, (weight / sum(mix) for weight in mix), strict=True)
        return torch.cat([math.sqrt(s / len(x)) / (x + 0.01 * x.mean() + 1e-9) for x, s in shares])

    some = torch.randperm(len(inputs))[:COMPARED_IMAGES]
    best = min(
        map(scales, mixes),
        key=lambda x: ridge(inputs[some] * x, targets[some], clusters[some]).error,
    )
    probe = ridge(inputs * best, targets, clusters)
    return probe._replace(weights=best[:, None] * probe.weights)


def ridge(inputs: Tensor, targets: Tensor, clusters: Tensor) -> Probe:
    """With the penalty that has the least error on left-out clusters. The scores are centred."""
    inputs, targets, count = inputs - inputs.mean(0), targets - targets.mean(0), len(inputs)
    variances, axes = torch.linalg.eigh(inputs @ inputs.T)
    members = clusters.argsort().split(clusters.unique(return_counts=True)[1].tolist())
    # Without a cluster that holds most images, too few would be left to fit.
    together = [rows for rows in members if 1 < len(rows) <= count / 2]

    def fitted(penalty: float) -> Probe:
        # The hat matrix is I - axes·slack·axesᵀ + 1/N, whose last term is the intercept's.
        slack = penalty / (variances.clamp_min(0) + penalty)
        errors = axes * slack @ (axes.T @ targets)
        unseen_errors = errors / (axes.square() @ slack - 1 / count).clamp_min(1e-6)[:, None]
        for rows in together:
            block = axes[rows] * slack @ axes[rows].T - 1 / count
            unseen_errors[rows] = torch.linalg.solve(block, errors[rows])
        error = float(unseen_errors.square().mean())
        return Probe(inputs.T @ errors / penalty, targets - unseen_errors, error)

    return min(map(fitted, PENALTIES), key=lambda probe: probe.error)
