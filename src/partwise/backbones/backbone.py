"""A frozen pretrained network as a map from images to a grid of features."""

import hashlib
import json
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor, nn

from partwise.errors import InputError

TRANSFORMERS = ("dinov2", "dinov2_with_registers", "dinov3_vit", "vit")
CONVOLUTIONAL = ("convnext", "convnextv2", "regnet", "resnet")


@dataclass(frozen=True)
class Normalisation:
    """Per channel, applied to images in [0, 1]. The defaults are ImageNet's."""

    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)


class Backbone(nn.Module):
    """Images (N × channels × H × W in [0, 1]) to features (N × D × rows × columns)."""

    mean: Tensor
    std: Tensor

    def __init__(self, model: Any, normalisation: Normalisation) -> None:
        super().__init__()
        self.model = model.eval().requires_grad_(False)
        self.normalisation = normalisation
        self.whitening: nn.Module = nn.Identity()  # Training may fit one.
        self.register_buffer("mean", torch.tensor(normalisation.mean)[:, None, None])
        self.register_buffer("std", torch.tensor(normalisation.std)[:, None, None])

    @property
    def channels(self) -> int:
        return int(self.model.config.num_channels)

    @property
    def patch_size(self) -> int | None:
        config = self.model.config
        return int(config.patch_size) if config.model_type in TRANSFORMERS else None

    def fit_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """The nearest size of whole patches. A transformer would silently crop the remainder."""
        step = self.patch_size or 1
        height, width = (max(1, math.floor(side / step + 0.5)) * step for side in size)
        return height, width

    @torch.no_grad()
    def feature_shape(self, size: tuple[int, int]) -> tuple[int, int, int]:
        try:
            features = self(torch.zeros(1, self.channels, *size, device=self.mean.device))
        except RuntimeError as error:
            raise InputError(
                f"The backbone can't take images of {size[0]}x{size[1]} pixels ({error}). "
                "Choose another --image-size.",
                kind="bad_setting",
            ) from error
        _, depth, rows, columns = features.shape
        return depth, rows, columns

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.whitening(self.features_and_embedding(images)[0])
        return features

    def features_and_embedding(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The features before whitening, and the whole image's embedding (N × D)."""
        # The plain ViT alone must be asked to accept other sizes than its own.
        resizable = {"interpolate_pos_encoding": True} if self._is("vit") else {}
        hidden = self.model((images - self.mean) / self.std, **resizable).last_hidden_state
        if self.patch_size is None:
            return hidden, hidden.mean((2, 3))
        rows, columns = (side // self.patch_size for side in images.shape[2:])
        # The class token and any register tokens come first.
        patches = hidden[:, -rows * columns :].unflatten(1, (rows, columns))
        return patches.permute(0, 3, 1, 2), hidden[:, 0]

    def unfreeze_(self, blocks: int) -> list[Tensor]:
        """Let the last blocks train, and return their parameters."""
        tuned = _blocks(self.model)[-blocks:]
        return [one for block in tuned for one in block.requires_grad_().parameters()]

    def freeze_(self) -> None:
        self.model.requires_grad_(False).zero_grad()
        vars(self).pop("digest", None)

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, so that a user's training loop can't move batch norm."""
        return super().train(False)

    @cached_property
    def digest(self) -> str:
        """Identifies what the pretrained model computes, whatever it or its tensors are called."""
        tensors = sorted(
            hashlib.sha256(tensor.cpu().contiguous().numpy().tobytes()).hexdigest()
            for tensor in self.model.state_dict().values()
        )
        incidental = ("architectures", "transformers_version", "id2label", "label2id", "dtype")
        architecture = {
            key: value
            for key, value in self.model.config.to_diff_dict().items()
            if key not in incidental and not key.startswith("_")
        }
        description = [tensors, architecture, self.normalisation.mean, self.normalisation.std]
        return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()

    def _is(self, model_type: str) -> bool:
        return bool(self.model.config.model_type == model_type)


def _blocks(module: nn.Module) -> list[nn.Module]:
    """transformers calls the residual block of each supported architecture a layer."""
    if type(module).__name__.endswith("Layer"):
        return [module]
    return [block for child in module.children() for block in _blocks(child)]
