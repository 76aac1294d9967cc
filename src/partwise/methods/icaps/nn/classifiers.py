"""C_C, the only network that prediction runs: images to one capsule per class (N × C × L)."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.core.classifier import Choice, Terms
from partwise.core.outputs import Kind
from partwise.methods.icaps.nn.capsules import CapsuleCell, DynamicRouting, Shape, length, squash

ImageShape = tuple[int, int, int]  # channels, height, width

SMALL_CELLS = (Shape(8, 4), Shape(8, 8))
FULL_CELLS = (Shape(32, 4), Shape(32, 8), Shape(32, 8), Shape(32, 8))
PRIMARY = Shape(8, 8)
STEM_CHANNELS = 32
LARGEST_STEM_SIDE = 16


class ConceptClassifier(nn.Module, ABC):
    """C_C. Its last layer is named `routing`, unless it overrides `classify`."""

    routing: nn.Module

    @abstractmethod
    def features(self, inputs: Tensor, /) -> Tensor:
        """What the last layer reads. For routing, these are capsules: N × capsules × dim."""

    def classify(self, features: Tensor) -> Tensor:
        capsules: Tensor = self.routing(features)
        return capsules

    def forward(self, inputs: Tensor) -> Tensor:
        return self.classify(self.features(inputs))

    def scores(self, inputs: Tensor) -> Tensor:
        return length(self(inputs))

    def concepts_of(self, inputs: Tensor) -> Tensor:
        return longest(self(inputs))

    def assess(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(inputs)
        return length(self.classify(features)), features.flatten(1)

    def explain(self, inputs: Tensor, choose: Choice, dtype: torch.dtype) -> Terms:
        """Concept l holds cₗ²/‖c‖ of a capsule's length."""
        features = self.features(inputs)
        capsules = self.classify(features)
        scores, precise = length(capsules), capsules.to(dtype)
        shares = precise.square() / length(precise, keepdim=True)
        labels, rivals = choose(scores)
        contributions = selected(shares, labels) - selected(shares, rivals)
        kinds = torch.full_like(contributions, int(Kind.CONCEPT), dtype=torch.long)
        values = selected(capsules, labels)
        return Terms(scores, features.flatten(1), contributions, values, kinds, None)

    def locate(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """c, each element of which describes the whole image."""
        concepts = self.concepts_of(inputs)
        return concepts, torch.tensor([0.0, 0.0, 1.0, 1.0]).expand(*concepts.shape, 4)


class CapsuleClassifier(ConceptClassifier):
    """C_C as in DeepCaps. `small` and `full` build the usual two.

    Args:
        stem: The convolutions that come first.
        image_shape: Channels, height and width.
        cells: The shape of each `CapsuleCell`. The last one has 3D routing.
        classes: The number of class capsules.
        concepts: The size of each.
        routed_cells: How many of the last cells are routed to the classes.
        batch_norm: Normalise inside the cells.
    """

    def __init__(
        self,
        stem: nn.Module,
        image_shape: ImageShape,
        cells: Sequence[Shape],
        classes: int,
        concepts: int,
        *,
        routed_cells: int = 1,
        batch_norm: bool = False,
    ) -> None:
        super().__init__()
        self.stem, self.routed_cells = stem, routed_cells
        self.cells = nn.ModuleList()
        channels, height, width = output_shape(stem, image_shape)
        counts = []
        for number, shape in enumerate(cells, 1):
            routed = number == len(cells)
            self.cells.append(CapsuleCell(channels, shape, routed=routed, batch_norm=batch_norm))
            channels, height, width = shape.channels, -(-height // 2), -(-width // 2)
            counts.append(shape.types * height * width)
        self.dim = cells[-1].dim
        self.routing = DynamicRouting(sum(counts[-routed_cells:]), self.dim, classes, concepts)

    @classmethod
    def small(cls, image_shape: ImageShape, classes: int, concepts: int) -> Self:
        """Two cells of 8 types, with batch norm: minutes on a CPU."""
        stem = small_stem(image_shape)
        return cls(stem, image_shape, SMALL_CELLS, classes, concepts, batch_norm=True)

    @classmethod
    def full(cls, image_shape: ImageShape, classes: int, concepts: int) -> Self:
        """DeepCaps: a 128-channel stem and four cells of 32 types, the last two routed."""
        stem = _block(image_shape[0], 128, kernel=3, stride=1)
        return cls(stem, image_shape, FULL_CELLS, classes, concepts, routed_cells=2)

    def features(self, images: Tensor) -> Tensor:
        maps = [self.stem(_channels_last(images))]
        for cell in self.cells:
            maps.append(cell(maps[-1]))
        routed = [map_.reshape(map_.shape[0], self.dim, -1) for map_ in maps[-self.routed_cells :]]
        return torch.cat(routed, 2).transpose(1, 2)


class ConvClassifier(ConceptClassifier):
    """The ablation's C_C: a CNN on `image_shape`, squashed into `classes` × `concepts`."""

    def __init__(self, image_shape: ImageShape, classes: int, concepts: int) -> None:
        super().__init__()
        self.classes = classes
        self.network = PlainCNN(image_shape, classes * concepts)

    @property
    def stem(self) -> nn.Module:
        return self.network.body[0]

    def features(self, images: Tensor) -> Tensor:
        return self.network.features(images)

    def classify(self, features: Tensor) -> Tensor:
        return squash(self.network.head(features).unflatten(1, (self.classes, -1)))


class CellClassifier(ConceptClassifier):
    """C_C on a backbone's cells: N × `depth` × any H × W to N × `classes` × `concepts`.

    One linear layer turns each cell into primary capsules. Both their maximum and their mean over
    the image are routed to the classes, so neither a small mark nor a texture is lost.
    """

    def __init__(self, depth: int, classes: int, concepts: int) -> None:
        super().__init__()
        self.primary = nn.Linear(depth, PRIMARY.channels)
        self.norm = nn.BatchNorm1d(2 * PRIMARY.channels)
        self.routing = DynamicRouting(2 * PRIMARY.types, PRIMARY.dim, classes, concepts)

    def features(self, cells: Tensor) -> Tensor:
        responses = self.primary(cells.flatten(2).mT)
        pooled = self.norm(torch.cat([responses.max(1).values, responses.relu().mean(1)], 1))
        return squash(pooled.unflatten(1, (-1, PRIMARY.dim)))


class MarkClassifier(nn.Module):
    """Images to logits by global max pooling, so that its `stem` learns to find small marks."""

    def __init__(self, image_shape: ImageShape, classes: int) -> None:
        super().__init__()
        self.stem, self.head = small_stem(image_shape), nn.Linear(STEM_CHANNELS, classes)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.stem(_channels_last(images)).flatten(2).max(2).values)
        return logits


class PlainCNN(nn.Module):
    """The small capsule classifier's size, in ordinary convolutions: images to logits."""

    def __init__(self, image_shape: ImageShape, outputs: int) -> None:
        super().__init__()
        self.body, channels = nn.Sequential(small_stem(image_shape)), STEM_CHANNELS
        for shape in SMALL_CELLS:
            for stride in (2, 1, 1):
                self.body.append(_block(channels, shape.channels, kernel=3, stride=stride))
                channels = shape.channels
        _, height, width = output_shape(self.body, image_shape)
        self.head = nn.Linear(channels * height * width, outputs)

    def features(self, images: Tensor) -> Tensor:
        features: Tensor = self.body(_channels_last(images)).flatten(1)
        return features

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(images))
        return logits


