"""What `audit` answers with."""

from dataclasses import dataclass, field
from typing import Literal

from partwise.core.notices import Notice
from partwise.core.results import Bias, Count, Metrics, Result, ResultWithPage, Suspect

Verdict = Literal["pass", "concerns", "fail"]


@dataclass(frozen=True)
class Check(Result):
    """One check of an audit. docs/reference/checks.md lists them.

    Attributes:
        name: A stable name for programs to match on.
        verdict: `pass`, `concerns` or `fail`.
        message: What the check found.
        title: The check's name for people.
        meaning: What follows for the model's use.
        remedy: What to do, unless the check passed.
    """

    name: str
    verdict: Verdict
    message: str
    title: str
    meaning: str
    remedy: str | None


@dataclass(frozen=True)
class Faithfulness(Result):
    """Whether the boxes hold the evidence: hiding them should hurt more than hiding random ones.

    The figures are None for a model whose explanations have no local boxes.

    Attributes:
        images: The number of images that were tested.
        evidence_drop: The share of the gap that is lost when the top boxes are hidden.
        random_drop: The share that is lost when random boxes are hidden.
        box_side: The boxes' mean side, as a share of the image's.
        passed: Whether the first drop is clearly the larger. None for a class with nothing to point
            at, such as good parts, which is left out of the overall figures.
        per_class: The same for each label that the model gave.
    """

    images: int
    evidence_drop: float | None
    random_drop: float | None
    box_side: float | None
    passed: bool | None
    per_class: dict[str, "Faithfulness"] = field(default_factory=dict)


@dataclass(frozen=True)
class Pointing(Result):
    """Whether the top box of a right answer points at the object, as its mask shows it.

    Attributes:
        images: The number of right answers that were tested.
        share: The share whose box has its centre on the mask.
        chance: The share that a box at a random place would get.
        near: The answers whose box has its centre within half a cell of the mask.
        overlap: The answers whose box touches the mask.
        overlap_chance: The share of boxes at random places that would touch it.
        per_class: The same for each class.
    """

    images: int
    share: float | None
    chance: float | None
    near: Count | None = None
    overlap: Count | None = None
    overlap_chance: float | None = None
    per_class: dict[str, "Pointing"] = field(default_factory=dict)


@dataclass(frozen=True)
class DoubtfulLabel(Result):
    """An image whose label may be wrong.

    Attributes:
        path: The image's file.
        split: Its split, such as `test`.
        label: The label that the data give it.
        read_as: The label that the model gives it.
        confidence: The model's confidence in that.
    """

    path: str
    split: str
    label: str
    read_as: str
    confidence: float


@dataclass(frozen=True)
class Audit(ResultWithPage):
    """What `Model.audit` found.

    Attributes:
        model_id: The id of the model that was audited.
        scored_on: The split that the figures come from.
        metrics: The accuracy and the other figures.
        doubtful_labels: The images whose labels may be wrong.
        faithfulness: Whether the explanations' boxes hold their evidence.
        pointing: Whether the boxes point at the objects. None without masks.
        suspects: The components that may detect shortcuts.
        bias: For an iCaps model that can draw, whether it ties properties of the images to the
            class.
        verdict: The worst verdict of the `checks`: `pass`, `concerns` or `fail`.
        summary: The verdict, in words.
        checks: Each check.
        caveats: The warnings about these data, and those from the model's training.
        date: When the audit was made.
        data: The path of the data, if they have one.
        data_id: A fingerprint of the tested images and their labels.
    """

    model_id: str
    scored_on: str
    metrics: Metrics
    doubtful_labels: tuple[DoubtfulLabel, ...]
    faithfulness: Faithfulness
    pointing: Pointing | None
    suspects: tuple[Suspect, ...]
    bias: tuple[Bias, ...] | None
    verdict: Verdict = "concerns"
    summary: str = ""
    checks: tuple[Check, ...] = ()
    caveats: tuple[Notice, ...] = ()
    date: str = field(default="", compare=False)
    data: str | None = None
    data_id: str = ""
