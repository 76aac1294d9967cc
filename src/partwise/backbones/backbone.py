"""A frozen pretrained network as a map from images to a grid of features."""

import copy
import hashlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from partwise.backbones.frozen import BackboneOutput, FrozenBackbone
from partwise.backbones.preprocessing import Normalisation
from partwise.core.errors import bad_setting
from partwise.core.wording import argument, counted

CONFIG, WEIGHTS = "config.json", "model.safetensors"
PREPROCESSOR = "preprocessor_config.json"
PROCESSOR = "processor_config.json"


class Backbone(nn.Module, ABC):
    """Images (N × channels × H × W in [0, 1]) to features (N × D × rows × columns).

    Each library has an adapter: a subclass that holds its `model` and fills in the abstract
    methods.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, model: Any, normalisation: Normalisation) -> None:
        super().__init__()
        self.model = model.eval().requires_grad_(False)
        self.normalisation = normalisation
        self.whitening: nn.Module = nn.Identity()  # Training may fit one.
        self.register_buffer("mean", torch.tensor(normalisation.mean)[:, None, None])
        self.register_buffer("std", torch.tensor(normalisation.std)[:, None, None])

    @classmethod
    @abstractmethod
    def open(cls, folder: Path, normalisation: Normalisation | None) -> Self:
        """Load a folder offline, running none of its code. It gives the default normalisation."""

    @classmethod
    @abstractmethod
    def save_model(cls, model: Any, folder: Path) -> nn.Module:
        """Save a model in its library's format, and return the trunk that gives the features."""

    @property
    @abstractmethod
    def patch_size(self) -> int | None:
        """None unless the model is a plain transformer, whose blocks all give the same grid."""

    @property
    @abstractmethod
    def blocks(self) -> Sequence[nn.Module]: ...

    @property
    @abstractmethod
    def architecture(self) -> dict[str, Any]:
        """The settings that, with the weights, decide what the model computes."""

    @abstractmethod
    def read(self, normalised: Tensor, depths: Sequence[int]) -> list[BackboneOutput]:
        """`at_depths`, for images that are normalised already."""

    @abstractmethod
    def cut_(self, depth: int) -> None:
        """Remove a plain transformer's later blocks."""

    @abstractmethod
    def unfuse_attention_(self) -> None:
        """Compute attention with plain matrix products."""

    @property
    def channels(self) -> int:
        return len(self.normalisation.mean)

    @property
    def depth(self) -> int:
        return len(self.blocks)

    def truncated(self, depth: int | None) -> Self:
        """A backbone of only the first `depth` blocks and the final norm."""
        if depth is None or depth == self.depth:
            return self
        if depth > self.depth:
            blocks = counted(self.depth, "block")
            raise bad_setting(f"The backbone has only {blocks}. Lower the setting depth={depth}.")
        if self.patch_size is None:
            raise bad_setting(
                f"This backbone must be used whole. Leave out the setting depth={depth}, which is "
                "for vision transformers such as DINOv2."
            )
        shorter = type(self)(copy.deepcopy(self.model), self.normalisation)
        shorter.cut_(depth)
        return shorter

    def fit_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """The nearest size of whole patches. A transformer would silently crop the remainder."""
        step = self.patch_size or 1
        height, width = (max(1, math.floor(side / step + 0.5)) * step for side in size)
        return height, width

    @torch.no_grad()
    def feature_shape(self, size: tuple[int, int]) -> tuple[int, int, int]:
        if (step := self.patch_size) and size != (step, step):  # One patch tells it much sooner.
            return self.feature_shape((step, step))[0], size[0] // step, size[1] // step
        try:
            features = self(torch.zeros(1, self.channels, *size, device=self.mean.device))
        except (AssertionError, RuntimeError) as error:
            raise bad_setting(
                f"The backbone can't take images of {size[0]}x{size[1]} pixels ({error}). "
                f"Choose another {argument('image_size')}."
            ) from error
        _, channels, rows, columns = features.shape
        return channels, rows, columns

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.whitening(self.features_and_embedding(images)[0])
        return features

    def features_and_embedding(self, images: Tensor) -> BackboneOutput:
        """The features before whitening, and the whole image's embedding (N × D)."""
        return self.at_depths(images, [self.depth])[0]

    def at_depths(self, images: Tensor, depths: Sequence[int]) -> list[BackboneOutput]:
        """From one pass, the features and embedding of the backbone truncated at each depth."""
        return self.read((images - self.mean) / self.std, depths)

    @cached_property
    def frozen(self) -> FrozenBackbone:
        """The fast way to run it, wherever no gradient is needed."""
        return FrozenBackbone(self)

    def infer(self, images: Tensor, *, bfloat16: bool = False) -> Tensor:
        """`forward`, without gradients."""
        features: Tensor = self.whitening(self.frozen(images, bfloat16=bfloat16)[0][0])
        return features

    def __getstate__(self) -> dict[str, Any]:
        """A copy may be changed or moved, so it traces itself anew."""
        return {name: value for name, value in vars(self).items() if name != "frozen"}

    def unfreeze_(self, blocks: int) -> list[Tensor]:
        """Let the last blocks train, and return their parameters."""
        tuned = self.blocks[-blocks:]
        return [parameter for block in tuned for parameter in block.requires_grad_().parameters()]

    def freeze_(self) -> None:
        self.model.requires_grad_(False).zero_grad()
        for outdated in ("digest", "frozen"):
            vars(self).pop(outdated, None)

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, so that a user's training loop can't move batch norm."""
        return super().train(False)

    @cached_property
    def digest(self) -> str:
        """A hash of the weights, architecture and normalisation. Names don't affect it."""
        tensors = sorted(
            hashlib.sha256(tensor.cpu().contiguous().numpy().tobytes()).hexdigest()
            for tensor in self.model.state_dict().values()
        )
        description = [tensors, self.architecture, self.normalisation.mean, self.normalisation.std]
        return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()
