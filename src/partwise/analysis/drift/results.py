"""What `drift` answers with."""

from dataclasses import dataclass, field
from typing import Literal

from partwise.core.results import Failure, Result, ResultWithLazyPage

Verdict = Literal["all_unfamiliar", "drifted", "too_few", "harmless", "no_drift"]


@dataclass(frozen=True)
class DriftCause(Result):
    """One way in which a batch differs. `kind` is a stable name, such as `darker`.

    `training` and `batch` are a measure's medians, or else the shares of images that show the
    difference. `examples` are the batch's images that show it best. `affects_answers` is None if
    they are too few to tell, and `effect` gives the evidence.
    """

    kind: str
    message: str
    training: float
    batch: float
    p_value: float
    examples: tuple[str, ...]
    affects_answers: bool | None
    effect: str


@dataclass(frozen=True)
class Drift(ResultWithLazyPage):
    """A batch has `drifted` if any of the `causes` affects the answers. Those come first."""

    model_id: str
    images: int
    drifted: bool
    summary: str
    causes: tuple[DriftCause, ...]
    skipped: tuple[Failure, ...] = ()
    verdict: Verdict = field(kw_only=True)
    headline: str = field(kw_only=True)
