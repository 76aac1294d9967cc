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
    """The base of all results, which are frozen dataclasses."""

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
    """One separate defect. Positions are in pixels of the upright image.

    Attributes:
        label: The kind of defect, or `unusual`.
        box: Left, top, right and bottom.
        outline: A polygon of (x, y) points.
        area: The area in pixels.
        area_mm2: The area in mm², if the model was given `mm_per_pixel`.
        strength: From 0 to 1, where about ½ is enough to flag the image. It is no probability.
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
    """How rare it is for a good part to look as unusual as this image.

    Attributes:
        as_unusual: How many of the good parts that set the threshold were at least as unusual.
        normal_images: How many good parts set the threshold.
        share: The share of new good parts that are expected to be as unusual: a conformal p-value.
            If `as_unusual` is 0, this is only an upper bound, and the same for a faint defect as
            for a picture of a cat.
    """

    as_unusual: int
    normal_images: int
    share: float


@dataclass(frozen=True)
class Prediction(Result):
    """The model's answer for one image.

    Attributes:
        path: The image's file, if it came from one.
        model_id: The id of the model that answered.
        label: The best class, even if the image is `rejected`. A multi-label model joins its
            labels, as in `dent|rust`, or gives `none`.
        confidence: The chance that the label is right, if `calibrated`.
        scores: How well the image agrees with each class, from 0 to 1. They need not sum to 1.
        class_probabilities: The scores scaled to sum to 1 (Eq. 5 of the CBC paper). They are not
            calibrated, so prefer `probabilities`.
        runner_up: The second best class. For a multi-label model, the labels with the closest call
            reversed.
        gap: The label's score minus the runner-up's.
        rejected: Whether the model abstains, and hands the image to a person. None for a model that
            was saved without a reject rule.
        reject_reason: `ambiguous` for a close call, or `unfamiliar` for an image that is unlike the
            training images.
        certified_radius: For a certified model, no change smaller than this (L2) alters the label.
        probabilities: Each class's chance, if `calibrated`. They sum to 1, unless the model is
            multi-label.
        plausible: The likeliest classes, in order: a conformal set that holds the right class for
            95% of familiar images. None for a model that was saved without it.
        familiarity: The cosine similarity to the nearest of a sample of training images. None for a
            model that was saved without them.
        unusualness: With a normal class, how far the image is past the threshold. Above 0, the
            image is flagged.
        labels: Each of the labels. Unless the model is multi-label, that is just `label`.
        uncertain: For a multi-label model, the labels that are too close to call.
        decision: For a model with a threshold, `pass`, `fail` or `review`.
        defects: For a model with a threshold, each separate defect, strongest first.
        rarity: With a normal class, how rare the image's `unusualness` is among good parts.
        calibrated: False for the label `unusual`, and for a model that has seen no defects. Then
            `confidence` and `probabilities` only follow the scores, so go by `rarity`.
        warnings: About this image, such as that it is far larger than the training images.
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

    Attributes:
        id: The component's or concept's id. It is negative for the two items that are neither: the
            most unusual region, and the threshold.
        name: Its name.
        kind: `present` or `absent` for a component, or `hidden` if its shared part can't be seen.
            Otherwise `concept`, `unusual` or `threshold`.
        value: A component's detection probability, or a concept's value from −1 to 1. None from an
            ONNX file of format 1.
        contribution: What it adds to the explanation's `margin`. Above 0 it speaks for the label,
            and below 0 for the rival class.
        box: Where it was found: left, top, right and bottom in pixels of the upright image, with
            right and bottom exclusive. An absent component has none, unless it belongs to a shared
            part that can be seen.
        whole_image: Whether the component depends on the whole image, and so has no box.
        part: The shared part that the component looks at, such as the wing.
        owner: The class for which the component is evidence.
        named_by: `default`, `user`, or `model` if its name or its part's is only a suggestion.
        typical: A concept's usual values in the label and in the rival class, unless the model was
            saved without them.
    """

    id: int
    name: str
    kind: str
    value: float | None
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
            f"There is no mask. Only a model that was trained with {argument('normal')} gives "
            "one, and only for an image that isn't cut into tiles."
        )
        raise InputError(message, kind="no_masks")


@dataclass(frozen=True)
class Explanation(Prediction):
    """A prediction with its reasons: why `label`, and not the rival class `against`.

    It has all the fields of a `Prediction`, and draws itself in a notebook.

    Attributes:
        against: The rival class.
        margin: The label's score minus the rival's.
        sentence: The main reasons, in words.
        evidence: Every item, largest first. Their contributions sum to `margin`.
        per_label: For a multi-label model, a yes-or-no explanation of each label that is present,
            uncertain or asked about. The other fields then explain the label that was asked about,
            or else the closest call among those.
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
        """A grey image of how unusual each pixel is, for a model with a normal class.

        From 128 up, a pixel is more unusual than those of good parts.
        """
        return illustrator_of(self).mask()

    def _repr_html_(self) -> str:
        return illustrator_of(self).page(self, whole=False)


