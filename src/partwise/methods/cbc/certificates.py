"""Certified L2 radii, for a CBC with no extractor and distance detection.

docs/how-it-works/cbc.md has the proof.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from partwise.methods.cbc.nn.detection import DistanceDetection
from partwise.methods.cbc.nn.network import CBC, FoldedCBC

BISECTIONS = 20
ROUNDING = 1e-5  # Predictions are float32, so a bound must clear the error of that.
LARGEST_EXPONENT = 40.0  # A harm this large fails any bound, and its square still fits float32.


def is_certifiable(network: CBC, image_size: tuple[int, int]) -> bool:
    return (
        isinstance(network.detection, DistanceDetection)
        and all(isinstance(step, nn.Identity) for step in (network.prepare, network.extractor))
        and network.components.values.shape[2:] == image_size
    )


@torch.no_grad()
def certified_radii(
    network: FoldedCBC, images: Tensor, dtype: torch.dtype = torch.float64
) -> Tensor:
    """For each image, a radius within which no change alters its label."""
    gaps = _Gaps.of(network, images, dtype)
    # No two images in [0, 1] lie further apart than this.
    passed = torch.zeros_like(gaps.bias)
    failed = torch.full_like(passed, math.prod(images.shape[1:]) ** 0.5)
    for _ in range(BISECTIONS):
        middle = (passed + failed) / 2
        holds = gaps.interval_bound(middle) > ROUNDING
        holds = holds | (gaps.directional_bound(middle) > ROUNDING)
        passed, failed = torch.where(holds, middle, passed), torch.where(holds, failed, middle)
    # One of the winner's stacks must beat every stack of every rival.
    return torch.unflatten(passed, 1, (network.positive.shape[1], -1)).amin(2).amax(1)


@dataclass(frozen=True)
class _Gaps:
    """gap = bias + Σ weight·d for each of P pairs of a winner's and a rival's stack."""

    weights: Tensor  # N × P × K
    bias: Tensor  # N × P
    distances: Tensor  # ρ: N × 1 × K
    gram: Tensor  # N × K × K, of the unit vectors from the components to the image
    sigma: Tensor  # K
    squared: bool

    @classmethod
    def of(cls, network: FoldedCBC, images: Tensor, dtype: torch.dtype) -> "_Gaps":
        detection = network.detection
        assert isinstance(detection, DistanceDetection)
        positive, negative = (w.to(dtype).flatten(2) for w in (network.positive, network.negative))
        winners, classes = network(images).argmax(1), len(positive)
        rivals = (winners[:, None] + torch.arange(1, classes)) % classes

        def differences(values: Tensor) -> Tensor:
            pairs = values[winners][:, :, None] - values[rivals].flatten(1, 2)[:, None]
            return pairs.flatten(1, 2)

        components = network.component_features.to(dtype).flatten(1)
        offsets = images.to(dtype).flatten(1)[:, None] - components
        distances = offsets.norm(dim=2, keepdim=True)
        units = torch.where(distances > 0, offsets / distances, 0)
        return cls(
            differences(positive - negative),
            differences(negative.sum(2)),
            distances.mT,
            units @ units.mT,
            detection.log_sigma.to(dtype).exp(),
            detection.squared,
        )

    def detections(self, distances: Tensor) -> Tensor:
        return self.log_detections(distances).exp()

    def log_detections(self, distances: Tensor) -> Tensor:
        return -(distances.square() if self.squared else distances) / self.sigma

    def interval_bound(self, radii: Tensor) -> Tensor:
        """Every distance moves by the whole radius, in the direction that hurts."""
        worst = (self.distances + self.weights.sign() * radii[..., None]).clamp_min(0)
        return self.bias + (self.weights * self.detections(worst)).sum(2)

    def directional_bound(self, radii: Tensor) -> Tensor:
        """The image can't move towards every harmful component at once. NaN proves nothing."""
        radius, rho, sigma = radii[..., None], self.distances, self.sigma
        if self.squared:
            tau, bend = 2 * rho * radius / sigma, (-(radius**2) / sigma).exp()
        else:
            tau, bend = radius / sigma, (-(radius**2) / (2 * rho * sigma)).exp()
        log_d, helps = self.log_detections(rho), self.weights > 0
        # d·exp(±τ) under one exponent, since in float32 d alone may vanish and exp(τ) overflow.
        rising, falling = (log_d + tau).clamp_max(LARGEST_EXPONENT).exp(), (log_d - tau).exp()
        bent = log_d.exp() * bend
        level = self.weights * torch.where(helps, bent, (rising + falling) / 2)
        slope = self.weights * torch.where(helps, bent * tau, (rising - falling) / 2)
        return self.bias + level.sum(2) - ((slope @ self.gram) * slope).sum(2).abs().sqrt()
