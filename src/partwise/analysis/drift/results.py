"""What `drift` answers with."""

from dataclasses import dataclass, field
from typing import Literal

from partwise.core.results import Failure, Result, ResultWithLazyPage

Verdict = Literal["all_unfamiliar", "drifted", "too_few", "harmless", "no_drift"]


@dataclass(frozen=True)
class DriftCause(Result):
    """One way in which a batch differs from the training images.

    Attributes:
        kind: A stable name, such as `darker`. docs/reference/checks.md lists them.
        message: The difference, in words.
        training: The measure's median in the training images, or else the share of them that show
            the difference.
        batch: The same for the batch.
        p_value: The chance of so large a difference if nothing had changed.
        examples: The batch's images that show it best.
        affects_answers: Whether it affects the model's answers. None if the images are too few to
            tell.
        effect: The evidence for that, in words.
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
    """What `Model.drift` found.

    Attributes:
        model_id: The id of the model.
        images: The number of images in the batch.
        drifted: Whether the batch differs in a way that affects the answers.
        summary: The outcome, in words.
        causes: Each difference. Those that affect the answers come first.
        skipped: The images that couldn't be read.
        verdict: `no_drift`, `harmless`, `too_few` to tell, `drifted`, or `all_unfamiliar` if no
            image is like the training images.
        headline: The verdict, in a few words.
    """

    model_id: str
    images: int
    drifted: bool
    summary: str
    causes: tuple[DriftCause, ...]
    skipped: tuple[Failure, ...] = ()
    verdict: Verdict = field(kw_only=True)
    headline: str = field(kw_only=True)
