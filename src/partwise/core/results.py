"""What partwise answers with. Field names are those of the command line's JSON."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from PIL.Image import Image
from pydantic import ConfigDict

from partwise.core.errors import InputError
from partwise.core.notices import Notice
from partwise.core.outputs import Part
from partwise.core.schemas import type_adapter
from partwise.core.views import Candidate, View
from partwise.core.wording import argument

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Box = tuple[int, int, int, int]


NOT_IN_JSON = {"exclude": True}  # pydantic reads a field's metadata


class Result:
    """Base of the frozen dataclasses below."""

    __pydantic_config__ = ConfigDict(
        arbitrary_types_allowed=True, json_schema_serialization_defaults_required=True
    )

    def to_dict(self) -> dict[str, Any]:
        """The result as plain data, exactly as the command's JSON has it."""
        plain: dict[str, Any] = type_adapter(type(self)).dump_python(self, mode="json")
        return plain


@dataclass(frozen=True)
class ResultWithPage(Result):
    _page: str = field(default="", repr=False, compare=False, kw_only=True, metadata=NOT_IN_JSON)

    def to_html(self) -> str:
        """A page that shows this result and needs no other file."""
        return self._page


@dataclass(frozen=True)
class ResultWithLazyPage(Result):
    """For a page that costs more than the result."""

    _draw: Callable[[Any], str] = field(
        repr=False, compare=False, kw_only=True, metadata=NOT_IN_JSON
    )

    def to_html(self) -> str:
        """A page that shows this result and needs no other file."""
        return self._draw(self)


@dataclass(frozen=True)
class Defect(Result):
    """One separate defect, in pixels of the upright image. `outline` is a polygon of (x, y).

    `strength` runs from 0 to 1. `area_mm2` is None unless the model knows a pixel's size.
    """

    label: str
    box: Box
    outline: tuple[tuple[float, float], ...]
    area: float
    area_mm2: float | None
    strength: float

    @property
    def centre(self) -> tuple[int, int]:
        """The x and y of the middle of its box."""
        left, top, right, bottom = self.box
        return (left + right) // 2, (top + bottom) // 2


@dataclass(frozen=True)
class Rarity(Result):
    """Of the `normal_images` that set the threshold, how many were at least `as_unusual`.

    `share` is that of new good parts which are expected to be: a conformal p-value. If none was as
    unusual, it is only an upper bound, and the same for a faint defect as for a picture of a cat.
    """

    as_unusual: int
    normal_images: int
    share: float


