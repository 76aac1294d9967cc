"""Choosing a batch to label: uncertain images, unlike the training images and unlike each other.

This is greedy facility location. Each image is weighted by the model's uncertainty, and is covered
as far as it resembles a labelled or chosen image. Each pick adds the most weighted coverage.
"""

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import islice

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

    chosen = list(islice(_greedy_picks(similarity, covered, weights), count))
    return [*candidates[chosen].tolist(), *order[MOST_CANDIDATES:count].tolist()]


def _greedy_picks(similarity: Tensor, covered: Tensor, weights: Tensor) -> Iterator[int]:
    """Lazily: a gain only falls as more is covered, so only the best so far needs updating."""
    gains = (similarity - covered).clamp_min_(0) @ weights
    queue = sorted(zip((-gains).tolist(), range(len(gains)), strict=True))
    while queue:
        _, best = heappop(queue)
        updated = (-float((similarity[best] - covered).clamp_min_(0) @ weights), best)
        if queue and queue[0] < updated:
            heappush(queue, updated)
        else:
            yield best
            covered = covered.maximum(similarity[best])
