"""The files of a model folder: their names, and reading and checking them. It needs no torch."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from partwise.core.errors import ModelError
from partwise.store.config import (
    Config,
    damaged,
    fingerprint,
    parse_config,
)
from partwise.store.scorecard import Scorecard, parse_scorecard

CONFIG = "config.json"
WEIGHTS = "weights.safetensors"
METRICS = "metrics.json"
REPORT = "report.html"
REPORT_DATA = "report.json"
HISTORY = "history.safetensors"
EDITS = "edits.json"
OPINIONS = "review.json"
GRAPHS = "graphs.zip"
GALLERY = "examples/gallery.safetensors"
_, BACKBONE_WEIGHTS = BACKBONE_FILES = ("backbone/config.json", "backbone/model.safetensors")
CROPS = re.compile(r"examples/([0-9]{1,9})\.jpg")
# No prediction needs these, and checking one means parsing it.
CHECKED_ON_USE = (REPORT_DATA, OPINIONS)
_SYSTEM_FILES = re.compile(r"\.DS_Store|Thumbs\.db|desktop\.ini|\._.*")


@dataclass(frozen=True)
class ModelFiles:
    """A folder's bytes in memory, so that it may be moved or replaced once it is loaded."""

    folder: Path
    config: Config
    scorecard: Scorecard
    contents: Mapping[str, bytes]
    digests: Mapping[str, str]


def read_files(folder: Path, *, unchecked: Collection[str] = CHECKED_ON_USE) -> ModelFiles:
    with blaming(folder):
        if not (folder / CONFIG).is_file():
            reason = f"It has no {CONFIG}" if folder.is_dir() else "There is no such folder"
            reason = "It is a file" if folder.is_file() else reason
            raise ModelError(f"{reason}. Give the folder that `train` wrote.", kind="not_a_model")
        config, digests = parse_config(_inside(folder, CONFIG).read_bytes())
        required = {WEIGHTS, METRICS, *(BACKBONE_FILES if config.backbone else ())}
        names = sorted(required | set(digests) - {GRAPHS})
        if strange := [name for name in names if not _belongs_in_model(name)]:
            raise damaged(f"{CONFIG} lists '{strange[0]}', which is no part of a model")
        contents = {name: _inside(folder, name).read_bytes() for name in names}
        require_unchanged((x for x in names if x not in unchecked), contents, digests)
        # A model loads without its report, which is only for reading, and without its graphs.
        for name in (REPORT, GRAPHS):
            if (path := folder / name).is_file() and not path.is_symlink():
                contents[name] = path.read_bytes()
        if digest(GRAPHS, contents.get(GRAPHS, b"")) != digests.get(GRAPHS):
            contents.pop(GRAPHS, None)
        scorecard = parse_scorecard(contents[METRICS], config)
        return ModelFiles(folder, config, scorecard, contents, digests)


def require_unchanged(
    names: Iterable[str], contents: Mapping[str, bytes], digests: Mapping[str, str]
) -> None:
    for name in names:
        if name in contents and digest(name, contents[name]) != digests.get(name):
            raise damaged(f"{name} was cut short or changed after it was saved")


def digest(name: str, content: bytes) -> str:
    if not name.endswith(".json"):
        return hashlib.sha256(content).hexdigest()
    try:
        return fingerprint(json.loads(content))
    except (ValueError, RecursionError):
        return "not JSON"


def stored_tensors(contents: Mapping[str, bytes]) -> dict[str, np.ndarray]:
    """All weights, each under its file's name and its own."""
    return {
        f"{file}/{name}": tensor
        for file in (WEIGHTS, BACKBONE_WEIGHTS)
        if file in contents
        for name, tensor in safetensors.numpy.load(contents[file]).items()
    }


@contextmanager
def blaming(folder: Path) -> Iterator[None]:
    """Whatever goes wrong in reading becomes a ModelError that names the folder."""
    try:
        try:
            yield
        except ModelError:
            raise
        except (LookupError, OSError, SafetensorError, TypeError, ValueError) as error:
            raise damaged(f"it can't be read ({error})") from error
    except ModelError as error:
        raise ModelError(f"{folder}: {error}", kind=error.kind) from error


def foreign_files(folder: Path) -> list[str]:
    """What deleting this folder would destroy besides a model, even a damaged one."""
    names = [name for name in files_in(folder) if not _SYSTEM_FILES.fullmatch(Path(name).name)]
    if not _was_a_model(folder):
        return sorted(names)
    return sorted(name for name in names if not _belongs_in_model(name))


def files_in(folder: Path) -> Iterator[str]:
    for path in folder.rglob("*"):
        if path.is_symlink() or not path.is_dir():
            yield path.relative_to(folder).as_posix()


def _was_a_model(folder: Path) -> bool:
    if all((folder / name).is_file() for name in (WEIGHTS, METRICS, REPORT)):
        return True
    config = folder / CONFIG
    return config.is_file() and b'"partwise_version"' in config.read_bytes()


def _belongs_in_model(name: str) -> bool:
    fixed = (CONFIG, WEIGHTS, METRICS, REPORT, REPORT_DATA, HISTORY, EDITS, OPINIONS, GRAPHS)
    return name in (*fixed, GALLERY, *BACKBONE_FILES) or CROPS.fullmatch(name) is not None


def _inside(folder: Path, name: str) -> Path:
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise damaged(f"{name} is a link to a file outside the folder")
    if not path.is_file():
        raise damaged(f"{name} is missing")
    return path