@dataclass(frozen=True)
class Prediction(Result):
    """One image's label.

    If `calibrated`, `confidence` is the chance that the label is right. No model can know that
    chance for the label `unusual`, nor for any label until it has seen defects. `confidence` and
    `probabilities` then only follow the scores, so go by `rarity` instead.
    `scores` are the method's own probabilities and need not sum to 1; `gap` is the label's score
    minus the runner-up's.
    `class_probabilities` are the scores scaled to sum to 1 (Eq. 5 of the CBC paper).
    A `rejected` image still has its best label; `reject_reason` is `ambiguous` or `unfamiliar`.
    With a certified model, no change within `certified_radius` (L2) alters the label.
    `probabilities` sum to 1. `plausible` lists the classes, likeliest first,
    that hold the right one for 95% of familiar images. `familiarity` is the cosine to the nearest
    of a sample of training images. Those two are None for a model that was saved without them.
    `unusualness` is how far the image is past the threshold of a model with a normal class: above
    0, it gets another label. `rarity` says how rare that is among good parts. A model with a
    threshold also gives a `decision` (`pass`, `fail` or `review`) and `defects`, strongest first.
    `warnings` are about this image, such as that it is far larger than the training images.

    `labels` has just the label, unless the model was trained for several. Then `label` is all of
    them as in `dent|rust`, or `none`, and `runner_up` the same with the closest call turned round.
    `probabilities` needn't sum to 1, and `uncertain` has the labels that are too close to call.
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
    probabilities: dict[str, float] | None = field(default_factory=dict, kw_only=True)
    plausible: tuple[str, ...] | None = field(default=None, kw_only=True)
    familiarity: float | None = field(default=None, kw_only=True)
    unusualness: float | None = field(default=None, kw_only=True)
    labels: tuple[str, ...] = field(default=(), kw_only=True)
    uncertain: tuple[str, ...] | None = field(default=None, kw_only=True)
    decision: str | None = field(default=None, kw_only=True)
    defects: tuple[Defect, ...] | None = field(default=None, kw_only=True)
    rarity: Rarity | None = field(default=None, kw_only=True)
    calibrated: bool = field(default=True, kw_only=True)
    warnings: tuple[Notice, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class Evidence(Result):
    """One component's or concept's share of a decision.

    A component's `value` is its detection probability, and `kind` says whether that makes it
    `present` or `absent`. A `concept` lies from −1 to 1. A positive `contribution` speaks for the
    label. `box` is left, top, right, bottom in pixels of the upright image, right and bottom
    exclusive. A free patch has one if it is present, unless it depends on the `whole_image`.
    The look of a shared `part` has one even if it is absent, unless the part is `hidden`.
    `owner` is the class of which a component is evidence. `named_by` is `default`, `user`, or
    `model` if its name or its part's is a suggestion.
    A concept has a box where the cells that raise it are found. Its `typical` values are those of
    the label and of the rival, unless the model was saved without them.
    Two items have negative ids: a region that is `unusual` or `absent`, and the `threshold`.
    """

    id: int
    name: str
    kind: str
    value: float | None  # None from an ONNX file of format 1
    contribution: float
    box: Box | None
    whole_image: bool = field(default=False, kw_only=True)
    part: str | None = field(default=None, kw_only=True)
    owner: str | None = field(default=None, kw_only=True)
    named_by: str = field(default="default", kw_only=True)
    typical: tuple[float, float] | None = field(default=None, kw_only=True)

    def named_as(self, part: Part) -> "Evidence":
        """With all that it says of its component, rather than of the image."""
        is_suggested = part.shared is not None and part.shared.named_by == "model"
        return replace(
            self,
            name=part.name,
            whole_image=part.whole_image,
            part=part.shared.name if part.shared else None,
            owner=part.owner,
            named_by="model" if is_suggested else part.named_by,
        )

    @property
    def state(self) -> str:
        """`present`, `absent` or `hidden`. A concept is `high` or `low`, given its `typical`."""
        if self.kind != "concept":
            return "present" if self.kind == "unusual" else self.kind
        if self.value is None:
            return "high or low"
        return "high" if self.value > sum(self.typical or ()) / 2 else "low"

    @property
    def is_like_rival(self) -> bool:
        """Whether a concept's value lies nearer to the rival's typical one than to the label's."""
        if self.typical is None or self.value is None:
            return False
        own, rival = self.typical
        return abs(self.value - rival) < abs(self.value - own)


class Illustrator(ABC):
    """Draws one explanation."""

    @abstractmethod
    def page(self, explanation: "Explanation", *, whole: bool) -> str: ...

    @abstractmethod
    def overlay(self, explanation: "Explanation") -> Image: ...

    @abstractmethod
    def figure(self, explanation: "Explanation", items: int) -> "Figure": ...

    def mask(self) -> Image:
        message = (
            f"Only a model that was trained with {argument('normal')} has masks, of whole images."
        )
        raise InputError(message, kind="no_masks")


@dataclass(frozen=True)
class Explanation(Prediction):
    """Why `label` and not `against`. All of `evidence`, largest first, sums to `margin`.

    With several labels, `per_label` has a yes-or-no explanation for each that is there, uncertain
    or asked about. The other fields are about the one asked about, or else the closest of those.
    """

    against: str
    margin: float
    sentence: str
    evidence: tuple[Evidence, ...]
    _illustrator: Illustrator | None = field(
        default=None, repr=False, compare=False, metadata=NOT_IN_JSON
    )
    per_label: dict[str, "Explanation"] = field(default_factory=dict, kw_only=True)

    def to_html(self) -> str:
        """A page that shows this explanation and needs no other file."""
        return illustrator_of(self).page(self, whole=True)

    def to_image(self) -> Image:
        """The image with its boxes and a key beside it."""
        return illustrator_of(self).overlay(self)

    def to_figure(self, items: int = 5) -> "Figure":
        """A matplotlib figure for a paper, 7 inches wide, with the components' crops.

        Args:
            items: How many of the largest contributions get a row of their own, up to 10.
        """
        return illustrator_of(self).figure(self, items)

    def to_mask(self) -> Image:
        """How unusual each pixel is, in grey. From 128 up, it is more so than good parts are."""
        return illustrator_of(self).mask()

    def _repr_html_(self) -> str:
        return illustrator_of(self).page(self, whole=False)


