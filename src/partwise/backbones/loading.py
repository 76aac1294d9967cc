"""Fetching, saving and reopening backbones, each through its library's adapter."""

import copy
import json
import os
import tempfile
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from safetensors import SafetensorError
from torch import nn

from partwise.backbones.backbone import CONFIG, PREPROCESSOR, PROCESSOR, WEIGHTS, Backbone
from partwise.backbones.preprocessing import Normalisation
from partwise.backbones.web_pages import naming_web_pages
from partwise.core.console import log
from partwise.core.errors import (
    InputError,
    PartwiseError,
    bad_setting,
    exhausted_memory,
    requiring_extra,
)
from partwise.core.seeding import seeded
from partwise.core.wording import argument

_SAFETENSORS_BY = {
    "timm": "timm.models.save_for_hf(model, DIR, safe_serialization=True)",
    "transformers": "model.save_pretrained(DIR)",
}
_TRIAL_SIZE = (224, 224)


def given_backbone(given: object) -> tuple[str | None, Backbone | None]:
    """The name of what a user passed and, if that was a module, a copy of it."""
    if isinstance(given, nn.Module):
        name = f"{type(given).__name__} given in Python"
        return name, _copy_of(given, name)
    if not isinstance(given, str | os.PathLike | None):
        raise bad_setting(
            f"{argument('backbone')} must be a name, a folder, or a transformers or timm model, "
            f"not a {type(given).__name__}."
        )
    return None if given is None else os.fspath(given), None


def fetch_backbone(name: str) -> Backbone:
    """Open a local folder, or a model on the Hugging Face Hub, downloading it only once."""
    folder = Path(name).expanduser()
    source = name if folder.is_dir() else _repository(name)
    with naming_web_pages(source, kind="backbone", other_way=_other_ways(source)):
        return open_backbone(folder if folder.is_dir() else _download(source), None, name=name)


def open_backbone(folder: Path, normalisation: Normalisation | None, *, name: str) -> Backbone:
    """Load a folder in the publisher's format. Runs no code from it and uses no network.

    Without a `normalisation`, the folder gives it.
    """
    with _explaining_failure(name):
        settings = json.loads((folder / CONFIG).read_bytes())
        library = "timm" if "architecture" in settings else "transformers"
        # transformers also reads sharded weights, which an index file lists.
        shards = library == "transformers" and (folder / f"{WEIGHTS}.index.json").exists()
        if not (shards or (folder / WEIGHTS).exists()):
            raise ValueError(
                f"it has no {WEIGHTS}, and pickled weights are never read, since they can run "
                f"code. If you trust them, load them with {library}, run "
                f"{_SAFETENSORS_BY[library]} and give DIR as the backbone"
            )
        backbone = _adapter(library, name).open(folder, normalisation)
        if backbone.channels not in (1, 3):
            raise ValueError(f"it takes {backbone.channels} channels, not 1 or 3")
    # The tensors may be memory-mapped. Overwriting their file would then change them, and Windows
    # couldn't move it.
    for tensor in (*backbone.parameters(), *backbone.buffers()):
        tensor.data = tensor.data.clone()
    return backbone


def save_backbone(backbone: Backbone, folder: Path) -> None:
    """Save in the publisher's format: libraries rename a `state_dict`'s tensors over time."""
    try:
        backbone.save_model(backbone.model, folder)
    except SafetensorError as error:  # How safetensors reports a full disk.
        raise OSError(f"{folder}: {error}") from error


def _adapter(library: str, name: str) -> type[Backbone]:
    if library == "timm":
        with requiring_extra("timm", f"The backbone '{name}'"):
            from partwise.backbones.adapters.timm import TimmBackbone
        return TimmBackbone
    from partwise.backbones.adapters.transformers import TransformersBackbone

    return TransformersBackbone


def _repository(name: str) -> str:
    if not name.startswith("timm/"):
        return name
    with _explaining_failure(name), requiring_extra("timm", f"The backbone '{name}'"):
        from partwise.backbones.adapters.timm import repository_of
    return repository_of(name)


