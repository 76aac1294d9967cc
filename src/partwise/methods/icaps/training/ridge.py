"""A linear probe by ridge regression, whose leave-one-out scores cost nothing more."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0)  # as shares of an input's mean squared length
COMPARED_IMAGES = 1000


class Probe(NamedTuple):
    weights: Tensor  # M × C
    left_out: Tensor  # N × C: each image's scores from a fit to all the others
    error: float


def best_probe(
    inputs: Tensor, targets: Tensor, sizes: Sequence[int], mixes: Sequence[Sequence[float]]
) -> Probe:
    """From inputs (N × M) to targets (N × C).

    The inputs come in blocks of these `sizes`. Each of the `mixes` gives every block a weight, and
    the one with the least error is used.
    """
    spreads = inputs.std(0).split(list(sizes))

    def scales(mix: Sequence[float]) -> Tensor:
        shares = zip(spreads, (weight / sum(mix) for weight in mix), strict=True)
        return torch.cat([math.sqrt(s / len(x)) / (x + 0.01 * x.mean() + 1e-9) for x, s in shares])

    some = torch.randperm(len(inputs))[:COMPARED_IMAGES]
    best = min(map(scales, mixes), key=lambda x: ridge(inputs[some] * x, targets[some]).error)
    probe = ridge(inputs * best, targets)
    return probe._replace(weights=best[:, None] * probe.weights)


def ridge(inputs: Tensor, targets: Tensor) -> Probe:
    """With the penalty that has the least leave-one-out error. The scores are centred."""
    inputs, targets = inputs - inputs.mean(0), targets - targets.mean(0)
    variances, axes = torch.linalg.eigh(inputs @ inputs.T)

    def fitted(penalty: float) -> Probe:
        inverses = 1 / (variances.clamp_min(0) + penalty)
        duals = axes * inverses @ (axes.T @ targets)
        # One less each image's leverage, of which the intercept has 1/N.
        slack = penalty * axes.square() @ inverses - 1 / len(inputs)
        left_out = targets - penalty * duals / slack[:, None].clamp_min(1e-6)
        return Probe(inputs.T @ duals, left_out, float(F.mse_loss(left_out, targets)))

    return min(map(fitted, PENALTIES), key=lambda probe: probe.error)