def illustrator_of(explanation: Explanation) -> Illustrator:
    if explanation._illustrator is None:
        raise InputError("This explanation was made without pictures.", kind="no_pictures")
    return explanation._illustrator


@dataclass(frozen=True)
class Generated(Result):
    """A drawn image. It has a `path` if it was written, and otherwise the `image` itself.

    `label` is the class whose concepts it has, and `read_as` the class that the model gives it.
    """

    path: str | None
    label: str
    read_as: str
    concepts: tuple[float, ...]
    image: Image | None = field(repr=False, compare=False, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class Failure(Result):
    """Stands in for the result of an image that couldn't be read."""

    path: str | None
    error: Notice


@dataclass(frozen=True)
class Count(Result):
    """Some `images`, their `share` of all that were counted, and its 95% `interval`."""

    images: int
    share: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class ClassMetrics(Result):
    """One class against all others. A figure that the data leave undefined is None.

    Each of its images is `found`, `missed` (given another label) or `handed_over` to a person.
    """

    images: int
    sensitivity: float | None
    specificity: float | None
    precision: float | None
    f1: float | None
    auroc: float | None
    rejected_share: float | None = None
    missed_share: float | None = None  # given another label, and not rejected
    found: Count | None = None
    missed: Count | None = None
    handed_over: Count | None = None
    average_precision: float | None = None  # of one of several labels


@dataclass(frozen=True)
class GroupMetrics(Result):
    images: int
    accuracy: float
    rejected_share: float
    accuracy_when_accepted: float | None


@dataclass(frozen=True)
class DetectionMetrics(Result):
    """How well the labels tell `defects` from `normal` images, whatever name a defect gets.

    A defect is `missed` if its label raises no alarm, even if it is handed to a person. A count
    is None if there is no image to take it from. With no real defect to test on, `made_up_found`
    estimates `found` from `made_up` ones that were pasted into good parts.
    """

    defects: int
    normal: int
    found: Count | None
    missed: Count | None
    false_alarms: Count | None
    auroc: float | None
    per_kind: dict[str, tuple[int, int]]  # found, and of how many
    missed_handed_over: int = 0
    named: tuple[int, int] | None = None  # with their own name, of the found that have one
    made_up: int = 0
    made_up_found: Count | None = None


@dataclass(frozen=True)
class OperatingPoint(Result):
    """What the model would do with its threshold at this unusualness. The `current` one is at 0.

    `false_alarms` and `found` are shares of the tested good parts and defects, or None if there
    are none. If `made_up`, so are the defects. `expected_false_alarms` is the rate that sets this
    threshold, by the good parts of training, and the true rate lies in `expected_interval`.
    """

    threshold: float
    false_alarms: float | None
    found: float | None
    expected_false_alarms: float
    expected_interval: tuple[float, float]
    current: bool
    made_up: bool = False


@dataclass(frozen=True)
class Metrics(Result):
    """How well a model did on labelled images.

    `accuracy_interval` is the 95% Wilson interval, widened for groups. `confusion[i][j]` counts
    images of `classes[i]` that were given `classes[j]`. `mean_gap` is over the right answers.
    `brier_score` is the mean squared distance of the confidence from being right (1) or wrong (0).
    `certified_accuracy` is the share that is right and certified, for each of some radii.

    With a normal class, a defect that is flagged under any name is right. Only `confusion`, the
    `plausible` classes and the figures of confidence go by its name. Those of confidence mean
    nothing unless `calibrated`, which a model that has seen no defect is not.

    With several labels, an answer is right if all of them are, `balanced_accuracy` is their mean,
    and there is no `confusion` or `top5_accuracy`. `mean_average_precision` and `macro_f1` are
    means over the labels that have images.
    """

    images: int
    accuracy: float
    accuracy_interval: tuple[float, float]
    balanced_accuracy: float
    top5_accuracy: float | None
    mean_gap: float | None
    classes: tuple[str, ...]
    per_class: dict[str, ClassMetrics]
    confusion: tuple[tuple[int, ...], ...]
    calibration_error: float
    rejected_share: float
    accuracy_when_accepted: float | None
    skipped: tuple[Failure, ...] = ()
    unfamiliar_share: float | None = None
    brier_score: float | None = None
    constant_brier_score: float | None = None
    per_group: dict[str, GroupMetrics] = field(default_factory=dict)
    certified_accuracy: dict[str, float] | None = None
    plausible_coverage: Count | None = None  # the images whose class is among the `plausible`
    mean_plausible: float | None = None  # classes for each image
    detection: DetectionMetrics | None = None  # for a model with a threshold
    mean_average_precision: float | None = None
    macro_f1: float | None = None
    operating_points: tuple[OperatingPoint, ...] = ()  # from the highest threshold down
    calibrated: bool = True

    @property
    def multi_label(self) -> bool:
        return not self.confusion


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
    rejected_share: float | None = None
    accuracy_when_accepted: float | None = None
    part: str = "component"  # what the method calls one of its parts
    caveats: tuple[Notice, ...] = ()
    view: View | None = None
    candidates: tuple[Candidate, ...] = ()  # the views that training compared
    view_reason: str = ""
    grey: bool = False  # whether the images were. A backbone has three `channels` even so.
    max_error: float | None = None
    positive: str | None = None  # the class for which `min_recall` is promised
    min_recall: float | None = None
    normal: str | None = None
    false_alarms: float | None = None  # What the threshold was set for is this, or `miss_cost`.
    miss_cost: float | None = None
    detection: DetectionMetrics | None = None
    multi_label: bool = False
    mean_average_precision: float | None = None
    macro_f1: float | None = None
    baseline_mean_average_precision: float | None = None
    baseline_macro_f1: float | None = None
    shared_parts: tuple[str, ...] = ()  # their names
    operating_points: tuple[OperatingPoint, ...] = ()
    defect_share: float | None = None  # among the parts in use, if the user gave it
    mm_per_pixel: float | None = None
    roi: tuple[float, float, float, float] | None = None  # its bounds, as shares of the image


@dataclass(frozen=True)
class Suspect(Result):
    """A component that may detect a shortcut. `weight` is its largest share in any class."""

    id: int
    name: str
    reason: str
    signs: tuple[str, ...]
    strong: bool
    score: float
    weight: float


@dataclass(frozen=True)
class Bias(Result):
    """How far one property of the images, measured from `pixels` or read from the `table`, is
    `tied` to the class: the shares of its variance that follow the concepts and the residual.

    `accuracy_shuffled` is the accuracy once each image has another's value of the property.
    """

    property: str
    source: str
    tied: bool
    from_concepts: float
    from_residual: float | None  # None if the model has no residual
    accuracy: float | None
    accuracy_shuffled: float | None


@dataclass(frozen=True)
class Repair(Result):
    """A flip rate is the share of other classes' images that get a shortcut's class once the
    shortcut is pasted into them."""

    worked: bool
    flip_rate_before: float
    flip_rate_after: float


@dataclass(frozen=True)
class ClassSummary(Result):
    """Those of a class's `images` that are neither `missed` nor `handed_over` were found.

    `wrong` counts wrong answers even if they are handed over. Earlier releases' edits log 0.
    """

    images: int
    missed: int
    handed_over: int
    wrong: int = 0


@dataclass(frozen=True)
class EvaluationSummary(Result):
    """How a model did on one side of an edit. Edits of format 2 logged only the accuracy."""

    accuracy: float
    images: int | None = None
    rejected_share: float | None = None
    worst_class: str = ""
    per_class: dict[str, ClassSummary] = field(default_factory=dict)
    detection: DetectionMetrics | None = None
    mean_average_precision: float | None = None


@dataclass(frozen=True)
class Edit(Result):
    """An entry of a model's edit log. `repair` is None unless a local component was banned.

    `before` and `after` count the same images. `lost_names` are those that the user had given to
    removed components. `unlearnt_images` is how many more training images the data had than the
    model has trained on.
    """

    made: str
    parent_id: str
    model_id: str
    changes: tuple[str, ...]
    removed: tuple[int, ...]
    added: tuple[int, ...]
    scored_on: str
    repair: Repair | None
    before: EvaluationSummary | None = None
    after: EvaluationSummary | None = None
    named: tuple[int, ...] = ()
    banned: tuple[int, ...] = ()
    lost_names: tuple[str, ...] = ()
    unlearnt_images: int = 0


@dataclass(frozen=True)
class Export(Result):
    """An ONNX file, and its largest differences from the model on the images checked.

    With `int8`, the model's `accuracy` and the file's `int8_accuracy` are measured on
    `scored_images` of the split `scored_on`.
    """

    path: str
    bytes: int
    images_checked: int
    score_difference: float
    contribution_difference: float
    labels_changed: int
    rejections_changed: int = 0
    scored_on: str | None = None
    scored_images: int = 0
    accuracy: float | None = None
    int8_accuracy: float | None = None
