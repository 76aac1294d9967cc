"""Moving every detection's threshold by one amount, fitted on images that were not trained on.

A component matches the defects that it learnt from better than new ones, so thresholds from the
training images miss. Where a class is defined by what it lacks, each miss goes to that class.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.examples import Examples
from partwise.core.method import Weights
from partwise.methods.cbc.nn.network import CBC

SHIFTS = torch.linspace(-1.2, 1.2, 25)  # in the sigmoid's logits
TEMPERATURES = torch.logspace(-2, 0, 21)
# A prior, in nats for the whole sample at a shift of 1: few images must not move it far.
RELUCTANCE = 2.0


@torch.no_grad()
def best_shift(trials: Sequence[tuple[CBC, Examples]]) -> float:
    """The one with the least log loss, each at its best temperature."""
    scores = torch.cat([_shifted_scores(*trial) for trial in trials], 1)
    labels = torch.cat([unseen.labels for _, unseen in trials])
    losses = [
        min(F.cross_entropy(own / one, labels, reduction="sum") for one in TEMPERATURES)
        for own in scores
    ]
    return float(SHIFTS[(torch.stack(losses) + RELUCTANCE * SHIFTS**2).argmin()])


def shifted(weights: Weights, shift: float) -> Weights:
    centres = weights["detection.centre"] - shift / weights["detection.slope"]
    return {**weights, "detection.centre": centres}


def _shifted_scores(network: CBC, unseen: Examples) -> Tensor:
    """Shifts × N × C."""
    detection, components = network.detection, network.component_features()

    def best(batch: Examples) -> list[Tensor]:
        similarities = detection.similarity(network.features(batch.read()), components)
        return [similarities.amax((2, 3), keepdim=True)]

    (cosines,) = unseen.collect(32, best)
    step = 1 / detection.get_buffer("slope")[:, None, None]
    return torch.stack(
        [network.reasoning(detection.probability(cosines + shift * step)) for shift in SHIFTS]
    )
