"""What `review` answers with."""

import os
from dataclasses import dataclass
from pathlib import Path

from partwise.analysis.review.tables import write_review
from partwise.core.results import Failure, Result, ResultWithLazyPage
from partwise.data.sources.corrections import full_name


@dataclass(frozen=True)
class ReviewItem(Result):
    """An image for a person to look at.

    Attributes:
        path: The image's file.
        reason: `disputed` or `unsure` for a training image. `unusual`, `unfamiliar`, `uncertain` or
            `varied` for a new one. See docs/guides/review.md.
        label: A training image's present label.
        suggested: The label that the model suggests.
        confidence: The model's confidence in that.
        message: The reason, in words.
    """

    path: str
    reason: str
    label: str | None
    suggested: str
    confidence: float
    message: str


@dataclass(frozen=True)
class Review(ResultWithLazyPage):
    """What `Model.review` found.

    Attributes:
        model_id: The id of the model.
        images: The number of images that were considered.
        summary: The outcome, in words.
        items: The images to look at, most urgent first.
        skipped: The images that couldn't be read.
    """

    model_id: str
    images: int
    summary: str
    items: tuple[ReviewItem, ...]
    skipped: tuple[Failure, ...] = ()

    def to_csv(self, out: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a table whose column `label` is left to fill in, for `train(corrections=...)`.

        Args:
            out: The file. It replaces such a table only if no label is filled in.
            force: Replace any file.
        """
        write_review(Path(out).expanduser(), map(_row, self.items), force=force)


def _row(item: ReviewItem) -> list[str]:
    confidence = f"{item.confidence:.3f}"
    return [full_name(item.path), "", item.label or "", item.suggested, confidence, item.reason]
