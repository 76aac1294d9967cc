"""Fetching, saving and reopening backbones. Importing transformers is slow, so it happens late."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from partwise.backbones.backbone import CONVOLUTIONAL, TRANSFORMERS, Backbone, Normalisation
from partwise.console import log
from partwise.errors import InputError

SAVED_FILES = ("config.json", "model.safetensors")
_PUBLISHED_FILES = ["config.json", "preprocessor_config.json", "model*.safetensors*"]
# Through these keys a config could make transformers fetch code or read other files.
_UNTRUSTED_KEYS = ("auto_map", "custom_pipelines", "quantization_config", "transformers_weights")


def fetch_backbone(name: str) -> Backbone:
    """Open a local folder, or a model on the Hugging Face Hub, downloading it only once."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        folder = _download(name)
    return open_backbone(folder, _published_normalisation(folder), name=name)


def open_backbone(folder: Path, normalisation: Normalisation, *, name: str) -> Backbone:
    """Load a folder in the publisher's format. Runs no code from it and uses no network."""
    with _quiet_transformers() as transformers:
        try:
            settings = _trusted_settings(folder, name)
            config = transformers.CONFIG_MAPPING[settings["model_type"]].from_dict(settings)
            model, loaded = transformers.AutoModel.from_pretrained(
                folder,
                config=config,
                dtype=torch.float32,
                local_files_only=True,
                trust_remote_code=False,
                use_safetensors=True,
                output_loading_info=True,
                **({"add_pooling_layer": False} if config.model_type == "vit" else {}),
            )
        except InputError:
            raise
        except Exception as error:  # transformers has no error type of its own.
            raise _unusable(name, f"it can't be loaded ({_first_line(error)})") from error
    # transformers would fill in missing tensors at random, and only log it.
    if missing := [key for key in loaded["missing_keys"] if not _is_unused(key)]:
        raise _unusable(name, f"its weights lack {len(missing)} tensors, such as {min(missing)}")
    if len(normalisation.mean) != config.num_channels or config.num_channels not in (1, 3):
        raise _unusable(name, f"it takes {config.num_channels} channels, with no mean for each")
    return Backbone(model, normalisation)


def save_backbone(backbone: Backbone, folder: Path) -> None:
    """Save in the publisher's format: transformers renames a `state_dict`'s tensors over time."""
    from safetensors import SafetensorError

    try:
        with _quiet_transformers():
            backbone.model.save_pretrained(folder)
    except SafetensorError as error:  # How safetensors reports a full disk.
        raise OSError(f"{folder}: {error}") from error


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        folder = Path(
            snapshot_download(name, allow_patterns=_PUBLISHED_FILES, local_files_only=True)
        )
        if (folder / "preprocessor_config.json").exists() and _is_complete(folder):
            return folder
    except (OSError, ValueError):
        pass  # Not downloaded yet.
    log.info("Downloading the backbone %s", name)
    try:
        return Path(snapshot_download(name, allow_patterns=_PUBLISHED_FILES))
    except Exception as error:  # Network errors share no base class.
        raise InputError(
            f"The backbone '{name}' is not a folder and could not be downloaded "
            f"({_first_line(error)}).\nOn a machine that is online, run `hf download {name} "
            "--local-dir DIR`, copy that folder here and pass --backbone DIR. "
            "Or train from scratch with --backbone none.",
            kind="backbone",
        ) from error


def _is_complete(folder: Path) -> bool:
    return all((folder / name).exists() for name in SAVED_FILES)


def _trusted_settings(folder: Path, name: str) -> dict[str, Any]:
    settings = json.loads((folder / "config.json").read_bytes())
    if settings.get("model_type") not in TRANSFORMERS + CONVOLUTIONAL:
        supported = ", ".join(sorted(TRANSFORMERS + CONVOLUTIONAL))
        raise _unusable(name, f"its type is '{settings.get('model_type')}', not one of {supported}")
    return {
        key: value
        for key, value in settings.items()
        if not (key in _UNTRUSTED_KEYS or key.startswith("_") or "implementation" in key)
    }


def _published_normalisation(folder: Path) -> Normalisation:
    path = folder / "preprocessor_config.json"
    if not path.exists():
        log.info("%s has no %s, so ImageNet's normalisation is used", folder, path.name)
        return Normalisation()
    try:
        published = json.loads(path.read_bytes())
        if not published.get("do_normalize", True):
            return Normalisation((0.0,) * 3, (1.0,) * 3)
        mean, std = (tuple(map(float, published[key])) for key in ("image_mean", "image_std"))
    except (AttributeError, KeyError, OSError, TypeError, ValueError) as error:
        raise _unusable(str(folder), f"{path.name} has no image_mean and image_std") from error
    return Normalisation(mean, std)


def _is_unused(key: str) -> bool:
    return key.endswith(("mask_token", "num_batches_tracked"))


@contextmanager
def _quiet_transformers() -> Iterator[Any]:
    import transformers
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def _unusable(name: str, reason: str) -> InputError:
    return InputError(
        f"The backbone '{name}' can't be used: {reason}. A backbone is a transformers model with "
        "config.json and safetensors weights; --backbone none trains without one.",
        kind="backbone",
    )


def _first_line(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
