"""The five networks beside the classifier: E, G, D_G with C_G, and D_CR.

They share these arguments: `image_shape` is channels, height and width; `concepts` and `residuals`
are the sizes of c and r; `classes` is their number; and `width` scales every layer. The paper's
supplement, which has the networks' sizes, isn't public, so the sizes here are our own.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.methods.icaps.nn.classifiers import ImageShape

SLOPE = 0.2
# Shuffling blocks of pixels into channels is several times faster on a CPU than strides are.
BLOCK = 4
SMALLEST_MAP = 8  # Images are halved down to this side or less, and drawn up from there.
CONCEPT_SCALE = 3.0  # c lies in the unit ball, and r is standard normal.
LOG_VARIANCE_BOUND = 12.0


class Encoder(nn.Module):
    """E: images to the mean and log-variance of r, each N × `residuals`.

    With `concepts` above 0, E also reads c, so that r needn't repeat what c holds.
    """

    def __init__(
        self, image_shape: ImageShape, residuals: int, *, concepts: int = 0, width: int = 16
    ) -> None:
        super().__init__()
        hidden = 12 * width
        self.trunk = _Trunk(image_shape, width, hidden)
        self.condition = nn.Linear(concepts, hidden) if concepts else None
        self.head = nn.Sequential(
            _activation(),
            nn.Linear(hidden, hidden),
            _activation(),
            nn.Linear(hidden, 2 * residuals),
        )

    def forward(self, images: Tensor, concepts: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = self.head[-1](self.features(images, concepts)).chunk(2, 1)
        return mean, log_variance.clamp(-LOG_VARIANCE_BOUND, LOG_VARIANCE_BOUND)

    def features(self, images: Tensor, concepts: Tensor) -> Tensor:
        """What the last layer reads."""
        hidden = self.trunk(images)
        if self.condition is not None:
            hidden = hidden + self.condition(CONCEPT_SCALE * concepts.detach())
        features: Tensor = self.head[:-1](hidden)
        return features


class Generator(nn.Module):
    """G: c ⊕ r to images in [0, 1]. It is convolutional, as an MLP paints watermarks for D_CR."""

    def __init__(
        self, image_shape: ImageShape, concepts: int, residuals: int, *, width: int = 16
    ) -> None:
        super().__init__()
        channels, *self.size = image_shape
        halvings, rows, columns = _smallest_map(image_shape)
        depth, hidden = 2 * width, 12 * width
        self.seed = nn.Sequential(
            nn.Linear(concepts + residuals, hidden),
            _activation(),
            nn.Linear(hidden, hidden),
            _activation(),
            nn.Linear(hidden, rows * columns * depth),
            _activation(),
            nn.Unflatten(1, (rows, columns, depth)),
        )
        self.draw = nn.Sequential()
        for factor in [2] * halvings or [1]:
            upsampling = [_conv(depth, depth * factor**2), nn.PixelShuffle(factor), _activation()]
            self.draw.extend(upsampling)
        self.draw.extend([_conv(depth, channels * BLOCK**2), nn.PixelShuffle(BLOCK)])

    @torch.no_grad()
    def start_at_(self, images: Tensor) -> None:
        """Start from these images' mean colour.

        From grey, mostly black images push every logit so far down that the sigmoid never recovers.
        """
        logits = images.mean((0, 2, 3)).logit(eps=0.01)
        self.draw[-2].get_parameter("bias").copy_(logits.repeat_interleave(BLOCK**2))

    def forward(self, concepts: Tensor, residuals: Tensor) -> Tensor:
        maps = self.seed(torch.cat([CONCEPT_SCALE * concepts, residuals], 1)).permute(0, 3, 1, 2)
        logits: Tensor = self.draw(maps)[:, :, : self.size[0], : self.size[1]]
        return logits.sigmoid()


class Critic(nn.Module):
    """D_G and C_G, which share all but their last layer: realness (N) and class logits (N × C)."""

    def __init__(self, image_shape: ImageShape, classes: int, *, width: int = 16) -> None:
        super().__init__()
        self.shared = nn.Sequential(_Trunk(image_shape, width, 8 * width), _activation())
        self.realness = nn.Linear(8 * width, 1)
        self.classes = nn.Linear(8 * width, classes)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.shared(images)
        return self.realness(hidden).squeeze(1), self.classes(hidden)


class ChangeDetector(nn.Module):
    """D_CR: two images to logits (N × L) for the one concept in which they differ.

    The images are downsampled and, in training, noised, so G can't signal the answer with specks.
    """

    SIDE = 14
    NOISE = 0.05

    def __init__(self, image_shape: ImageShape, concepts: int, *, width: int = 16) -> None:
        super().__init__()
        channels, *size = image_shape
        self.step = max(1, min(size) // self.SIDE)
        values = 2 * channels * math.prod(side // self.step for side in size)
        self.layers = nn.Sequential(
            nn.Flatten(),
            nn.Linear(values, 8 * width),
            _activation(),
            nn.Linear(8 * width, concepts),
        )

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        pair = F.avg_pool2d(torch.cat([first, second], 1), self.step)
        if self.training:
            pair = pair + self.NOISE * torch.randn(pair.shape).to(pair.device)
        logits: Tensor = self.layers(pair)
        return logits


class _Trunk(nn.Module):
    """Convolutions over blocks of pixels, and a linear layer: images to N × `outputs`."""

    def __init__(self, image_shape: ImageShape, width: int, outputs: int) -> None:
        super().__init__()
        halvings, rows, columns = _smallest_map(image_shape)
        channels, *size = image_shape
        step, depth = BLOCK * 2**halvings, 2 * width
        self.padding = (0, columns * step - size[1], 0, rows * step - size[0])
        first = _conv(channels * BLOCK**2, depth, kernel=1 if halvings else 3)
        self.layers = nn.Sequential(nn.PixelUnshuffle(BLOCK), first, _activation())
        for _ in range(halvings):
            self.layers.extend([nn.PixelUnshuffle(2), _conv(4 * depth, depth), _activation()])
        self.linear = nn.Linear(depth * rows * columns, outputs)

    def forward(self, images: Tensor) -> Tensor:
        if any(self.padding):
            images = F.pad(images, self.padding)
        maps = self.layers(images.clone(memory_format=torch.channels_last))
        outputs: Tensor = self.linear(maps.permute(0, 2, 3, 1).flatten(1))
        return outputs


def _smallest_map(image_shape: ImageShape) -> tuple[int, int, int]:
    """How often the map of blocks is halved, and its rows and columns then."""
    _, height, width = image_shape
    halvings = max(0, math.ceil(math.log2(max(height, width) / BLOCK / SMALLEST_MAP)))
    step = BLOCK * 2**halvings
    return halvings, math.ceil(height / step), math.ceil(width / step)


def _conv(inputs: int, outputs: int, kernel: int = 3) -> nn.Module:
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)


def _activation() -> nn.Module:
    return nn.LeakyReLU(SLOPE)
