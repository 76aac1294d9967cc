"""Reading and writing the files of a model folder."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import safetensors.torch
from pydantic import TypeAdapter, ValidationError
from safetensors import SafetensorError
from torch import Tensor

from partwise.backbones.backbone import SAVED_FILES, Backbone
from partwise.backbones.loading import open_backbone, save_backbone
from partwise.backbones.whitening import Whitening
from partwise.core.errors import InputError, ModelError
from partwise.core.files import flush_to_disk
from partwise.core.results import Edit
from partwise.store.bundle import ModelBundle, Scorecard
from partwise.store.config import (
    FORMAT_VERSION,
    Config,
    damaged,
    dump_config,
    dump_json,
    fingerprint,
    first_complaint,
    parse_config,
)
from partwise.store.history import History
from partwise.store.migrations import migrated_edits, migrated_history, migrated_scorecard
from partwise.store.sparse import packed, packed_confusion, unpacked, unpacked_confusion

T = TypeVar("T")

CONFIG = "config.json"
WEIGHTS = "weights.safetensors"
METRICS = "metrics.json"
REPORT = "report.html"
REPORT_DATA = "report.json"
HISTORY = "history.safetensors"
EDITS = "edits.json"
OPINIONS = "review.json"
_BACKBONE_FILES = tuple(f"backbone/{name}" for name in SAVED_FILES)
_REFERENCES = "familiarity.references"
_CROPS = re.compile(r"examples/([0-9]{1,9})\.jpg")
_SYSTEM_FILES = re.compile(r"\.DS_Store|Thumbs\.db|desktop\.ini|\._.*")
_SCORECARD = TypeAdapter(Scorecard)
_EDITS = TypeAdapter(tuple[Edit, ...])


def dump_weights(
    weights: Mapping[str, Tensor], backbone: Backbone | None, references: Tensor | None
) -> bytes:
    """All that training fitted: the method's tensors, the whitening and the references."""
    kept = {} if references is None else {_REFERENCES: references}
    whitening = backbone.whitening.state_dict(prefix="whitening.") if backbone else {}
    return safetensors.torch.save({**packed(weights), **whitening, **kept})


def write_model(bundle: ModelBundle, folder: Path) -> None:
    """Fill a new folder. `Destination` then moves it into place."""
    history = bundle.history.to_tensors()
    files = {
        WEIGHTS: dump_weights(bundle.weights, bundle.backbone, bundle.references),
        METRICS: _dump_scorecard(bundle.scorecard),
        REPORT_DATA: bundle.report_data,
        OPINIONS: bundle.opinions,
        HISTORY: safetensors.torch.save(packed(history)) if history else None,
        EDITS: dump_json(_EDITS.dump_python(bundle.edits)) if bundle.edits else None,
        **{f"examples/{part}.jpg": strip for part, strip in bundle.crops.items()},
    }
    for name, content in files.items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    if bundle.backbone is not None:
        save_backbone(bundle.backbone, folder / "backbone")
    digests = {name: _digest(folder / name) for name in sorted(_files_in(folder))}
    # The report is only for reading, so a model still loads without it.
    if bundle.report is not None:
        (folder / REPORT).write_bytes(bundle.report)
    (folder / CONFIG).write_bytes(dump_config(bundle.config, digests))
    for name in _files_in(folder):
        flush_to_disk(folder / name)


def read_model(folder: Path) -> ModelBundle:
    config, scorecard, names = read_description(folder)
    weights = _read_tensors(folder, WEIGHTS)
    tensors = _read_tensors(folder, HISTORY) if HISTORY in names else {}
    history = History.from_tensors(_upgraded(tensors, config, migrated_history))
    edits = _read_edits(folder, config) if EDITS in names else ()
    matches = filter(None, map(_CROPS.fullmatch, names))
    crops = {int(match[1]): (folder / match[0]).read_bytes() for match in matches}
    report = folder / REPORT
    has_report = report.is_file() and not report.is_symlink()
    backbone = _read_backbone(folder, config)
    if backbone is not None and {"whitening.mean", "whitening.matrix"} <= weights.keys():
        mean, matrix = weights.pop("whitening.mean"), weights.pop("whitening.matrix")
        backbone.whitening = Whitening(mean, matrix, config.settings.get("smoothing", 1))
    return ModelBundle(
        config,
        weights,
        backbone,
        scorecard,
        crops,
        report=report.read_bytes() if has_report else None,
        references=weights.pop(_REFERENCES, None),
        history=history,
        edits=edits,
        report_data=(folder / REPORT_DATA).read_bytes() if REPORT_DATA in names else None,
        opinions=(folder / OPINIONS).read_bytes() if OPINIONS in names else None,
    )


