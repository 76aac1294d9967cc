"""What `compare` answers with."""

from dataclasses import dataclass

from partwise.core.notices import Notice
from partwise.core.results import Failure, Result, ResultWithLazyPage


@dataclass(frozen=True)
class ClassChange(Result):
    """How the two models did on one class's `images`."""

    images: int
    old_accuracy: float
    new_accuracy: float
    fixed: int
    broken: int


@dataclass(frozen=True)
class Comparison(ResultWithLazyPage):
    """`fixed` are the images that only the new model gets right, and `broken` only the old one.

    `p_value` is the chance of so large a difference between two equally good models, with each
    group counted as one. `per_class` starts with the class that lost most.
    With several labels, an image is right if all are, and `per_class` has each one's yes or no.
    """

    old_model_id: str
    new_model_id: str
    scored_on: str
    images: int
    old_accuracy: float
    new_accuracy: float
    fixed: tuple[str, ...]
    broken: tuple[str, ...]
    p_value: float
    summary: str
    per_class: dict[str, ClassChange]
    old_rejected_share: float
    new_rejected_share: float
    caveats: tuple[Notice, ...] = ()
    skipped: tuple[Failure, ...] = ()
