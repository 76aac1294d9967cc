"""What `review` answers with."""

import os
from dataclasses import dataclass
from pathlib import Path

from partwise.analysis.review.tables import write_review
from partwise.core.results import Failure, Result, ResultWithLazyPage
from partwise.data.sources.corrections import full_name


@dataclass(frozen=True)
class ReviewItem(Result):
    """An image to look at. `message` gives the `reason` in words.

    A training image has its `label`, and is `disputed` or `unsure`. A new one has none, and is
    `unusual`, `unfamiliar`, `uncertain` or `varied`. `confidence` is in the `suggested` class.
    """

    path: str
    reason: str
    label: str | None
    suggested: str
    confidence: float
    message: str


@dataclass(frozen=True)
class Review(ResultWithLazyPage):
    """The most urgent `items` first, from this many `images`."""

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