def small_stem(image_shape: ImageShape) -> nn.Sequential:
    """Convolutions with batch norm, which halve the image until it is at most 16 px."""
    channels, *size = image_shape
    side = -(-max(size) // 2)
    stem = nn.Sequential(_block(channels, STEM_CHANNELS, kernel=5, stride=2))
    while len(stem) < 2 or side > LARGEST_STEM_SIDE:
        stride = 2 if side > LARGEST_STEM_SIDE else 1
        stem.append(_block(STEM_CHANNELS, STEM_CHANNELS, kernel=3, stride=stride))
        side = -(-side // stride)
    return stem


@torch.no_grad()
def output_shape(layers: nn.Module, image_shape: ImageShape) -> ImageShape:
    training = layers.training
    _, channels, height, width = layers.eval()(torch.zeros(1, *image_shape)).shape
    layers.train(training)
    return channels, height, width


def selected(capsules: Tensor, labels: Tensor) -> Tensor:
    """c: each image's capsule of the given class, N × L."""
    return (capsules * F.one_hot(labels, capsules.shape[1])[:, :, None]).sum(1)


def longest(capsules: Tensor) -> Tensor:
    """c at test time."""
    return selected(capsules, length(capsules).argmax(1))


def _block(inputs: int, outputs: int, *, kernel: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def _channels_last(images: Tensor) -> Tensor:
    # `contiguous` would leave a one-channel batch as it is, and the slower layout would be chosen.
    return images.clone(memory_format=torch.channels_last)
