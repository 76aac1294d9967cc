"""config.json: all that a model is, apart from its tensors and pictures."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from partwise.backbones.backbone import Normalisation
from partwise.data import Preprocessing
from partwise.errors import InputError, ModelError
from partwise.wording import some

# Format 2 adds the reject rule and what edits need. Format 1 reads as a model without them.
FORMAT_VERSION = 2


@dataclass(frozen=True)
class Part:
    """A component or concept. Its id is never reused."""

    id: int
    name: str


@dataclass(frozen=True)
class BackboneEntry:
    name: str
    normalisation: Normalisation


@dataclass(frozen=True)
class Calibration:
    """Confidence is the label's share of softmax(scores / temperature)."""

    temperature: float
    fitted_on: Literal["out-of-fold", "held-out", "training"]
    images: int


@dataclass(frozen=True)
class Policy:
    """What the user asked of the reject rule. `positive` is a class's index."""

    reject_rate: float | None = None
    max_error: float | None = None
    positive: int | None = None
    min_recall: float | None = None


@dataclass(frozen=True)
class Rejection:
    """An image below any of the minima is rejected."""

    policy: Policy
    min_familiarity: float
    min_score: float
    min_gap: float
    paper_score: float  # These two are only for comparing with the CBC paper's Table 2.
    paper_gap: float
    min_lead: float = 0.0  # over the positive class


@dataclass(frozen=True)
class Provenance:
    """How the model was made. None of it affects a prediction."""

    partwise_version: str
    created: str
    seed: int
    data: str | None
    training_images: int
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Config:
    method: str
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    backbone: BackboneEntry | None
    input_shape: tuple[int, int, int]
    settings: dict[str, Any]
    parts: tuple[Part, ...]
    calibration: Calibration
    model_id: str
    provenance: Provenance
    rejection: Rejection | None = None
    ids_used: int = 0  # by edits, including those of parts that are gone
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        if len(set(self.classes)) != len(self.classes) or len(self.classes) < 2:
            raise ValueError("a model needs two or more distinct classes")
        if not self.calibration.temperature > 0:
            raise ValueError("the calibration temperature must be positive")
        if self.rejection and self.rejection.policy.positive not in (
            None,
            *range(len(self.classes)),
        ):
            raise ValueError("the positive class must be one of the classes")

    @property
    def next_id(self) -> int:
        return max(self.ids_used, *(part.id + 1 for part in self.parts))

    def part(self, key: int | str) -> Part:
        """The part with this id or, failing that, this name."""
        by_id = [part for part in self.parts if str(part.id) == str(key).removeprefix("#")]
        for part in by_id or [part for part in self.parts if part.name == key]:
            return part
        ids = some([str(part.id) for part in self.parts], 12)
        message = f"The model has no component or concept '{key}'. Its ids are {ids}."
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
