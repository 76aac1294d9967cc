"""The capsule layers of DeepCaps (Rajasegaran et al., 2019), from which C_C is built.

A map of capsules is N × (dim · types) × H × W. Channel d · types + t is element d of type t.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

EPSILON = 1e-12
ROUNDS = 3
# A squash squares a short capsule's length, so at the usual gain a stack of them fades to nothing.
GAIN = 2.0


class Shape(NamedTuple):
    """The capsules at one position of a map: `types` of them, each of `dim` elements."""

    types: int
    dim: int

    @property
    def channels(self) -> int:
        return self.types * self.dim


def length(capsules: Tensor, dim: int = -1, *, keepdim: bool = False) -> Tensor:
    # Offset before the root: sqrt(0) has a NaN gradient.
    return ((capsules * capsules).sum(dim, keepdim=keepdim) + EPSILON).sqrt()


def squash(capsules: Tensor, dim: int = -1) -> Tensor:
    """s·‖s‖/(1 + ‖s‖²): the same direction, shorter than 1.

    Args:
        capsules: The vectors s.
        dim: The axis along which each lies.
    """
    norm = length(capsules, dim, keepdim=True)
    return capsules * (norm / (1 + norm * norm))


class ConvCapsules(nn.Module):
    """A 3 × 3 convolution from `channels` to capsules of `shape`, and a squash of each.

    `stride` is the convolution's, and `batch_norm` normalises before the squash.
    """

    def __init__(
        self, channels: int, shape: Shape, *, stride: int = 1, batch_norm: bool = False
    ) -> None:
        super().__init__()
        self.shape = shape
        self.convolution = _convolution(channels, shape.channels, stride)
        self.norm = nn.BatchNorm2d(shape.channels) if batch_norm else nn.Identity()

    def forward(self, maps: Tensor) -> Tensor:
        capsules = self.norm(self.convolution(maps)).permute(0, 2, 3, 1)
        squashed = squash(capsules.unflatten(3, (self.shape.dim, self.shape.types)), 3)
        return squashed.flatten(3).permute(0, 3, 1, 2)


class Routing3D(nn.Module):
    """`rounds` of 3D routing between two maps of the same `shape`.

    One convolution, shared by all input types, casts the votes. Each input type's softmax runs
    over output type, height and width together.
    """

    def __init__(self, shape: Shape, rounds: int = ROUNDS) -> None:
        super().__init__()
        self.shape, self.rounds = shape, rounds
        self.convolution = _convolution(shape.dim, shape.channels, stride=1)

    def forward(self, maps: Tensor) -> Tensor:
        types, dim = self.shape
        height, width = maps.shape[2:]
        voters = maps.unflatten(1, (dim, types)).permute(2, 0, 1, 3, 4).flatten(0, 1)
        votes = self.convolution(voters).reshape(types, -1, dim, types * height * width)
        outputs = route(votes, self.rounds, detach_couplings=self.training)
        return outputs.reshape(-1, dim * types, height, width)


class CapsuleCell(nn.Module):
    """h = caps(x, stride 2), then caps(caps(h)) + skip(h). A `routed` skip is 3D routing.

    Each caps is a `ConvCapsules`, which explains `channels`, `shape` and `batch_norm`.
    """

    def __init__(
        self, channels: int, shape: Shape, *, routed: bool = False, batch_norm: bool = False
    ) -> None:
        super().__init__()

        def layer() -> ConvCapsules:
            return ConvCapsules(shape.channels, shape, batch_norm=batch_norm)

        self.shape = shape
        self.entry = ConvCapsules(channels, shape, stride=2, batch_norm=batch_norm)
        self.main = nn.Sequential(layer(), layer())
        self.skip = Routing3D(shape) if routed else layer()

    def forward(self, maps: Tensor) -> Tensor:
        entered = self.entry(maps)
        summed: Tensor = self.main(entered) + self.skip(entered)
        return summed


class DynamicRouting(nn.Module):
    """`rounds` of routing by agreement, from N × `capsules` × `dim` to N × `classes` × `size`."""

    def __init__(
        self, capsules: int, dim: int, classes: int, size: int, rounds: int = ROUNDS
    ) -> None:
        super().__init__()
        self.rounds = rounds
        noise = torch.randn(capsules, dim, size, classes)
        self.weight = nn.Parameter(noise / math.sqrt(dim * size) / 4)

    def forward(self, capsules: Tensor) -> Tensor:
        votes = capsules.transpose(0, 1).contiguous() @ self.weight.flatten(2)
        votes = votes.unflatten(2, self.weight.shape[2:])
        return route(votes, self.rounds, detach_couplings=self.training).transpose(1, 2)


def route(votes: Tensor, rounds: int, *, detach_couplings: bool = False) -> Tensor:
    """Votes (inputs × N × dim × outputs) to the capsules they agree on (N × dim × outputs).

    The weighted sum is scaled by outputs/√inputs, so that a capsule's length doesn't depend on how
    many there are. `detach_couplings` gives the couplings no gradient, which is faster.
    """
    inputs, _, _, outputs = votes.shape
    scale = outputs / math.sqrt(inputs)
    detached = votes.detach() if detach_couplings else votes
    logits = torch.zeros_like(votes[:, :, :1])
    agreed = squash(votes.sum(0) * (scale / outputs), 1)  # The first couplings are uniform.
    for remaining in reversed(range(rounds - 1)):
        previous = agreed.detach() if detach_couplings else agreed
        logits = logits + (detached * previous).sum(2, keepdim=True)
        agreed = squash((logits.softmax(3) * (detached if remaining else votes)).sum(0) * scale, 1)
    return agreed


def _convolution(inputs: int, outputs: int, stride: int) -> nn.Conv2d:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    nn.init.normal_(convolution.weight, std=GAIN / math.sqrt(9 * inputs))
    return convolution
