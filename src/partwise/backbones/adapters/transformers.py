"""Models of the transformers library."""

import copy
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from transformers.utils import logging

from partwise.backbones.backbone import (
    CONFIG,
    PREPROCESSOR,
    PROCESSOR,
    Backbone,
)
from partwise.backbones.frozen import BackboneOutput
from partwise.backbones.preprocessing import Normalisation
from partwise.core.console import log

_HAS_HOOKS = "_output_capturing_hooks_installed"
# The attribute that holds each plain transformer's final layer norm.
_FINAL_NORMS = {
    "clip_vision_model": "post_layernorm",
    "dinov2": "layernorm",
    "dinov2_with_registers": "layernorm",
    "dinov3_vit": "norm",
    "siglip_vision_model": "post_layernorm",
    "vit": "layernorm",
}
TRANSFORMERS = tuple(_FINAL_NORMS)
CONVOLUTIONAL = ("convnext", "convnextv2", "regnet", "resnet")
TWO_TOWERS = ("clip", "siglip")  # Only the vision tower is loaded.
# These accept other image sizes only with interpolate_pos_encoding.
_FIXED_SIZE = ("clip_vision_model", "siglip_vision_model", "vit")
# Through these keys a config could make transformers fetch code or read other files.
_UNTRUSTED_KEYS = ("auto_map", "custom_pipelines", "quantization_config", "transformers_weights")
_INCIDENTAL_KEYS = ("architectures", "transformers_version", "id2label", "label2id", "dtype")
_UNUSED = ("mask_token", "num_batches_tracked")  # Weights that a checkpoint may lack.

_HALVES = Normalisation((0.5,) * 3, (0.5,) * 3)
_CLIP = Normalisation((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711))
# The other types were trained with ImageNet's statistics.
_NORMALISATIONS = {"clip_vision_model": _CLIP, "siglip_vision_model": _HALVES, "vit": _HALVES}


