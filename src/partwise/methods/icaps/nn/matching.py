"""Keeping the label out of r, by giving μ the same distribution in every class.

Not in the paper, whose losses leave much of the label readable from μ.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

FREQUENCIES = 1024
MOMENTUM = 0.88  # More makes the running means lag, and the classes then overshoot each other.
LINEAR_SCALE, PRODUCT_SCALE, FOURIER_SCALE = 2.0, 0.25, 16.0
CONCEPT_SCALE = 2.0
RIDGE = 1e-4


class ResidualMatching(nn.Module):
    """A loss on μ (N × R) and labels: the maximum mean discrepancy between the classes.

    Its features are μ, the products of μ's elements, and random Fourier features. A batch has few
    images of each class, so the gradient's direction comes from running means. μ is whitened
    first, or E would lower the loss by collapsing r. If c is given, μ's correlation with c is
    penalised too, so that r doesn't repeat what the concepts hold within a class.
    """

    frequencies: Tensor
    phases: Tensor
    sums: Tensor
    counts: Tensor
    covariance: Tensor

    def __init__(self, classes: int, residuals: int, concepts: int = 0) -> None:
        super().__init__()
        spread = math.sqrt(8 / max(1, residuals))
        self.register_buffer("frequencies", spread * torch.randn(residuals, FREQUENCIES))
        self.register_buffer("phases", 2 * math.pi * torch.rand(FREQUENCIES))
        self.register_buffer("sums", torch.zeros(classes, residuals + residuals**2 + FREQUENCIES))
        self.register_buffer("counts", torch.zeros(classes, 1))
        self.register_buffer("covariance", torch.zeros(concepts, residuals))

    def forward(self, mean: Tensor, labels: Tensor, concepts: Tensor | None = None) -> Tensor:
        white = _whitened(mean)
        loss = self._across_classes(self._features(white), labels)
        return loss if concepts is None else loss + self._along_concepts(white, concepts.detach())

    def _along_concepts(self, white: Tensor, concepts: Tensor) -> Tensor:
        directions = F.normalize(concepts - concepts.mean(0), dim=0)
        covariance = CONCEPT_SCALE * directions.T @ white / math.sqrt(len(white))
        self.covariance.lerp_(covariance.detach(), 1 - MOMENTUM)
        return (self.covariance.clone() * covariance).sum()

    def _across_classes(self, features: Tensor, labels: Tensor) -> Tensor:
        members = F.one_hot(labels, len(self.sums)).T.to(features.dtype)
        with torch.no_grad():
            self.sums.mul_(MOMENTUM).add_(members @ features)
            self.counts.mul_(MOMENTUM).add_(members.sum(1, keepdim=True))
            offsets = self.sums / self.counts.clamp_min(1) - self.sums.sum(0) / self.counts.sum()
        return (offsets[labels] * (features - features.mean(0))).sum(1).mean()

    def _features(self, white: Tensor) -> Tensor:
        products = (white[:, :, None] * white[:, None]).flatten(1)
        fourier = (white @ self.frequencies + self.phases).cos()
        fourier = FOURIER_SCALE * (fourier / math.sqrt(FREQUENCIES))
        return torch.cat([LINEAR_SCALE * white, PRODUCT_SCALE * products, fourier], 1)


def _whitened(values: Tensor) -> Tensor:
    centred = (values - values.mean(0)).float()
    covariance = centred.T @ centred / len(values)
    ridge = RIDGE * covariance.diagonal().mean().detach() + 1e-12
    # Unchecked, so that NaNs reach the loss and are reported as divergence.
    root, _ = torch.linalg.cholesky_ex(covariance + ridge * torch.eye(len(covariance)).to(centred))
    white: Tensor = torch.linalg.solve_triangular(root, centred.T, upper=False).T
    return white
