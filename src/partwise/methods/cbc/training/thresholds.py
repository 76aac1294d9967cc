"""Shifting all detection thresholds by one amount, which is fitted on held-out images.

A component matches its training images better than new ones, so thresholds that are set on those
miss new defects. If the good class is known by the absence of defects, each miss passes as good.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.examples import Examples
from partwise.core.method import Weights
from partwise.methods.cbc.nn.network import CBC
from partwise.methods.cbc.training.upkeep import best_similarities

SHIFTS = torch.linspace(-1.2, 1.2, 25)  # in the sigmoid's logits
TEMPERATURES = torch.logspace(-2, 0, 21)
# In nats over the whole sample, at a shift of 1. It keeps a small sample from shifting far.
SHIFT_PENALTY = 2.0


@torch.no_grad()
def best_shift(folds: Sequence[tuple[CBC, Examples]]) -> float:
    """The shift with the least log loss on each network's held-out images, at any temperature."""
    by_shift = torch.cat([_shifted_scores(*fold) for fold in folds], 1)
    labels = torch.cat([unseen.labels for _, unseen in folds])
    losses = [
        min(F.cross_entropy(scores / t, labels, reduction="sum") for t in TEMPERATURES)
        for scores in by_shift
    ]
    return float(SHIFTS[(torch.stack(losses) + SHIFT_PENALTY * SHIFTS**2).argmin()])


def shifted(weights: Weights, shift: float) -> Weights:
    centres = weights["detection.centre"] - shift / weights["detection.slope"]
    return {**weights, "detection.centre": centres}


def _shifted_scores(network: CBC, unseen: Examples) -> Tensor:
    """Shifts × N × C."""
    detection, cosines = network.detection, best_similarities(network, unseen)[:, :, None, None]
    step = 1 / detection.get_buffer("slope")[:, None, None]
    return torch.stack(
        [network.reasoning(detection.probability(cosines + shift * step)) for shift in SHIFTS]
    )
