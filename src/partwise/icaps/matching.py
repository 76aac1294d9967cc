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
RIDGE = 1e-4


class ResidualMatching(nn.Module):
    """A loss on μ (N × R) and labels: how far apart the classes' mean features of μ lie.

    The features are μ itself, its products and random waves. A batch has few images of each
    class, so the direction to move them in comes from running means. μ is whitened first, or E
    would comply by letting r die.
    """

    frequencies: Tensor
    phases: Tensor
    sums: Tensor
    counts: Tensor

    def __init__(self, classes: int, residuals: int) -> None:
        super().__init__()
        spread = math.sqrt(8 / residuals)
        self.register_buffer("frequencies", spread * torch.randn(residuals, WAVES))
        self.register_buffer("phases", 2 * math.pi * torch.rand(WAVES))
        self.register_buffer("sums", torch.zeros(classes, residuals + residuals**2 + WAVES))
        self.register_buffer("counts", torch.zeros(classes, 1))

    def forward(self, mean: Tensor, labels: Tensor) -> Tensor:
        features = self._features(_whitened(mean))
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


def _whitened(values: Tensor) -> Tensor:
    centred = (values - values.mean(0)).float()
    covariance = centred.T @ centred / len(values)
    ridge = RIDGE * covariance.diagonal().mean().detach() + 1e-12
    # Unchecked, so that NaNs reach the loss and are reported as divergence.
    root, _ = torch.linalg.cholesky_ex(covariance + ridge * torch.eye(len(covariance)).to(centred))
    white: Tensor = torch.linalg.solve_triangular(root, centred.T, upper=False).T
    return white
