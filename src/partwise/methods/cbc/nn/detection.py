"""Detection probability functions: how surely is a component present at each position?

Each takes features (N × D × H × W) and component features (K × D × h × w), slides the components
over the features, and returns d (N × K × H − h + 1 × W − w + 1), in [0, 1]. A window equal to a
component gives d = 1, as Sec. 2.1 requires.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

EPSILON = 1e-7


class Detection(nn.Module, ABC):
    """A similarity, then an increasing map from that similarity to a probability."""

    @abstractmethod
    def similarity(self, features: Tensor, components: Tensor) -> Tensor:
        """N × K × H′ × W′, higher where a window is more like the component."""

    @abstractmethod
    def probability(self, similarity: Tensor) -> Tensor:
        """d, in the shape of `similarity`."""

    def forward(self, features: Tensor, components: Tensor) -> Tensor:
        return self.probability(self.similarity(features, components))

    def compared(self, features: Tensor, component: int | None) -> Tensor:
        """What this component, or a new one, is compared with at each position."""
        return features

    def strongest(self, features: Tensor, components: Tensor) -> Tensor:
        """d after global max pooling: N × K × 1 × 1."""
        return self.probability(self.similarity(features, components).amax((2, 3), keepdim=True))


class _Cosine(Detection):
    def similarity(self, features: Tensor, components: Tensor) -> Tensor:
        norms = floored_root(_window_energy(features, components))
        return _sliding_dot(features, unit(components)) / norms

    def strongest(self, features: Tensor, components: Tensor) -> Tensor:
        if features.requires_grad or components.shape[2:] != (1, 1):
            return super().strongest(features, components)
        patches = features.flatten(2).transpose(1, 2).contiguous()
        best_cosine: Callable[[Tensor, Tensor], Tensor] = _BestCosine.apply
        return self.probability(best_cosine(patches, unit(components).flatten(1))[:, :, None, None])


class CosineDetection(_Cosine):
    """ReLU(cosine), the paper's standard or, if `squared`, its square (Sec. E.2.2)."""

    def __init__(self, *, squared: bool = False) -> None:
        super().__init__()
        self.squared = squared

    def probability(self, similarity: Tensor) -> Tensor:
        # Rounding takes a self-cosine slightly past 1.
        detection = similarity.clamp(0, 1)
        return detection.square() if self.squared else detection


class SigmoidCosineDetection(_Cosine):
    """A sigmoid of the cosine, with a centre and a slope for each of the K `components`.

    Not in the paper. In a pretrained feature space a raw cosine may be 0.6 when a part is present
    and 0.3 when it is absent, and neither reads as a probability.
    """

    centre: Tensor
    slope: Tensor

    def __init__(self, components: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.full((components,), 0.5))
        self.register_buffer("slope", torch.full((components,), 6.0))

    @torch.no_grad()
    def centre_between_(self, absent: Tensor, present: Tensor) -> None:
        """Map each component's two typical cosines to about 0.25 and 0.9, unless one is NaN.

        A steeper curve would flatten the high cosines, where similar classes are told apart.
        """
        known = (present - absent).isfinite()
        self.centre[known] = absent.lerp(present, 0.33)[known]
        self.slope[known] = 3.4 / (present - absent).clamp_min(0.15)[known]

    def probability(self, similarity: Tensor) -> Tensor:
        centre, slope = self.centre[:, None, None], self.slope[:, None, None]
        at_identity = F.logsigmoid(slope * (1 - centre))
        return (F.logsigmoid(slope * (similarity.clamp_max(1) - centre)) - at_identity).exp()


class DistanceDetection(Detection):
    """A negative exponential of the distance, with a trainable σ for each component.

    Args:
        components: Their number, K.
        squared: Use exp(−‖u − v‖²/σ), which is Eq. 6, instead of exp(−‖u − v‖/σ).
        sigma: The first value of σ. `start_sigma_` sets it from data.
    """

    def __init__(self, components: int, *, squared: bool = True, sigma: float = 1.0) -> None:
        super().__init__()
        self.squared = squared
        self.log_sigma = nn.Parameter(torch.full((components,), sigma).log())

    @torch.no_grad()
    def start_sigma_(self, features: Tensor, components: Tensor) -> None:
        """Set σ to the mean distance in these data; σ = 1 would underflow every detection."""
        self.log_sigma.fill_(-self.similarity(features, components).mean()).clamp_min_(EPSILON)
        self.log_sigma.log_()

    def similarity(self, features: Tensor, components: Tensor) -> Tensor:
        squares = (
            _window_energy(features, components)
            - 2 * _sliding_dot(features, components)
            + components.square().sum((1, 2, 3))[:, None, None]
        )
        # The expanded square can round below zero.
        return -(squares.clamp_min(0) if self.squared else floored_root(squares))

    def probability(self, similarity: Tensor) -> Tensor:
        return (similarity / self.log_sigma.exp()[:, None, None]).exp()


def floored_root(squares: Tensor) -> Tensor:
    # Floor before the root: sqrt(0) has a NaN gradient, and blank windows are common.
    return squares.clamp_min(EPSILON).sqrt()


def unit(stack: Tensor) -> Tensor:
    """Scale each of a stack's D × h × w tensors to a Euclidean norm of 1."""
    return stack / floored_root(stack.square().sum((1, 2, 3), keepdim=True))


def _window_energy(features: Tensor, components: Tensor) -> Tensor:
    """‖u‖² for each window u of the components' size: N × 1 × H′ × W′."""
    energy = features.square().sum(1, keepdim=True)
    height, width = components.shape[2:]
    # Not divisor_override=1, which the ONNX exporter silently drops.
    return F.avg_pool2d(energy, (height, width), stride=1) * (height * width)


def _sliding_dot(features: Tensor, components: Tensor) -> Tensor:
    if features.shape[2:] == components.shape[2:]:
        # With one window, a matrix product is several times faster than a convolution.
        return (features.flatten(1) @ components.flatten(1).T)[:, :, None, None]
    return F.conv2d(features, components)


class _BestCosine(torch.autograd.Function):
    """Each unit component's (K × D) highest cosine with an image's fixed patches (N × L × D).

    Autograd would multiply a gradient of nearly all zeros by every patch. This backward pass
    reads only the winning ones.
    """

    @staticmethod
    def forward(ctx: Any, patches: Tensor, units: Tensor) -> Tensor:
        norms = patches.norm(dim=2, keepdim=True).clamp_min(EPSILON**0.5)
        # As a channels-last convolution and pooling: twice as fast as a product and a max on AMD.
        dots = F.conv2d(patches[:, None].permute(0, 3, 1, 2), units[:, :, None, None])
        cosines, window = dots.div_(norms.mT[:, None]), (1, patches.shape[1])
        best, where = F.max_pool2d_with_indices(cosines, window)
        ctx.save_for_backward(patches, norms, where.flatten(1))
        return best.flatten(1)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[None, Tensor]:
        patches, norms, where = ctx.saved_tensors
        images, length, _ = patches.shape
        rows = (where + length * torch.arange(images, device=where.device)[:, None]).T
        weights = grads[0].T / norms.flatten()[rows]
        return None, F.embedding_bag(
            rows, patches.flatten(0, 1), per_sample_weights=weights.contiguous(), mode="sum"
        )
