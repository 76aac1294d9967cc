"""What `compare` answers with."""

from dataclasses import dataclass

from partwise.core.notices import Notice
from partwise.core.results import Failure, Result, ResultWithLazyPage


@dataclass(frozen=True)
class ClassChange(Result):
    """How two models did on one class.

    Attributes:
        images: The number of the class's images.
        old_accuracy: The old model's accuracy on them.
        new_accuracy: The new model's accuracy on them.
        fixed: How many only the new model gets right.
        broken: How many only the old model gets right.
    """

    images: int
    old_accuracy: float
    new_accuracy: float
    fixed: int
    broken: int


@dataclass(frozen=True)
class Comparison(ResultWithLazyPage):
    """What `Model.compare` found. For multi-label models, an image is right if all labels are.

    Attributes:
        old_model_id: The id of the old model.
        new_model_id: The id of the new model.
        scored_on: The split that the images come from.
        images: The number of images that both answered.
        old_accuracy: The old model's accuracy.
        new_accuracy: The new model's accuracy.
        fixed: The images that only the new model gets right.
        broken: The images that only the old model gets right.
        p_value: The chance of so large a difference between two equally good models. Each group of
            images counts as one.
        summary: The outcome, in words.
        per_class: Each class's figures, starting with the class that lost most. For multi-label
            models, they are about each label's yes or no.
        old_rejected_share: The share of images that the old model hands to a person.
        new_rejected_share: The share that the new model hands to a person.
        caveats: The warnings about this comparison.
        skipped: The images that couldn't be read.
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
