"""Keeping the label out of r, by giving μ the same distribution in every class.

Not in the paper, whose losses leave much of the label readable from μ.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WAVES = 1024
MEMORY = 0.88  # A longer one lags, and the classes' means then swing past each other.
LINEAR_SCALE, PRODUCT_SCALE, WAVE_SCALE = 2.0, 0.25, 16.0
CONCEPT_SCALE = 2.0
RIDGE = 1e-4


class ResidualMatching(nn.Module):
    """A loss on μ (N × R) and labels: how far apart the classes' mean features of μ lie.

    The features are μ itself, its products and random waves. A batch has few images of each
    class, so the direction to move them in comes from running means. μ is whitened first, or E
    would comply by letting r die. Given c, μ must not correlate with that either, or r would
    repeat what the concepts say within a class.
    """

    frequencies: Tensor
    phases: Tensor
    sums: Tensor
    counts: Tensor
    covariance: Tensor

    def __init__(self, classes: int, residuals: int, concepts: int = 0) -> None:
        super().__init__()
        spread = math.sqrt(8 / residuals)
        self.register_buffer("frequencies", spread * torch.randn(residuals, WAVES))
        self.register_buffer("phases", 2 * math.pi * torch.rand(WAVES))
        self.register_buffer("sums", torch.zeros(classes, residuals + residuals**2 + WAVES))
        self.register_buffer("counts", torch.zeros(classes, 1))
        self.register_buffer("covariance", torch.zeros(concepts, residuals))

    def forward(self, mean: Tensor, labels: Tensor, concepts: Tensor | None = None) -> Tensor:
        white = _whitened(mean)
        loss = self._across_classes(self._features(white), labels)
        return loss if concepts is None else loss + self._along_concepts(white, concepts.detach())

    def _along_concepts(self, white: Tensor, concepts: Tensor) -> Tensor:
        directions = F.normalize(concepts - concepts.mean(0), dim=0)
        covariance = CONCEPT_SCALE * directions.T @ white / math.sqrt(len(white))
        self.covariance.lerp_(covariance.detach(), 1 - MEMORY)
        return (self.covariance.clone() * covariance).sum()

    def _across_classes(self, features: Tensor, labels: Tensor) -> Tensor:
        members = F.one_hot(labels, len(self.sums)).T.to(features.dtype)
        with torch.no_grad():
            self.sums.mul_(MEMORY).add_(members @ features)
            self.counts.mul_(MEMORY).add_(members.sum(1, keepdim=True))
            offsets = self.sums / self.counts.clamp_min(1) - self.sums.sum(0) / self.counts.sum()
        return (offsets[labels] * (features - features.mean(0))).sum(1).mean()

    def _features(self, white: Tensor) -> Tensor:
        products = (white[:, :, None] * white[:, None]).flatten(1)
        waves = (white @ self.frequencies + self.phases).cos()
        waves = waves / math.sqrt(WAVES)
        return torch.cat([LINEAR_SCALE * white, PRODUCT_SCALE * products, WAVE_SCALE * waves], 1)


@torch.no_grad()
def level_means_(weight: Tensor, bias: Tensor, features: Tensor, labels: Tensor) -> None:
    """Change a linear layer's outputs as little as gives them the same mean in every class.

    The loss leaves the means a little apart, as it follows a few batches only.
    """
    values = features.double()
    centred = values - values.mean(0)
    members = (labels.unique()[:, None] == labels).double()
    offsets = members @ centred / members.sum(1, keepdim=True)
    covariance = centred.T @ centred / len(centred)
    covariance += (RIDGE * covariance.diagonal().mean() + 1e-12) * torch.eye(len(covariance))
    readers = torch.linalg.solve(covariance, offsets.T)
    removal = readers @ torch.linalg.pinv(offsets @ readers, rtol=1e-8, hermitian=True) @ offsets
    change = weight.cpu().double() @ removal.T
    weight -= change.float().to(weight.device)
    bias += (change @ values.mean(0)).float().to(bias.device)


def _whitened(values: Tensor) -> Tensor:
    centred = (values - values.mean(0)).float()
    covariance = centred.T @ centred / len(values)
    ridge = RIDGE * covariance.diagonal().mean().detach() + 1e-12
    # Unchecked, so that NaNs reach the loss and are reported as divergence.
    root, _ = torch.linalg.cholesky_ex(covariance + ridge * torch.eye(len(covariance)).to(centred))
    white: Tensor = torch.linalg.solve_triangular(root, centred.T, upper=False).T
    return white
