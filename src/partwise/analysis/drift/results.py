"""What `drift` answers with."""

from dataclasses import dataclass

from partwise.core.results import Failure, Result, ResultWithLazyPage


@dataclass(frozen=True)
class DriftCause(Result):
    """One way in which a batch differs. `kind` is a stable name, such as `darker`.

    `training` and `batch` are the measure's medians, or for `class_mix` one class's shares.
    `examples` are the batch's images that show it best.
    """

    kind: str
    message: str
    training: float
    batch: float
    p_value: float
    examples: tuple[str, ...]


@dataclass(frozen=True)
class Drift(ResultWithLazyPage):
    """A batch has `drifted` if there are any `causes`, of which the clearest comes first."""

    model_id: str
    images: int
    drifted: bool
    summary: str
    causes: tuple[DriftCause, ...]
    skipped: tuple[Failure, ...] = ()
