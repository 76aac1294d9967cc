"""The paper's feature extractors, with each switch of its ablation (Sec. E.2.2)."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.methods.cbc.nn.detection import floored_root, unit

Activation = Literal["swish", "relu"]
BatchNorm = bool | Literal["every"]


class Conv(NamedTuple):
    """`filters` of side `kernel`, with a bias and no padding, then a 2 × 2 max `pool` if asked."""

    filters: int
    kernel: int
    pool: bool = False


FOUR_LAYER = (Conv(32, 3), Conv(64, 3, pool=True), Conv(64, 3), Conv(128, 3, pool=True))
"""The paper's extractor for MNIST (Sec. E.2.2)."""
TWO_LAYER = (Conv(32, 5), Conv(64, 3))
"""The paper's extractor for patch components (Sec. E.2.5)."""
TRAFFIC_SIGNS = (Conv(32, 7), Conv(64, 3, pool=True), Conv(64, 5), Conv(128, 3))
"""The paper's extractor for GTSRB (Sec. E.3)."""
# Not in the paper. It sees 32 px as one position, so a sign may lie anywhere in its frame.
SIX_LAYER = (
    Conv(16, 3),
    Conv(32, 3, pool=True),
    Conv(64, 3),
    Conv(64, 3, pool=True),
    Conv(128, 3),
    Conv(256, 3),
)


class UnitConv2d(nn.Conv2d):
    """A convolution whose filters each have a Euclidean norm of 1."""

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if self.bias is not None:
            nn.init.zeros_(self.bias)
        self.project_()

    @torch.no_grad()
    def project_(self) -> None:
        self.weight.copy_(unit(self.weight))


class Swish(nn.SiLU):
    def forward(self, input: Tensor) -> Tensor:
        if not torch.compiler.is_compiling():
            return super().forward(input)
        # OpenVINO would move a plain one ahead of the pooling before it, which is wrong for a
        # function that dips. It doesn't recognise this form.
        half = input / 2
        return half * (1 + half.tanh())


class ConvExtractor(nn.Sequential):
    """A stack of convolutions. The defaults are the paper's standard setting on MNIST.

    Its non-standard setting is `activation="relu", unit_filters=False, batch_norm=True`.

    Args:
        channels: Those of the images.
        layers: A `Conv` for each convolution.
        width: A factor on each layer's number of filters.
        activation: "swish" or "relu".
        unit_filters: Keep each filter at a Euclidean norm of 1.
        batch_norm: True normalises once, after the first pooling, and "every" in each layer.
        pool_first: Pool before activating. This is faster, and differs only where all of a
            window lies in Swish's negative dip.
    """

    def __init__(
        self,
        channels: int = 1,
        layers: Sequence[Conv] = FOUR_LAYER,
        *,
        width: float = 1.0,
        activation: Activation = "swish",
        unit_filters: bool = True,
        batch_norm: BatchNorm = False,
        pool_first: bool = False,
    ) -> None:
        super().__init__()
        convolution = UnitConv2d if unit_filters else nn.Conv2d
        # The paper's one batch norm follows the first pooling.
        normalised = next((index for index, layer in enumerate(layers) if layer.pool), 0)
        for index, layer in enumerate(layers):
            filters = max(1, round(layer.filters * width))
            self.append(convolution(channels, filters, layer.kernel))
            after: list[nn.Module] = [Swish() if activation == "swish" else nn.ReLU()]
            if layer.pool:
                after.insert(0 if pool_first else 1, nn.MaxPool2d(2))
            if batch_norm == "every":
                after.insert(int(layer.pool and pool_first), nn.BatchNorm2d(filters))
            self.extend(after)
            if batch_norm is True and index == normalised:
                self.append(nn.BatchNorm2d(filters))
            channels = filters
        self.out_channels = channels

    def forward(self, input: Tensor) -> Tensor:
        # Convolution and pooling are much faster with channels last. `contiguous` would leave a
        # one-channel batch as it is, and the first convolution would then choose channels first.
        features = input.clone(memory_format=torch.channels_last)
        for layer in self:
            features = layer(features)
        return features


def receptive_field(layers: Sequence[Conv]) -> tuple[int, int]:
    """The side of the window that one output position sees, and the step between windows."""
    side, stride = 1, 1
    for layer in layers:
        side += (layer.kernel - 1) * stride
        if layer.pool:
            side, stride = side + stride, stride * 2
    return side, stride


def output_side(layers: Sequence[Conv], side: int) -> int:
    """The features' side for an input of this side; below 1 if the input is too small."""
    field, stride = receptive_field(layers)
    return math.floor((side - field) / stride) + 1


def deepened(layers: Sequence[Conv], side: int) -> tuple[Conv, ...]:
    """Add pooled layers until an input of this side gives features at most 8 wide."""
    while output_side(layers, side) > 8:
        layers = (*layers, Conv(128, 3, pool=True))
    return tuple(layers)


class Standardize(nn.Module):
    """Sec. E.3: standardise each image, clip it to ±2 and map that range back to [0, 1]."""

    def forward(self, images: Tensor) -> Tensor:
        variance, mean = torch.var_mean(images, (1, 2, 3), correction=0, keepdim=True)
        return ((images - mean) / floored_root(variance)).clamp(-2, 2) / 4 + 0.5


class ConstantChannel(nn.Module):
    """Appends a constant to each residual, whose length a cosine would otherwise ignore.

    Not in the paper. A short residual is noise, whichever way it points, and a plain background has
    only short ones. A good part's longer residuals have a length of about 1.
    """

    VALUE = 3.0

    def forward(self, residuals: Tensor) -> Tensor:
        return F.pad(residuals.movedim(1, -1), (0, 1), value=self.VALUE).movedim(-1, 1)


class BackgroundMask(nn.Module):
    """Replaces each background cell of a backbone's features by the average one.

    Not in the paper. Those cells are then the same in every image, and no component gains by
    matching them. Until it is fitted, no cell is background.
    """

    weight: Tensor
    bias: Tensor
    average: Tensor

    def __init__(self, depth: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(depth))
        self.register_buffer("bias", torch.tensor(-1.0))
        self.register_buffer("average", torch.zeros(depth))

    @property
    def is_fitted(self) -> bool:
        return bool(self.weight.any())

    def forward(self, features: Tensor) -> Tensor:
        if self.training and not self.is_fitted:
            return features
        cells = features.movedim(1, -1)
        return cells.lerp(
            self.average.to(cells), self.share(features)[..., None].to(cells)
        ).movedim(-1, 1)

    def share(self, features: Tensor) -> Tensor:
        """How far each cell is replaced: N × H × W, which is 1 where background is the likelier.

        It is a ramp, since at a step two engines' last digits could give different answers.
        """
        return (features.movedim(1, -1) @ self.weight + self.bias + 1).clamp(0, 1)
