"""config.json: all that a model is, apart from its tensors and pictures."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from partwise.backbones.preprocessing import Normalisation, Preprocessing
from partwise.core.errors import InputError, ModelError
from partwise.core.naming import shared_parts_of
from partwise.core.notices import Notice
from partwise.core.outputs import Part, SharedPart
from partwise.core.views import ViewChoice
from partwise.core.wording import quoted, some
from partwise.data.dataset import Dataset
from partwise.data.names import casefold
from partwise.data.spec import DataRequest, DataSpec
from partwise.inference.postprocessor import Postprocessor
from partwise.store.migrations import migrated_config

if TYPE_CHECKING:
    from partwise.core.method import Task

T = TypeVar("T")

FORMAT_VERSION = 4  # migrations.py converts the earlier ones.


@dataclass(frozen=True)
class BackboneEntry:
    name: str
    normalisation: Normalisation


@dataclass(frozen=True)
class Provenance:
    """How the model was made. None of it affects a prediction."""

    partwise_version: str
    created: str
    seed: int
    training_images: int
    view: ViewChoice = field(default_factory=ViewChoice)
    hardware: str = ""  # the device and precision, in words


@dataclass(frozen=True, kw_only=True)
class Config(Postprocessor):
    method: str
    preprocessing: Preprocessing
    backbone: BackboneEntry | None
    input_shape: tuple[int, int, int]
    settings: dict[str, Any]
    data: DataSpec
    provenance: Provenance
    notices: tuple[Notice, ...] = ()
    ids_used: int = 0  # counts removed parts too, so that no id is given twice
    format_version: int = FORMAT_VERSION  # as it was on disk, which `info` shows

    @property
    def expects_grey(self) -> bool:
        return super().expects_grey or self.preprocessing.channels == 1

    @property
    def next_id(self) -> int:
        return max([self.ids_used, *(part.id + 1 for part in self.parts)])

    @property
    def task(self) -> "Task":
        from partwise.core.method import Task  # It imports torch.

        size = (self.preprocessing.height, self.preprocessing.width)
        classes, multi_label = self.decision.train_classes, self.decision.multi_label
        pretrained, normal = self.backbone is not None, self.decision.targets.normal
        is_tiled = self.preprocessing.tiles is not None
        return Task(classes, size, self.input_shape, pretrained, multi_label, normal, is_tiled)

    def upgraded(self, content: T, migrated: Callable[[T], T]) -> T:
        """Another file of this model, converted if its format is an earlier one."""
        return migrated(content) if self.format_version < FORMAT_VERSION else content

    def open_data(
        self, request: DataRequest, *, as_training: bool = False
    ) -> tuple[Dataset, DataSpec]:
        """Labelled images, read as in training and with this model's classes."""
        return self.data.open(request, self.decision.train_classes, as_training=as_training)

    def part(self, key: int | str) -> Part:
        """The part with this id or, failing that, this name."""
        by_id = [part for part in self.parts if str(part.id) == str(key).removeprefix("#")]
        for part in by_id or [part for part in self.parts if part.name == key]:
            return part
        ids = some([str(part.id) for part in self.parts], 12)
        known = f"Its ids are {ids}" if ids else "It was trained on good parts only, so has none"
        if shared := [part.name for part in shared_parts_of(self.parts)]:
            known += f", and its shared parts are {quoted(shared)}"
        message = f"The model has no component or concept '{key}'. {known}."
        raise InputError(message, kind="unknown_part")

    def shared_part(self, key: int | str) -> SharedPart | None:
        """The shared part with this name, unless `key` is a component's id."""
        if any(str(part.id) == str(key).removeprefix("#") for part in self.parts):
            return None
        named = (p for p in shared_parts_of(self.parts) if casefold(p.name) == casefold(str(key)))
        return next(named, None)


_CONFIG = TypeAdapter(Config)
_DIGESTS = TypeAdapter(dict[str, str])


def dump_config(config: Config, digests: dict[str, str]) -> bytes:
    """Serialise a config with the digests of the folder's other files, under one checksum."""
    header = {"format_version": FORMAT_VERSION, "classes": config.classes}
    document = header | _CONFIG.dump_python(config) | header | {"files": digests}
    return dump_json({**document, "checksum": fingerprint(document)})


def parse_config(content: bytes) -> tuple[Config, dict[str, str]]:
    """The reverse of `dump_config`. Whatever the bytes, the only error is ModelError."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise damaged(f"config.json is not valid JSON ({error})") from error
    version = document.get("format_version") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        message = "config.json isn't from a partwise model. Give the folder that `train` wrote."
        raise ModelError(message, kind="not_a_model")
    if version > FORMAT_VERSION:
        raise ModelError(
            f"The model has format {version}, but this release of partwise reads formats up to "
            f"{FORMAT_VERSION}. Upgrade partwise.",
            kind="newer_format",
        )
    if document.pop("checksum", None) != fingerprint(document):
        raise damaged("config.json was edited after it was saved")
    try:
        document = migrated_config(document) if version < FORMAT_VERSION else document
        return _CONFIG.validate_python(document), _DIGESTS.validate_python(document.get("files"))
    except (LookupError, TypeError, InputError) as error:
        raise damaged(f"config.json is invalid ({error})") from error
    except ValidationError as error:
        raise damaged(f"config.json is invalid ({first_complaint(error)})") from error


def fingerprint(document: object) -> str:
    """A digest of JSON's meaning, which survives changes of indentation and line ends."""
    text = json.dumps(document, sort_keys=True, default=os.fspath)
    return hashlib.sha256(text.encode()).hexdigest()


def dump_json(document: object) -> bytes:
    # A file name that isn't valid Unicode has lone surrogates, which become JSON escapes.
    text = json.dumps(document, indent=2, ensure_ascii=False, default=os.fspath) + "\n"
    return text.encode("utf-8", "backslashreplace")


def first_complaint(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")


def damaged(cause: str) -> ModelError:
    return ModelError(
        f"The model is damaged: {cause}. Restore it from a copy, or train it again.",
        kind="damaged_model",
    )
