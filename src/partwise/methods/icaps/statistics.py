"""Encoding and drawing in batches, and the statistics from which new codes are sampled."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.core.examples import Examples
from partwise.methods.icaps.nn.network import Codes, ConceptNetwork, ICaps

TAIL = 0.005  # A concept's range leaves out this share of images at each end.
BATCH = 64
DETAIL_IMAGES = 256


@torch.no_grad()
def encode_all(network: ConceptNetwork, examples: Examples) -> Codes:
    device = next(network.parameters()).device

    def encoded(batch: Examples) -> list[Tensor]:
        codes = network.encode(batch.pixels[batch.rows].to(device), batch.read().to(device))
        return [code.cpu() for code in codes]

    return Codes(*examples.collect(BATCH, encoded))


@torch.no_grad()
def draw_all(network: ICaps, codes: Codes) -> Tensor:
    batches = zip(codes.concepts.split(128), codes.residuals.split(128), strict=True)
    return torch.cat([network.draw(*batch) for batch in batches])


def reduced_all(network: ICaps, examples: Examples) -> Tensor:
    """The examples' pixels, at the size that the network draws."""
    return examples.collect(BATCH, lambda batch: [network.reduced(batch.pixels[batch.rows])])[0]


def measure_detail(network: ICaps, examples: Examples) -> float:
    sample = examples.sample(DETAIL_IMAGES)
    return detail_kept(draw_all(network, encode_all(network, sample)), reduced_all(network, sample))


def detail_kept(drawn: Tensor, images: Tensor) -> float:
    """The share of the variance of the images' edges that their drawings explain.

    Of the pixels' own variance, a blurred average with the right colours explains most.
    """

    def edges(pictures: Tensor) -> Tensor:
        return torch.cat([pictures.diff(dim=axis).flatten(1) for axis in (2, 3)], 1)

    error, real = F.mse_loss(edges(drawn), edges(images)), edges(images)
    return 1 - float(error / real.var(0, correction=0).mean().clamp_min(1e-9))


class CodeStatistics(nn.Module):
    """Each concept's range (L × 2), a Gaussian for each class's c and for r, and G's `detail`."""

    ranges: Tensor
    class_means: Tensor
    class_roots: Tensor
    residual_mean: Tensor
    residual_root: Tensor
    detail: Tensor

    def __init__(self, classes: int, concepts: int, residuals: int) -> None:
        super().__init__()
        self.register_buffer("ranges", torch.zeros(concepts, 2))
        self.register_buffer("class_means", torch.zeros(classes, concepts))
        self.register_buffer("class_roots", torch.zeros(classes, concepts, concepts))
        self.register_buffer("residual_mean", torch.zeros(residuals))
        self.register_buffer("residual_root", torch.zeros(residuals, residuals))
        self.register_buffer("detail", torch.tensor(torch.nan))  # Unknown in older models.

    def fit_(self, codes: Codes, labels: Tensor) -> None:
        self.ranges.copy_(codes.concepts.quantile(torch.tensor([TAIL, 1 - TAIL]), dim=0).T)
        for label in labels.unique().tolist():
            of_class = codes.concepts[labels == label]
            self.class_means[label], self.class_roots[label] = _gaussian(of_class)
        self.residual_mean[:], self.residual_root[:] = _gaussian(codes.residuals)

    def sample(self, labels: Tensor) -> Codes:
        """Random codes for images of these classes."""
        noise = torch.randn(len(labels), len(self.ranges), 1)
        concepts = self.class_means[labels] + (self.class_roots[labels] @ noise).squeeze(2)
        noise = torch.randn(len(labels), len(self.residual_mean))
        return Codes(concepts, self.residual_mean + noise @ self.residual_root.T)

    def nearest_class(self, concepts: Tensor) -> Tensor:
        return torch.cdist(concepts, self.class_means).argmin(1)


def _gaussian(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean, and a matrix A whose A·Aᵀ is the covariance, which may be singular."""
    centred = values - values.mean(0)
    variances, axes = torch.linalg.eigh(centred.T @ centred / len(values))
    return values.mean(0), axes * variances.clamp_min(0).sqrt()