class TransformersBackbone(Backbone):
    @classmethod
    def open(cls, folder: Path, normalisation: Normalisation | None) -> Self:
        with quiet_transformers():
            config = _vision_config(folder)
            options: Any = {"add_pooling_layer": False} if config.model_type == "vit" else {}
            model, loaded = transformers.AutoModel.from_pretrained(
                folder,
                config=config,
                dtype=torch.float32,
                local_files_only=True,
                trust_remote_code=False,
                use_safetensors=True,
                output_loading_info=True,
                **options,
            )
        # transformers would fill in missing tensors at random, and only log it.
        if missing := [key for key in loaded["missing_keys"] if not key.endswith(_UNUSED)]:
            raise ValueError(f"its weights lack {len(missing)} tensors, such as {min(missing)}")
        channels = config.num_channels
        if normalisation is None:
            normalisation = published_normalisation(folder, config.model_type, channels)
        if len(normalisation.mean) != channels:
            raise ValueError(f"it takes {channels} channels, but doesn't give a mean for each")
        return cls(model, normalisation)

    @classmethod
    def save_model(cls, model: Any, folder: Path) -> nn.Module:
        with quiet_transformers():
            model.save_pretrained(folder)
        trunk: nn.Module = getattr(model, "vision_model", model.base_model)
        return trunk

    @property
    def patch_size(self) -> int | None:
        return int(self.model.config.patch_size) if self._kind in TRANSFORMERS else None

    @property
    def blocks(self) -> list[nn.Module]:
        return _blocks(self.model)

    @property
    def architecture(self) -> dict[str, Any]:
        return {
            key: value
            for key, value in self.model.config.to_diff_dict().items()
            if key not in _INCIDENTAL_KEYS and not key.startswith("_")
        }

    def read(self, normalised: Tensor, depths: Sequence[int]) -> list[BackboneOutput]:
        options = {"interpolate_pos_encoding": True} if self._kind in _FIXED_SIZE else {}
        if min(depths) < (last := self.depth):
            options["output_hidden_states"] = True
        output = self.model(normalised, **options)
        final = output.last_hidden_state
        if self.patch_size is None:
            return [(final, final.mean((2, 3)))]
        norm = getattr(self.model, _FINAL_NORMS[self._kind])
        if self._kind == "clip_vision_model":  # CLIP applies the norm only to the class token.
            final = norm(final)
        rows, columns = (side // self.patch_size for side in normalised.shape[2:])
        outputs = []
        for depth in depths:
            hidden = final if depth == last else norm(output.hidden_states[depth])
            # The class token and any register tokens come first.
            patches = hidden[:, -rows * columns :].unflatten(1, (rows, columns))
            embedding = hidden[:, 0]
            if self._kind == "siglip_vision_model":  # A pooling head replaces the class token.
                is_pooled = depth == last and self.model.use_head
                embedding = output.pooler_output if is_pooled else hidden.mean(1)
            outputs.append((patches.permute(0, 3, 1, 2), embedding))
        return outputs

    def __getstate__(self) -> dict[str, Any]:
        """Without the hooks that transformers leaves for hidden states, which can't be pickled."""
        state = super().__getstate__()
        if not any(_HAS_HOOKS in vars(module) for module in self.model.modules()):
            return state
        model = copy.deepcopy(self.model)
        for module in model.modules():
            vars(module).pop(_HAS_HOOKS, None)
            module._forward_hooks.clear()
        return state | {"_modules": self._modules | {"model": model}}

    def cut_(self, depth: int) -> None:
        first, config = self.blocks[0], self.model.config
        stack = next(module for module in self.model.modules() if first in module.children())
        del stack[depth:]
        config.num_hidden_layers = depth
        if hasattr(config, "stage_names"):  # Loading refuses a config that names missing blocks.
            config.stage_names = config.stage_names[: depth + 1]
            config.out_features = config.stage_names[-1:]
        if getattr(self.model, "use_head", False):  # The head was trained on the last block only.
            config.vision_use_head = self.model.use_head = False
            del self.model.head

    def unfuse_attention_(self) -> None:
        if self._kind in TRANSFORMERS:
            self.model.set_attn_implementation("eager")

    @property
    def _kind(self) -> str:
        return str(self.model.config.model_type)


def _vision_config(folder: Path) -> Any:
    settings = json.loads((folder / CONFIG).read_bytes(), object_hook=_trusted)
    if (kind := settings.get("model_type")) not in TRANSFORMERS + CONVOLUTIONAL + TWO_TOWERS:
        supported = ", ".join(sorted(TRANSFORMERS + CONVOLUTIONAL + TWO_TOWERS))
        raise ValueError(f"its type is '{kind}', not one of {supported}")
    config = transformers.CONFIG_MAPPING[kind].from_dict(settings)
    return config.vision_config if kind in TWO_TOWERS else config


def _trusted(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in settings.items()
        if not (key in _UNTRUSTED_KEYS or key.startswith("_") or "implementation" in key)
    }


def _blocks(module: nn.Module) -> list[nn.Module]:
    """transformers calls the residual block of each supported architecture a layer."""
    if type(module).__name__.endswith("Layer"):
        return [module]
    return [block for child in module.children() for block in _blocks(child)]


@contextmanager
def quiet_transformers() -> Iterator[None]:
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def published_normalisation(folder: Path, model_type: str, channels: int) -> Normalisation:
    """The normalisation of the folder's image processor, restated for images in [0, 1]."""
    usual = _NORMALISATIONS.get(model_type, Normalisation())
    # transformers 5 nests the image processor in a processor's file, and prefers that on reading.
    path = folder / PROCESSOR
    try:
        if (published := _settings(path).get("image_processor")) is None:
            published = _settings(path := folder / PREPROCESSOR)
        return _normalisation(published, usual, channels)
    except (AttributeError, OSError, TypeError, ValueError) as error:
        raise ValueError(f"it needs a valid {path.name} ({error})") from error


def _settings(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _normalisation(published: Any, usual: Normalisation, channels: int) -> Normalisation:
    def per_channel(key: str, default: tuple[float, ...]) -> np.ndarray:
        if (given := published.get(key)) is None:
            log.info("The backbone gives no %s, so the usual %s is used", key, default)
            given = default
        values = np.atleast_1d(np.array(given, float))
        fits = len(values) == channels or len(set(values)) == 1
        if not (fits and np.isfinite(values).all()):
            raise ValueError(f"{key} needs a number for each of the {channels} channels")
        return np.resize(values, channels)

    mean, std = np.zeros(channels), np.ones(channels)
    if published.get("do_normalize", True):
        mean, std = per_channel("image_mean", usual.mean), per_channel("image_std", usual.std)
    # A processor multiplies values from 0 to 255 by this, before it normalises them.
    factor = published.get("rescale_factor") or 1 / 255
    white = round(255 * (factor if published.get("do_rescale", True) else 1), 9)
    if white <= 0 or std.min() <= 0:
        raise ValueError("image_std and rescale_factor must be above 0")
    return Normalisation(tuple((mean / white).tolist()), tuple((std / white).tolist()))
