"""Choosing a batch to label: uncertain images, unlike the training images and unlike each other.

Each image needs a label as much as the model is unsure of it, and a labelled image meets that
need in those that resemble it. The greedy choice is the one that meets most of what is left.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

MOST_CANDIDATES = 4000
LEAST_NEED = 1e-3  # So that a model that is sure of everything still gets a varied batch.


def choose(embeddings: Tensor, familiarity: Tensor | None, need: Tensor, count: int) -> list[int]:
    """Positions, the most useful first. `familiarity` is the cosine to the nearest labelled."""
    candidates = need.argsort(descending=True, stable=True)[:MOST_CANDIDATES]
    units, weights = F.normalize(embeddings[candidates].float()), need[candidates] + LEAST_NEED
    distances = (1 - units @ units.T).clamp_min(0)
    nearest = distances.clone().fill_diagonal_(torch.inf).amin(1)
    reach = nearest[nearest > 1e-4].clamp_max(2).median().nan_to_num(1)
    likeness = (-distances / reach).exp()
    met = torch.zeros(len(units))
    if familiarity is not None:
        met = ((familiarity[candidates] - 1) / reach).exp()

    chosen: list[int] = []
    for _ in range(min(count, len(units))):
        gains = (likeness - met).clamp_min_(0) @ weights
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        met = met.maximum(likeness[chosen[-1]])
    rest = need.argsort(descending=True, stable=True)[MOST_CANDIDATES:count]
    return [*candidates[chosen].tolist(), *rest.tolist()]