def _copy_of(module: nn.Module, name: str) -> Backbone:
    """Copy by saving and reopening, which shows early whether a saved model computes the same."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(module).__mro__}
    if (library := next(filter(libraries.__contains__, _SAFETENSORS_BY), None)) is None:
        raise InputError(
            f"The backbone can't be a {type(module).__name__}: a saved model holds no code, so it "
            "could not rebuild that module. Load your weights into a transformers or timm model, "
            "and give that. Or write your own training loop, with the module as the extractor of "
            "a partwise.cbc.CBC (see docs/how-it-works/cbc.md).",
            kind="backbone",
        )
    adapter = _adapter(library, name)
    with tempfile.TemporaryDirectory() as folder, _explaining_failure(name), seeded():
        trunk = adapter.save_model(copy.deepcopy(module).float().cpu(), Path(folder))
        reopened = open_backbone(Path(folder), None, name=name)
        original = adapter(trunk, reopened.normalisation)
        image = torch.rand(1, reopened.channels, *original.fit_size(_TRIAL_SIZE))
        if not torch.allclose(original(image), reopened(image), rtol=1e-3, atol=1e-3):
            raise ValueError(
                f"it gives other results after {library} has saved and reloaded it. Undo any "
                "change to its layers that its config doesn't record"
            )
    return reopened


def _download(name: str) -> Path:
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    with suppress(OSError, ValueError):  # Not downloaded yet.
        return _fetch_files(name, local_files_only=True)
    log.info("Downloading the backbone %s", name)
    try:
        return _fetch_files(name, local_files_only=False)
    except GatedRepoError as error:
        raise InputError(
            f"The backbone '{name}' is gated. Accept its terms on its Hugging Face page, then run "
            "`hf auth login` or set HF_TOKEN.",
            kind="backbone",
        ) from error
    except RepositoryNotFoundError as error:
        raise InputError(
            f"The backbone '{name}' is neither a folder nor a public model on Hugging Face. Check "
            "its name or, if it is private, run `hf auth login` or set HF_TOKEN.",
            kind="backbone",
        ) from error
    except Exception as error:  # Network errors share no base class.
        raise InputError(
            f"The backbone '{name}' is not a folder and could not be downloaded ({_cause(error)}).",
            _other_ways(name),
            kind="backbone",
        ) from error


def _other_ways(name: str) -> str:
    return (
        f"On a machine that is online, run `hf download {name} --local-dir DIR`, copy that folder "
        f"here and pass it as {argument('backbone')}. Or train from scratch with "
        f"{argument('backbone', 'none')}."
    )


def _fetch_files(name: str, *, local_files_only: bool) -> Path:
    """By name, as transformers does: not every mirror of the Hub can list a model's files.

    The weights come last, so a download that has them is whole.
    """
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, RemoteEntryNotFoundError

    def fetch(file: str) -> Path:
        return Path(hf_hub_download(name, file, local_files_only=local_files_only))

    def fetch_if_there(file: str) -> Path | None:
        try:
            return fetch(file)
        except EntryNotFoundError as error:
            # The client raises this for any failure, and for some mirrors' plain 404 as well.
            status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
            if local_files_only or status == 404 or isinstance(error, RemoteEntryNotFoundError):
                return None
            raise

    folder = fetch(CONFIG).parent
    fetch_if_there(PROCESSOR)
    fetch_if_there(PREPROCESSOR)
    if weights := fetch_if_there(WEIGHTS):
        return weights.parent
    # A large model comes in shards. If it has none either, opening it says how to convert it.
    if index := (fetch if local_files_only else fetch_if_there)(f"{WEIGHTS}.index.json"):
        for file in sorted(set(json.loads(index.read_bytes())["weight_map"].values())):
            fetch(file)
    return folder


@contextmanager
def _explaining_failure(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Neither library has an error type of its own.
        if isinstance(error, PartwiseError) or exhausted_memory(error):
            raise
        raise InputError(
            f"The backbone '{name}' can't be used: {_cause(error).rstrip('.')}. A backbone must be "
            "a transformers or timm model, with config.json and safetensors weights. To train "
            f"without one, pass {argument('backbone', 'none')}.",
            kind="backbone",
        ) from error


def _cause(error: Exception) -> str:
    """The Hub's errors begin with a bare status, and give the reason some lines later."""
    return textwrap.shorten(str(error), 400) or type(error).__name__
