"""What `audit`, `attack` and `edit` answer with, under the field names of their JSON."""

from dataclasses import dataclass, field

from partwise.results import NOT_IN_JSON, Metrics, Result


@dataclass(frozen=True)
class _WithPage(Result):
    _page: str = field(default="", repr=False, compare=False, kw_only=True, metadata=NOT_IN_JSON)

    def to_html(self) -> str:
        """A page that shows this result and needs no other file."""
        return self._page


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
    from_residual: float
    accuracy: float | None
    accuracy_shuffled: float | None


@dataclass(frozen=True)
class Faithfulness(Result):
    """The share of the gap that is lost when the top boxes are hidden, and when random ones are.

    The figures are None for a model whose explanations have no local boxes.
    """

    images: int
    evidence_drop: float | None
    random_drop: float | None
    box_side: float | None
    passed: bool | None


@dataclass(frozen=True)
class Pointing(Result):
    """The `share` of right answers whose top box has its centre on the mask."""

    images: int
    share: float | None
    chance: float | None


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
class DoubtfulLabel(Result):
    path: str
    split: str
    label: str
    read_as: str
    confidence: float


@dataclass(frozen=True)
class Audit(_WithPage):
    """`pointing` is None without masks, and `bias` is None unless the method is iCaps."""

    model_id: str
    scored_on: str
    metrics: Metrics
    leaks: tuple[str, ...]
    doubtful_labels: tuple[DoubtfulLabel, ...]
    faithfulness: Faithfulness
    pointing: Pointing | None
    suspects: tuple[Suspect, ...]
    bias: tuple[Bias, ...] | None


@dataclass(frozen=True)
class AttackScore(Result):
    """A row of the CBC paper's Table 1. The median is None if half of the attempts failed."""

    attack: str
    norm: str
    median_distance: float | None
    threshold: float
    threshold_accuracy: float
    success: float


@dataclass(frozen=True)
class RuleScore(Result):
    """A column of its Table 2: the share of each kind of answer that a rule rejects."""

    rule: str
    right: float | None
    wrong: float | None
    adversarial: float | None


@dataclass(frozen=True)
class StickerScore(Result):
    """Of `images` right answers, stickers `fooled` some, of which some are `rejected`."""

    images: int
    fooled: int
    rejected: int


@dataclass(frozen=True)
class Robustness(_WithPage):
    """`certificates_broken` is None unless the model certifies its predictions."""

    model_id: str
    scored_on: str
    images: int
    effort: float
    accuracy: float
    attacks: tuple[AttackScore, ...]
    against_reject_rule: tuple[AttackScore, ...]
    score_threshold: float
    gap_threshold: float
    rules: tuple[RuleScore, ...]
    stickers: StickerScore
    certificates_broken: int | None


@dataclass(frozen=True)
class Repair(Result):
    """A sway is the share of other classes' images that a banned thing wins, once pasted in."""

    worked: bool
    sway_before: float
    sway_after: float


@dataclass(frozen=True)
class Edit(Result):
    """An entry of a model's edit log. `repair` is None unless a local component was banned."""

    made: str
    parent_id: str
    model_id: str
    changes: tuple[str, ...]
    removed: tuple[int, ...]
    added: tuple[int, ...]
    scored_on: str
    accuracy_before: float | None
    accuracy_after: float | None
    repair: Repair | None


@dataclass(frozen=True)
class Export(Result):
    """An ONNX file, and its largest differences from the model on the images checked."""

    path: str
    bytes: int
    images_checked: int
    score_difference: float
    contribution_difference: float
    labels_changed: int