def illustrator_of(explanation: Explanation) -> Illustrator:
    if explanation._illustrator is None:
        raise InputError("This explanation was made without pictures.", kind="no_pictures")
    return explanation._illustrator


@dataclass(frozen=True)
class Generated(Result):
    """An image that `Model.generate` drew.

    Attributes:
        path: Its file, if it was written.
        label: The class whose concepts it has.
        read_as: The class that the model gives it.
        concepts: Each concept's value.
        image: The image itself, if it was not written.
    """

    path: str | None
    label: str
    read_as: str
    concepts: tuple[float, ...]
    image: Image | None = field(repr=False, compare=False, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class Failure(Result):
    """Stands in for the result of an image that couldn't be read.

    Attributes:
        path: The image's file, if it came from one.
        error: What went wrong.
    """

    path: str | None
    error: Notice


@dataclass(frozen=True)
class Count(Result):
    """A number of images, and the rate that it stands for.

    Attributes:
        images: How many there were.
        share: Their share of all that were counted.
        interval: The 95% confidence interval of that share.
    """

    images: int
    share: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class ClassMetrics(Result):
    """One class against all others. A figure that the data leave undefined is None.

    Attributes:
        images: The number of images of this class.
        sensitivity: The share of them that got this label: the recall.
        specificity: The share of the other images that did not get it.
        precision: The share of the images with this label that are of this class.
        f1: The harmonic mean of precision and recall.
        auroc: The area under the ROC curve, with images ranked by this class's score minus its best
            rival's.
        rejected_share: The share of this class's images that were handed to a person.
        missed_share: The share that got another label, and were not handed to a person.
        found: The images that got this label, and were not handed to a person.
        missed: The images that got another label, and were not handed to a person.
        handed_over: The images that were handed to a person.
        average_precision: For a multi-label model, the area under the precision-recall curve.
    """

    images: int
    sensitivity: float | None
    specificity: float | None
    precision: float | None
    f1: float | None
    auroc: float | None
    rejected_share: float | None = None
    missed_share: float | None = None
    found: Count | None = None
    missed: Count | None = None
    handed_over: Count | None = None
    average_precision: float | None = None


@dataclass(frozen=True)
class GroupMetrics(Result):
    """How a model did on one group, such as a patient.

    Attributes:
        images: The number of the group's images.
        accuracy: The share of them that got the right label.
        rejected_share: The share that were handed to a person.
        accuracy_when_accepted: The accuracy on the rest.
    """

    images: int
    accuracy: float
    rejected_share: float
    accuracy_when_accepted: float | None


@dataclass(frozen=True)
class DetectionMetrics(Result):
    """How well a model tells defects from good parts, whatever name it gives a defect.

    A `Count` is None if there is no image to take it from.

    Attributes:
        defects: The number of defective images.
        normal: The number of good images.
        found: The defects that were flagged.
        missed: The defects that were not flagged, even if they were handed to a person.
        false_alarms: The good parts that were flagged.
        auroc: The area under the ROC curve of defects against good parts.
        per_kind: For each kind of defect, how many were found and how many there were.
        missed_handed_over: How many of the missed defects were handed to a person.
        named: Of the found defects whose kind the model knows, how many got the right name and how
            many there were.
        made_up: With no real defect to test on, how many made-up ones were pasted into good
            parts.
        made_up_found: The made-up defects that were flagged.
        positive: Without a normal class, the class whose images count as the defects.
    """

    defects: int
    normal: int
    found: Count | None
    missed: Count | None
    false_alarms: Count | None
    auroc: float | None
    per_kind: dict[str, tuple[int, int]]
    missed_handed_over: int = 0
    named: tuple[int, int] | None = None
    made_up: int = 0
    made_up_found: Count | None = None
    positive: str | None = None


@dataclass(frozen=True)
class OperatingPoint(Result):
    """What the model would do with another threshold.

    Attributes:
        threshold: The `unusualness` above which a part would be flagged.
        false_alarms: The share of the tested good parts that would be flagged, if there are any.
        found: The share of the tested defects that would be flagged, if there are any.
        expected_false_alarms: The false alarm rate to expect, from the good parts of training. Give
            this as `false_alarms` to get this threshold.
        expected_interval: The 95% interval of the true false alarm rate.
        current: Whether this is the model's own threshold, which is at 0.
        made_up: Whether `found` counts made-up defects, for lack of real ones.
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

    With a normal class, a defect that is flagged under any name is right. Only `confusion` and the
    figures of confidence and of plausible classes go by its name. For a multi-label model, an
    answer is right if all its labels are.

    Attributes:
        images: The number of images that were scored.
        accuracy: The share that got the right label, including those handed to a person.
        accuracy_interval: Its 95% Wilson interval, widened if the images come in groups.
        balanced_accuracy: The mean of the classes' recalls. For a multi-label model, the mean of
            the labels' balanced accuracies.
        top5_accuracy: The share whose class is among the best five. None for a multi-label model.
        mean_gap: The mean `gap` of the right answers.
        classes: The class names, in the order of `confusion`.
        per_class: Each class's figures.
        confusion: `confusion[i][j]` counts the images of `classes[i]` that got the label
            `classes[j]`. It is empty for a multi-label model.
        calibration_error: The mean distance between confidence and accuracy, over ten equal bins.
        rejected_share: The share of images that were handed to a person.
        accuracy_when_accepted: The accuracy on the rest.
        skipped: The images that couldn't be read.
        unfamiliar_share: The share of images that were handed to a person as unfamiliar.
        brier_score: The mean squared distance of the confidence from 1 for a right answer, and from
            0 for a wrong one. Lower is better.
        constant_brier_score: The score to beat: that of always giving the accuracy as confidence.
        per_group: Each group's figures, if the data name groups.
        certified_accuracy: For a certified model, the share that is both right and certified, at
            each of some radii.
        plausible_coverage: The images whose class is among their `plausible` classes.
        mean_plausible: The mean number of `plausible` classes.
        detection: For a model with a threshold, the defects found and the false alarms.
        mean_average_precision: For a multi-label model, the mean over the labels that have images.
        macro_f1: For a multi-label model, the mean F1 of the labels that have images.
        operating_points: What other thresholds would do, from the highest down.
        calibrated: False for a model that has seen no defect. Its calibration error and Brier score
            then mean nothing.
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
    plausible_coverage: Count | None = None
    mean_plausible: float | None = None
    detection: DetectionMetrics | None = None
    mean_average_precision: float | None = None
    macro_f1: float | None = None
    operating_points: tuple[OperatingPoint, ...] = ()
    calibrated: bool = True

    @property
    def multi_label(self) -> bool:
        return not self.confusion


@dataclass(frozen=True)
class Info(Result):
    """What a model is, how it was made and how it scored.

    The accuracies are None only if the data were too few to hold any image out.

    Attributes:
        model: The model's folder, if it has been saved.
        model_id: The id that each of its answers carries.
        format_version: The version of the folder's format.
        partwise_version: The release that trained it.
        method: `cbc` or `icaps`.
        classes: The class names.
        components: The number of components or concepts.
        backbone: The pretrained network, or None for a model that was trained from scratch.
        image_size: The height and width to which images are resized.
        channels: The number of channels that the network takes.
        value_range: The values of black and white, in images of more than 8 bits.
        recipe: The recipe's name.
        settings: The value of each key in docs/reference/settings.md.
        epochs: The number of passes over the training images, or 0 if it was fitted without any.
        seed: The seed of training.
        data: The path of the training data, if the model keeps it.
        training_images: The number of training images.
        created: When the model was trained.
        scored_on: The split that the figures come from: `test` or `validation`.
        scored_images: The number of images behind the figures.
        accuracy: The share of them that got the right label.
        accuracy_interval: Its 95% confidence interval.
        balanced_accuracy: The mean of the classes' recalls.
        baseline: The black box that the model was compared with, if any.
        baseline_accuracy: The black box's accuracy on the same images.
        rejected_share: The share of images that were handed to a person.
        accuracy_when_accepted: The accuracy on the rest.
        part: What the method reasons over: `component` or `concept`.
        caveats: The warnings about the model and its training data.
        view: How the model reads an image.
        candidates: The views that training compared.
        view_reason: Why training chose this view, in words.
        grey: Whether the training images were grey. A backbone has three `channels` even so.
        max_error: The limit on the error rate of accepted answers, if one was given.
        positive: The class that must not be missed, if one was given.
        min_recall: The share of that class to find or hand to a person.
        normal: The class of good parts, if there is one.
        false_alarms: The false alarm rate that the threshold was set for.
        miss_cost: Instead, the cost of a missed defect that it was set for, in false alarms.
        detection: For a model with a threshold, the defects found and the false alarms.
        multi_label: Whether an image may get any number of labels.
        mean_average_precision: For a multi-label model, the mean over its labels.
        macro_f1: For a multi-label model, the mean F1 of its labels.
        baseline_mean_average_precision: The black box's mean average precision.
        baseline_macro_f1: The black box's mean F1.
        shared_parts: The names of the parts that all classes share, if the model has any.
        operating_points: What other thresholds would do.
        defect_share: The share of parts in production that are defective, if it was given.
        mm_per_pixel: The side of a pixel in mm, if it was given.
        roi: The bounds of the region of interest, as shares of the image's sides.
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
    part: str = "component"
    caveats: tuple[Notice, ...] = ()
    view: View | None = None
    candidates: tuple[Candidate, ...] = ()
    view_reason: str = ""
    grey: bool = False
    max_error: float | None = None
    positive: str | None = None
    min_recall: float | None = None
    normal: str | None = None
    false_alarms: float | None = None
    miss_cost: float | None = None
    detection: DetectionMetrics | None = None
    multi_label: bool = False
    mean_average_precision: float | None = None
    macro_f1: float | None = None
    baseline_mean_average_precision: float | None = None
    baseline_macro_f1: float | None = None
    shared_parts: tuple[str, ...] = ()
    operating_points: tuple[OperatingPoint, ...] = ()
    defect_share: float | None = None
    mm_per_pixel: float | None = None
    roi: tuple[float, float, float, float] | None = None


@dataclass(frozen=True)
class Suspect(Result):
    """A component that may detect a shortcut, such as a sticker or a background.

    Attributes:
        id: The component's id, which `Model.edit` takes in `ban`.
        name: Its name.
        reason: Why it is suspect, in words.
        signs: Where it fires: on `identical_pixels` in different images, at a `fixed_place`, on the
            `border`, in `one_group`, or on `blank` areas.
        strong: Whether the signs are strong enough for a warning.
        score: The signs' total strength, by which suspects are ranked.
        weight: Its largest share in any class's reasoning.
    """

    id: int
    name: str
    reason: str
    signs: tuple[str, ...]
    strong: bool
    score: float
    weight: float


@dataclass(frozen=True)
class Bias(Result):
    """Whether an iCaps model ties one property of the images, such as brightness, to the class.

    Attributes:
        property: The property's name.
        source: `pixels` if it was measured in the images, or `table` if it is a column.
        tied: Whether it is tied to the class.
        from_concepts: The share of its variance that the concepts predict.
        from_residual: The share that the residual predicts, if the model has one.
        accuracy: The model's accuracy, to compare with `accuracy_shuffled`.
        accuracy_shuffled: The accuracy once each image has another's value of the property.
    """

    property: str
    source: str
    tied: bool
    from_concepts: float
    from_residual: float | None
    accuracy: float | None
    accuracy_shuffled: float | None


@dataclass(frozen=True)
class Repair(Result):
    """Whether banning a component removed its shortcut.

    The flip rate is the share of other classes' images that get the shortcut's class once the
    shortcut is pasted into them.

    Attributes:
        worked: Whether the flip rate is now low enough.
        flip_rate_before: The flip rate of the old model.
        flip_rate_after: The flip rate of the edited model.
    """

    worked: bool
    flip_rate_before: float
    flip_rate_after: float


@dataclass(frozen=True)
class ClassSummary(Result):
    """How a model did on one class, before or after an edit.

    Attributes:
        images: The number of the class's images.
        missed: How many got another label, and were not handed to a person.
        handed_over: How many were handed to a person.
        wrong: How many got another label, handed over or not. Earlier releases' edits log 0.
    """

    images: int
    missed: int
    handed_over: int
    wrong: int = 0


@dataclass(frozen=True)
class EvaluationSummary(Result):
    """How a model did before or after an edit. Edits of format 2 logged only the accuracy.

    Attributes:
        accuracy: The share of images that got the right label.
        images: The number of images that were scored.
        rejected_share: The share that were handed to a person.
        worst_class: The class on which the model did worst.
        per_class: Each class's counts.
        detection: For a model with a threshold, the defects found and the false alarms.
        mean_average_precision: For a multi-label model, the mean over its labels.
    """

    accuracy: float
    images: int | None = None
    rejected_share: float | None = None
    worst_class: str = ""
    per_class: dict[str, ClassSummary] = field(default_factory=dict)
    detection: DetectionMetrics | None = None
    mean_average_precision: float | None = None


@dataclass(frozen=True)
class Edit(Result):
    """An entry of a model's edit log.

    Attributes:
        made: When the edit was made, in ISO 8601.
        parent_id: The id of the model that was edited.
        model_id: The id of the model that came of it.
        changes: Each change, in words.
        removed: The ids of the components that were removed.
        added: The ids of the components that were added.
        scored_on: The split that `before` and `after` come from.
        repair: Whether the shortcut is gone, if a component with a box was banned.
        before: The old model's figures.
        after: The new model's figures, on the same images.
        named: The ids of the components that got a name.
        banned: The ids of the components that were banned.
        lost_names: The names that you had given to components that were removed.
        unlearnt_images: How many more training images the data had than the model has trained on.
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
    """An ONNX file, and how it differed from the model on the images that were checked.

    Attributes:
        path: The file.
        bytes: Its size.
        images_checked: The number of images that both answered.
        score_difference: The largest difference in a score.
        contribution_difference: The largest difference in a contribution.
        labels_changed: How many images got another label.
        rejections_changed: How many were handed to a person by only one of the two.
        scored_on: With `int8`, the split on which both accuracies were measured.
        scored_images: With `int8`, the number of those images.
        accuracy: With `int8`, the model's accuracy.
        int8_accuracy: With `int8`, the file's accuracy.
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
