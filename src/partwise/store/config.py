"""config.json: all that a model is, apart from its tensors and pictures."""

import hashlib
import json
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

from pydantic import TypeAdapter, ValidationError

from partwise.backbones.backbone import Normalisation
from partwise.backbones.preprocessing import Preprocessing
from partwise.core.errors import InputError, ModelError
from partwise.core.method import Task
from partwise.core.notices import Notice
from partwise.core.views import ViewChoice
from partwise.core.wording import some
from partwise.data.dataset import Correction
from partwise.inference.postprocessor import Part, Postprocessor

# Each format adds to the last, and an older model reads as one without the additions.
# 2: the reject rule and what edits need. 3: the report's data, the kinds of warnings,
# the view, the alarm and several labels.
FORMAT_VERSION = 3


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
    data: str | None
    training_images: int
    warnings: tuple[str, ...]
    warning_kinds: tuple[str, ...] = ()
    view: ViewChoice = field(default_factory=ViewChoice)
    corrections: tuple[Correction, ...] = ()  # laid over the data

    @property
    def caveats(self) -> tuple[Notice, ...]:
        return tuple(
            Notice(
                kind,
                message,
                severity="serious"
                if kind in ("near_chance", "below_baseline", "missed_class")
                else "minor"
                if kind
                in (
                    "duplicate",
                    "few_images",
                    "imbalance",
                    "masks",
                    "merged_spellings",
                    "near_duplicate",
                    "new_class",
                    "no_mask",
                    "not_images",
                    "private_corrections",
                    "rough_confidence",
                )
                else "warning",
            )
            for kind, message in zip(
                self.warning_kinds or repeat("other"), self.warnings, strict=False
            )
        )


@dataclass(frozen=True, kw_only=True)
class Config(Postprocessor):
    method: str
    preprocessing: Preprocessing
    backbone: BackboneEntry | None
    input_shape: tuple[int, int, int]
    settings: dict[str, Any]
    provenance: Provenance
    ids_used: int = 0  # by edits, including those of parts that are gone
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        if len(set(self.classes)) != len(self.classes) or len(self.classes) < 2:
            raise ValueError("a model needs two or more distinct classes")
        if not self.calibration.temperature > 0:
            raise ValueError("the calibration temperature must be positive")
        if self.labelling and (
            len(self.labelling.offsets) != len(self.classes) or not self.rejection
        ):
            raise ValueError("several labels need a threshold each, and a reject rule")
        positive = self.rejection and self.rejection.policy.positive
        named = {positive, self.normal, self.alarm and self.alarm.positive}
        if not named <= {None, *range(len(self.classes))}:
            raise ValueError("the positive and normal classes must be among the classes")

    @property
    def next_id(self) -> int:
        return max([self.ids_used, *(part.id + 1 for part in self.parts)])

    @property
    def task(self) -> Task:
        size = (self.preprocessing.height, self.preprocessing.width)
        return Task(
            self.train_classes, size, self.input_shape, self.backbone is not None, self.multi_label
        )

    def part(self, key: int | str) -> Part:
        """The part with this id or, failing that, this name."""
        by_id = [part for part in self.parts if str(part.id) == str(key).removeprefix("#")]
        for part in by_id or [part for part in self.parts if part.name == key]:
            return part
        ids = some([str(part.id) for part in self.parts], 12)
        known = f"Its ids are {ids}" if ids else "It has seen only its normal class, so it has none"
        message = f"The model has no component or concept '{key}'. {known}."
        raise InputError(message, kind="unknown_part")


_CONFIG = TypeAdapter(Config)
_DIGESTS = TypeAdapter(dict[str, str])


def dump_config(config: Config, digests: dict[str, str]) -> bytes:
    """Serialise a config with the digests of the folder's other files, under one checksum."""
    document = {**_CONFIG.dump_python(config), "format_version": FORMAT_VERSION, "files": digests}
    return dump_json({**document, "checksum": fingerprint(document)})


def parse_config(content: bytes) -> tuple[Config, dict[str, str]]:
    """The reverse of `dump_config`. Whatever the bytes, the only error is ModelError."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise damaged(f"config.json is not valid JSON ({error})") from error
    version = document.get("format_version") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise ModelError("config.json is not that of a partwise model.", kind="not_a_model")
    if version > FORMAT_VERSION:
        raise ModelError(
            f"The model has format {version}, but this release of partwise reads formats up to "
            f"{FORMAT_VERSION}. Upgrade partwise.",
            kind="newer_format",
        )
    if document.pop("checksum", None) != fingerprint(document):
        raise damaged("config.json was edited after it was saved")
    try:
        return _CONFIG.validate_python(document), _DIGESTS.validate_python(document.get("files"))
    except ValidationError as error:
        raise damaged(f"config.json is invalid ({first_complaint(error)})") from error


def fingerprint(document: object) -> str:
    """A digest of JSON's meaning, which survives changes of indentation and line ends."""
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def dump_json(document: object) -> bytes:
    # A file name that isn't valid Unicode has lone surrogates, which become JSON escapes.
    text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    return text.encode("utf-8", "backslashreplace")


def first_complaint(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")


def damaged(cause: str) -> ModelError:
    return ModelError(
        f"The model is damaged: {cause}. Restore it from a copy, or train it again.",
        kind="damaged_model",
    )
