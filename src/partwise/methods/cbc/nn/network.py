"""The whole network: extract features, detect components, pool, reason."""

import copy
from collections.abc import Callable
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.methods.cbc.nn.components import Components, evaluating
from partwise.methods.cbc.nn.detection import Detection
from partwise.methods.cbc.nn.extractors import Standardize
from partwise.methods.cbc.nn.folded_reasoning import folded
from partwise.methods.cbc.nn.reasoning import Reasoning

Pooling = int | Literal["global"]


class CBC(nn.Module):
    """A Classification-By-Components network: images (N × channels × H × W) to p (N × C).

    Call `project_` after each optimiser step.

    Args:
        extractor: Any module from images to feature maps.
        components: What is looked for in those features.
        detection: From features to each component's detection probability at each position.
        reasoning: From the pooled detections to p.
        pooling: The size and stride of the detections' max pooling, or "global".
        standardize: Apply `Standardize` to the images, but not to the components.
    """

    def __init__(
        self,
        extractor: nn.Module,
        components: Components,
        detection: Detection,
        reasoning: Reasoning,
        *,
        pooling: Pooling = 1,
        standardize: bool = False,
    ) -> None:
        super().__init__()
        self.prepare = Standardize() if standardize else nn.Identity()
        self.extractor = extractor
        self.components = components
        self.detection = detection
        self.reasoning = reasoning
        self.pooling = pooling

    def features(self, images: Tensor) -> Tensor:
        features: Tensor = self.extractor(self.prepare(images))
        return features

    def detect(self, images: Tensor) -> Tensor:
        """d before pooling: N × K × H′ × W′."""
        detections: Tensor = self.detection(self.features(images), self.component_features())
        return detections

    def component_features(self) -> Tensor:
        features: Tensor = self.components(self.extractor)
        return features.float() if features.dtype in (torch.float16, torch.bfloat16) else features

    def classify(self, features: Tensor) -> Tensor:
        """p from the extractor's output."""
        components = self.component_features()
        # Half precision rounds ε to 0 and overflows the norms, so only the extractor may use it.
        with torch.autocast(features.device.type, enabled=False):
            features = features.to(components.dtype)
            detections = _pooled_detection(self.detection, features, components, self.pooling)
            hypotheses: Tensor = self.reasoning(detections)
        return hypotheses

    def forward(self, images: Tensor) -> Tensor:
        return self.classify(self.features(images))

    def project_(self) -> None:
        """Restore every constraint: on the filters, the components and the reasoning."""
        projection(self)()

    def fold(self) -> "FoldedCBC":
        """A frozen copy for inference, which no longer runs the components' path."""
        return FoldedCBC(self)


class FoldedCBC(nn.Module):
    """A frozen copy of `network`, with its component features and reasoning computed once."""

    component_features: Tensor

    def __init__(self, network: CBC) -> None:
        super().__init__()
        self.extractor = copy.deepcopy(nn.Sequential(network.prepare, network.extractor))
        self.detection = copy.deepcopy(network.detection)
        self.pooling = network.pooling
        with torch.no_grad(), evaluating(network):
            self.reasoning = folded(*network.reasoning.weights())
            features = network.component_features().detach().clone()
        self.register_buffer("component_features", features)
        self.eval().requires_grad_(False)

    @property
    def positive(self) -> Tensor:
        """α·r̄⁺: C × stacks × K × h × w."""
        return self.reasoning.whole(self.reasoning.positive)

    @property
    def negative(self) -> Tensor:
        """α·r̄⁻, in the same shape."""
        return self.reasoning.whole(self.reasoning.negative)

    def detect(self, images: Tensor) -> Tensor:
        """d before pooling: N × K × H′ × W′."""
        detections: Tensor = self.detection(self.extractor(images), self.component_features)
        return detections

    def forward(self, images: Tensor) -> Tensor:
        return self.classify(self.extractor(images))

    def classify(self, features: Tensor) -> Tensor:
        """p from the extractor's output."""
        pooled = _pooled_detection(self.detection, features, self.component_features, self.pooling)
        maps: Tensor = self.reasoning(pooled)
        return maps.amax((2, 3, 4))


def pool(detections: Tensor, pooling: Pooling) -> tuple[Tensor, Tensor]:
    """Pooled detections, and for each the flat index of the position that it came from."""
    # Not max_pool2d's own indices, which TensorRT and WebGPU can't give.
    if pooling == "global":
        pooled, sources = detections.flatten(2).max(2)
        return pooled[:, :, None, None], sources[:, :, None, None]
    height, width = detections.shape[2:]
    cells = torch.arange(height * width, device=detections.device).view(height, width)
    down, across = height // pooling, width // pooling
    cells = cells[: down * pooling, : across * pooling].reshape(down, pooling, across, pooling)
    windows = cells.transpose(1, 2).flatten(2)
    in_windows = detections.flatten(2).index_select(2, windows.flatten())
    pooled, best = in_windows.unflatten(2, windows.shape).max(4)
    return pooled, windows[:, :, 0] + windows[0, 0][best]


def _pooled_detection(
    detection: Detection, features: Tensor, components: Tensor, pooling: Pooling
) -> Tensor:
    if pooling == "global":
        return detection.strongest(features, components)
    similarity = detection.similarity(features, components)
    # The probability rises with the similarity, so pooling first gives the same for less work.
    return detection.probability(F.max_pool2d(similarity, pooling) if pooling > 1 else similarity)


def projection(network: nn.Module) -> Callable[[], None]:
    """A function that calls `project_` on each layer that has it. The layers are found once."""
    layers = [layer for layer in network.modules() if not isinstance(layer, CBC)]
    steps: list[Any] = [layer.project_ for layer in layers if hasattr(layer, "project_")]

    def project() -> None:
        for step in steps:
            step()

    return project
