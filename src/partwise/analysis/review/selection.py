"""Choosing a batch to label: uncertain images, unlike the training images and unlike each other.

This is greedy facility location. Each image is weighted by the model's uncertainty, and is covered
as far as it resembles a labelled or chosen image. Each pick adds the most weighted coverage.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

MOST_CANDIDATES = 4000
LEAST_WEIGHT = 1e-3  # So that a model that is sure of everything still gets a varied batch.


def choose(
    embeddings: Tensor, familiarity: Tensor | None, uncertainty: Tensor, count: int
) -> list[int]:
    """Positions, the most useful first. `familiarity` is the cosine to the training set."""
    order = uncertainty.argsort(descending=True, stable=True)
    candidates = order[:MOST_CANDIDATES]
    units = F.normalize(embeddings[candidates].float())
    weights = uncertainty[candidates] + LEAST_WEIGHT
    distances = (1 - units @ units.T).clamp_min(0)
    nearest = distances.clone().fill_diagonal_(torch.inf).amin(1)
    bandwidth = nearest[nearest > 1e-4].clamp_max(2).median().nan_to_num(1)
    similarity = (-distances / bandwidth).exp()
    covered = torch.zeros(len(units))
    if familiarity is not None:
        covered = ((familiarity[candidates] - 1) / bandwidth).exp()

    chosen: list[int] = []
    for _ in range(min(count, len(units))):
        gains = (similarity - covered).clamp_min_(0) @ weights
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        covered = covered.maximum(similarity[chosen[-1]])
    return [*candidates[chosen].tolist(), *order[MOST_CANDIDATES:count].tolist()]
