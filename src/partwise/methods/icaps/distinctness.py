"""Whether the concepts differ from each other, and vary within a class (Sec. 4.2 and 4.3)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor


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
    within, total = (one.square().sum(0) for one in (within_classes(concepts, labels), centred))
    total = total.clamp_min(torch.finfo(total.dtype).tiny)
    correlations = (directions.T @ directions).abs().fill_diagonal_(0)
    return Distinctness(correlations, within / total, float(within.sum() / total.sum()))


def within_classes(values: Tensor, labels: Tensor) -> Tensor:
    """Values (N × D) less their class's mean."""
    members = F.one_hot(labels).to(values.dtype)
    return values - members @ (members.T @ values / members.sum(0).clamp_min(1)[:, None])
