"""Models of the timm library."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import timm
import torch
from timm.data import resolve_model_data_config
from timm.models import Eva, VisionTransformer
from torch import Tensor, nn

from partwise.backbones.backbone import CONFIG, Backbone
from partwise.backbones.frozen import BackboneOutput
from partwise.backbones.preprocessing import Normalisation
from partwise.core.errors import bad_setting
from partwise.core.seeding import seeded

_PLAIN_FAMILIES = ("deit", "eva", "vision_transformer")


class TimmBackbone(Backbone):
    @classmethod
    def open(cls, folder: Path, normalisation: Normalisation | None) -> Self:
        name = json.loads((folder / CONFIG).read_bytes())["architecture"]
        is_plain = timm.models.is_model_in_modules(name, _PLAIN_FAMILIES)
        options = {"dynamic_img_size": True} if is_plain else {}
        with seeded():  # timm draws random weights before it loads the real ones.
            model: Any = timm.create_model(f"local-dir:{folder}", pretrained=True, **options)
        if not hasattr(model, "forward_intermediates"):
            raise ValueError(f"timm gives no grid of features for {name}")
        model.reset_classifier(0)
        published = resolve_model_data_config(model)
        default = Normalisation(tuple(published["mean"]), tuple(published["std"]))
        return cls(model, normalisation or default)

    @classmethod
    def save_model(cls, model: Any, folder: Path) -> nn.Module:
        model_args = _arguments(model)
        timm.models.save_for_hf(model, folder, model_args=model_args, safe_serialization=True)
        trunk: nn.Module = model
        return trunk

    @property
    def patch_size(self) -> int | None:
        return int(self.model.patch_embed.patch_size[0]) if _is_plain(self.model) else None

    @property
    def blocks(self) -> list[nn.Module]:
        stages = (self.model.get_submodule(info["module"]) for info in self.model.feature_info)
        stacks = (getattr(stage, "blocks", stage) for stage in stages)
        return [
            block
            for stack in stacks
            for block in (stack if isinstance(stack, nn.Sequential | nn.ModuleList) else [stack])
            if list(block.parameters())
        ]

    @property
    def architecture(self) -> dict[str, Any]:
        arguments = timm.models.get_model_args(self.model, _arguments(self.model))
        return {"architecture": self.model.pretrained_cfg["architecture"], **arguments}

    def fit_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """Some models, such as Swin, take only the size that they were built for."""
        config = timm.models.get_model_input_config(self.model)
        _, height, width = config["input_size"]
        return (height, width) if config["fixed_input_size"] else super().fit_size(size)

    def read(self, normalised: Tensor, depths: Sequence[int]) -> list[BackboneOutput]:
        is_plain = _is_plain(self.model)
        indices = [depth - 1 for depth in depths] if is_plain else 1  # 1 means the last stage.
        has_norm = hasattr(self.model, "norm")
        options = {"indices": indices, "norm": has_norm, "intermediates_only": True}
        if is_plain and self.model.cls_token is not None:
            found = self.model.forward_intermediates(
                normalised, return_prefix_tokens=True, **options
            )
            return [(grid, tokens[:, 0]) for grid, tokens in found]
        found = self.model.forward_intermediates(normalised, **options)
        return [(grid, grid.mean((2, 3))) for grid in found]

    def cut_(self, depth: int) -> None:
        whole = self.depth
        del self.model.blocks[depth:], self.model.feature_info[depth:]
        # A few architectures have a setting or a tensor that spans all blocks.
        with suppress(AssertionError), seeded(), torch.device("meta"):
            arguments = self.architecture
            rebuilt = timm.create_model(arguments.pop("architecture"), **arguments)
            if _shapes(rebuilt) == _shapes(self.model):
                return
        raise bad_setting(
            f"This timm backbone can't be cut to {depth} blocks, because the saved model would not "
            f"open again. Use all its blocks, with the setting depth={whole}."
        )

    def unfuse_attention_(self) -> None:
        for module in self.model.modules():
            if hasattr(module, "fused_attn"):
                module.fused_attn = False


def repository_of(name: str) -> str:
    """timm's short names, such as timm/resnet18, stand for its default weights."""
    short = name.removeprefix("timm/")
    published = None if "." in short else timm.models.get_pretrained_cfg(short)
    return str(published.hf_hub_id) if published and published.hf_hub_id else name


def _is_plain(model: Any) -> bool:
    return isinstance(model, Eva | VisionTransformer) and bool(model.dynamic_img_size)


def _shapes(model: nn.Module) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in model.state_dict().items()}


def _arguments(model: Any) -> dict[str, int]:
    """timm remembers how it built a model, but not that blocks were removed."""
    return {"depth": len(model.blocks)} if _is_plain(model) else {}
