"""What partwise answers with. Field names are those of the command line's JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import TYPE_CHECKING, Any

from partwise.views import Illustrations

if TYPE_CHECKING:
    from PIL.Image import Image

Box = tuple[int, int, int, int]

NOT_IN_JSON = {"json": False}


class Result:
    """Base of the frozen dataclasses below."""

    def to_dict(self) -> dict[str, Any]:
        """The result as plain data, exactly as `--json` prints it."""
        plain: dict[str, Any] = _plain(self)
        return plain


@dataclass(frozen=True)
class Prediction(Result):
    """One image's label.

    `confidence` is the calibrated chance that the label is right. `scores` are the method's own
    probabilities and need not sum to 1; `gap` is the label's score minus the runner-up's.
    `class_probabilities` are the scores scaled to sum to 1 (Eq. 5 of the CBC paper).
    A `rejected` image still has its best label; `reject_reason` is `ambiguous` or `unfamiliar`.
    With a certified model, no change within `certified_radius` (L2) alters the label.
    """

    path: str | None
    model_id: str
    label: str
    confidence: float
    scores: dict[str, float]
    class_probabilities: dict[str, float]
    runner_up: str
    gap: float
    rejected: bool | None
    reject_reason: str | None
    certified_radius: float | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Evidence(Result):
    """One component's or concept's share of a decision.

    A component's `value` is its detection probability, and `kind` says whether that makes it
    `present` or `absent`. A `concept` lies from −1 to 1. A positive `contribution` speaks for the
    label. `box` is left, top, right, bottom in pixels of the upright image, right and bottom
    exclusive; only what is present has one.
    """

    id: int
    name: str
    kind: str
    value: float
    contribution: float
    box: Box | None

    @property
    def state(self) -> str:
        """`present` or `absent`, and for a concept `high` or `low`."""
        if self.kind != "concept":
            return self.kind
        return "high" if self.value > 0 else "low"


@dataclass(frozen=True)
class Explanation(Prediction):
    """Why `label` and not `against`. All of `evidence`, largest first, sums to `margin`."""

    against: str
    margin: float
    sentence: str
    evidence: tuple[Evidence, ...]
    _illustrations: Illustrations | None = field(
        default=None, repr=False, compare=False, metadata=NOT_IN_JSON
    )

    def to_html(self) -> str:
        """A page that shows this explanation and needs no other file."""
        from partwise.report import explanations_page

        return explanations_page([self])

    def to_image(self) -> "Image":
        """The image with its boxes and a key, as `explain --out DIR` writes it."""
        from partwise.report import overlay

        return overlay(self)

    def _repr_html_(self) -> str:
        from partwise.report import notebook_view

        return notebook_view(self)


@dataclass(frozen=True)
class Generated(Result):
    """A drawn image. It has a `path` if it was written, and otherwise the `image` itself.

    `label` is the class whose concepts it has, and `read_as` the class that the model gives it.
    """

    path: str | None
    label: str
    read_as: str
    concepts: tuple[float, ...]
    image: "Image | None" = field(repr=False, compare=False, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class Cause(Result):
    kind: str
    message: str


@dataclass(frozen=True)
class Failure(Result):
    """Stands in for the result of an image that couldn't be read."""

    path: str | None
    error: Cause


@dataclass(frozen=True)
class ClassMetrics(Result):
    """One class against all others. A figure that the data leave undefined is None."""

    images: int
    sensitivity: float | None
    specificity: float | None
    precision: float | None
    f1: float | None
    auroc: float | None
    rejected_share: float | None = None
    missed_share: float | None = None  # given another label, and not rejected


@dataclass(frozen=True)
class GroupMetrics(Result):
    images: int
    accuracy: float
    rejected_share: float | None
    accuracy_when_accepted: float | None


@dataclass(frozen=True)
class Metrics(Result):
    """How well a model did on labelled images.

    `accuracy_interval` is the 95% Wilson interval. `confusion[i][j]` counts images of
    `classes[i]` that were given `classes[j]`. `mean_gap` is over the right answers.
    `brier_score` is the mean squared distance of the confidence from being right (1) or wrong (0).
    `certified_accuracy` is the share that is right and certified, for each of some radii.
    """

    images: int
    accuracy: float
    accuracy_interval: tuple[float, float]
    balanced_accuracy: float
    top5_accuracy: float
    mean_gap: float | None
    classes: tuple[str, ...]
    per_class: dict[str, ClassMetrics]
    confusion: tuple[tuple[int, ...], ...]
    calibration_error: float
    rejected_share: float | None
    accuracy_when_accepted: float | None
    skipped: tuple[Failure, ...] = ()
    unfamiliar_share: float | None = None
    brier_score: float | None = None
    constant_brier_score: float | None = None
    per_group: dict[str, GroupMetrics] = field(default_factory=dict)
    certified_accuracy: dict[str, float] | None = None


@dataclass(frozen=True)
class Info(Result):
    """What a model is, how it was made and how it scored.

    The figures are None only if the data were too few to hold any image out.
    """

    model: str | None
    model_id: str
    format_version: int
    partwise_version: str
    method: str
    classes: tuple[str, ...]
    components: int
    backbone: str | None
    image_size: tuple[int, int]
    channels: int
    value_range: tuple[float, float] | None
    recipe: str
    settings: dict[str, Any]
    epochs: int
    seed: int
    data: str | None
    training_images: int
    created: str
    scored_on: str
    scored_images: int
    accuracy: float | None
    accuracy_interval: tuple[float, float] | None
    balanced_accuracy: float | None
    baseline: str | None
    baseline_accuracy: float | None
    warnings: tuple[str, ...]
    rejected_share: float | None = None
    accuracy_when_accepted: float | None = None


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        shown = (item.name for item in fields(value) if item.metadata.get("json", True))
        return {name: _plain(getattr(value, name)) for name in shown}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_plain(item) for item in value]
    return value
