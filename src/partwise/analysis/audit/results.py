"""What `audit` answers with."""

from dataclasses import dataclass, field
from typing import Literal

from partwise.core.notices import Notice
from partwise.core.results import Bias, Count, Metrics, Result, ResultWithPage, Suspect

Verdict = Literal["pass", "concerns", "fail"]


@dataclass(frozen=True)
class Check(Result):
    """`name` is stable, for programs to match on, and `message` is the result.

    `meaning` says what follows for the model's use, and `remedy` what to do unless it passed.
    """

    name: str
    verdict: Verdict
    message: str
    title: str
    meaning: str
    remedy: str | None


@dataclass(frozen=True)
class Faithfulness(Result):
    """The share of the gap that is lost when the top boxes are hidden, and when random ones are.

    The figures are None for a model whose explanations have no local boxes. `per_class` has the
    same for each label that the model gave. There, `passed` is None for a class with nothing to
    point at, such as good parts. Those classes are left out of the overall figures.
    """

    images: int
    evidence_drop: float | None
    random_drop: float | None
    box_side: float | None
    passed: bool | None
    per_class: dict[str, "Faithfulness"] = field(default_factory=dict)


@dataclass(frozen=True)
class Pointing(Result):
    """The `share` of right answers whose top box has its centre on the mask.

    `near` counts those with the centre within half a cell of it, and `overlap` those whose box
    touches it. `chance` and `overlap_chance` are what a box at a random place would get.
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
    path: str
    split: str
    label: str
    read_as: str
    confidence: float


@dataclass(frozen=True)
class Audit(ResultWithPage):
    """`verdict` is the worst of the `checks`, and `summary` gives it in words.

    `caveats` are the warnings about these data and from the model's training. `data_id` names the
    tested images with their labels. `pointing` is None without masks, and `bias` is None unless
    the model can draw.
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