def read_description(folder: Path) -> tuple[Config, Scorecard, list[str]]:
    """Check every file of a model, and return its config, scorecard and the files' names."""
    try:
        if not (folder / CONFIG).is_file():
            reason = f"It has no {CONFIG}" if folder.is_dir() else "There is no such folder"
            reason = "It is a file" if folder.is_file() else reason
            raise ModelError(f"{reason}. Give the folder that `train` wrote.", kind="not_a_model")
        config, digests = parse_config(_inside(folder, CONFIG).read_bytes())
        required = {WEIGHTS, METRICS, *(_BACKBONE_FILES if config.backbone else ())}
        for name in sorted(required | set(digests)):
            if not _belongs_in_model(name):
                raise damaged(f"{CONFIG} lists '{name}', which is no part of a model")
            if _digest(_inside(folder, name)) != digests.get(name):
                raise damaged(f"{name} was cut short or changed after it was saved")
        scorecard = _read_scorecard(folder, config)
    except ModelError as error:
        raise _with_folder(folder, error) from error
    except ValidationError as error:
        raise _with_folder(
            folder, damaged(f"{METRICS} is invalid ({first_complaint(error)})")
        ) from error
    except (LookupError, OSError, TypeError, ValueError) as error:
        raise _with_folder(folder, damaged(f"it can't be read ({error})")) from error
    return config, scorecard, list(digests)


def foreign_files(folder: Path) -> list[str]:
    """What deleting this folder would destroy besides a model, even a damaged one."""
    names = [name for name in _files_in(folder) if not _SYSTEM_FILES.fullmatch(Path(name).name)]
    if not _was_a_model(folder):
        return sorted(names)
    return sorted(name for name in names if not _belongs_in_model(name))


def _was_a_model(folder: Path) -> bool:
    if all((folder / name).is_file() for name in (WEIGHTS, METRICS, REPORT)):
        return True
    config = folder / CONFIG
    return config.is_file() and b'"partwise_version"' in config.read_bytes()


def _belongs_in_model(name: str) -> bool:
    fixed = (CONFIG, WEIGHTS, METRICS, REPORT, REPORT_DATA, HISTORY, EDITS, OPINIONS)
    return name in (*fixed, *_BACKBONE_FILES) or _CROPS.fullmatch(name) is not None


def _upgraded(content: T, config: Config, migrated: Callable[[T], T]) -> T:
    return migrated(content) if config.format_version < FORMAT_VERSION else content


def _read_tensors(folder: Path, name: str) -> dict[str, Tensor]:
    try:
        return unpacked(safetensors.torch.load((folder / name).read_bytes()))
    except (LookupError, RuntimeError, SafetensorError, TypeError) as error:
        raise _with_folder(folder, damaged(f"{name} can't be read ({error})")) from error


def _dump_scorecard(scorecard: Scorecard) -> bytes:
    document = _SCORECARD.dump_python(scorecard)
    if metrics := document["metrics"]:
        metrics["confusion"] = packed_confusion(metrics["confusion"])
    return dump_json(document)


def _read_scorecard(folder: Path, config: Config) -> Scorecard:
    document = _upgraded(json.loads((folder / METRICS).read_bytes()), config, migrated_scorecard)
    if metrics := document["metrics"]:
        metrics["confusion"] = unpacked_confusion(metrics["confusion"])
    return _SCORECARD.validate_python(document)


def _read_edits(folder: Path, config: Config) -> tuple[Edit, ...]:
    try:
        document = json.loads((folder / EDITS).read_bytes())
        return _EDITS.validate_python(_upgraded(document, config, migrated_edits))
    except (LookupError, TypeError, ValueError) as error:
        raise _with_folder(folder, damaged(f"{EDITS} is invalid")) from error


def _read_backbone(folder: Path, config: Config) -> Backbone | None:
    if config.backbone is None:
        return None
    # transformers would act on other files here, such as an adapter that names another model.
    for name in _files_in(folder / "backbone"):
        if name not in SAVED_FILES and not _SYSTEM_FILES.fullmatch(name):
            raise _with_folder(folder, damaged(f"backbone/{name} was added after it was saved"))
    entry = config.backbone
    try:
        return open_backbone(folder / "backbone", entry.normalisation, name=entry.name)
    except InputError as error:
        kind = error.kind if error.kind == "missing_extra" else "damaged_model"
        raise _with_folder(folder, ModelError(str(error), kind=kind)) from error


def _inside(folder: Path, name: str) -> Path:
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise damaged(f"{name} is a link to a file outside the folder")
    if not path.is_file():
        raise damaged(f"{name} is missing")
    return path


def _digest(path: Path) -> str:
    if path.suffix == ".json":
        try:
            return fingerprint(json.loads(path.read_bytes()))
        except (ValueError, RecursionError):
            return "not JSON"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _files_in(folder: Path) -> Iterator[str]:
    for path in folder.rglob("*"):
        if path.is_symlink() or not path.is_dir():
            yield path.relative_to(folder).as_posix()


def _with_folder(folder: Path, error: ModelError) -> ModelError:
    return ModelError(f"{folder}: {error}", kind=error.kind)
