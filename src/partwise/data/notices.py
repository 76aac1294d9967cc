"""What follows from a data set's problems: a refusal, or notices that stay with the model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from partwise.core.console import log
from partwise.core.errors import ImageError, InputError
from partwise.core.notices import Notice, Subject, warnings_by_kind
from partwise.core.wording import argument, counted, some
from partwise.data.dataset import Dataset
from partwise.data.names import TRAIN
from partwise.data.surveying import Survey

ERRORS_SHOWN = 10


def require_usable(
    problems: Sequence[Notice], *, skip_bad: bool, any_readable: bool = True
) -> None:
    """Refuse the data if any problem is an error, and name the first few."""
    skip_bad = skip_bad and any_readable
    unreadable = [problem for problem in problems if problem.kind == "unreadable"]
    errors = [p for p in problems if p.is_error and not (skip_bad and p.kind == "unreadable")]
    if not errors:
        for problem in unreadable:
            log.warning("Skipping an image: %s", problem.message)
        return
    lines = [problem.message for problem in errors[:ERRORS_SHOWN]]
    if len(errors) > ERRORS_SHOWN:
        lines.append(f"And {len(errors) - ERRORS_SHOWN:,} more. `check` lists them all.")
    if unreadable and not any_readable:
        lines.append("None of the images can be read. Repair or replace them.")
    elif unreadable and not skip_bad:
        lines.append(
            f"Repair or remove the unreadable files, or pass {argument('skip_bad', True)} to "
            "leave them out."
        )
    error = ImageError if errors[0].kind == "unreadable" else InputError
    raise error(*lines, kind=errors[0].kind)


class Skipped(NamedTuple):
    """The unreadable images of one class in one split."""

    label: str
    split: str
    images: int
    of: int
    has_splits: bool

    def __str__(self) -> str:
        total = counted(self.of, f"{self.split} image" if self.has_splits else "image")
        return f"{self.images:,} of the {total} of '{self.label}'"


def skipped_images(dataset: Dataset, survey: Survey) -> list[Skipped]:
    """The class that lost the largest share comes first."""
    labels = map(dataset.label_of, range(len(dataset)))
    cells = list(zip(labels, dataset.splits.tolist(), strict=True))
    totals = Counter(cells)
    lost = Counter(cell for cell, read in zip(cells, survey.readable, strict=True) if not read)
    has_splits = dataset.evaluation_split != TRAIN
    found = (Skipped(*cell, images, totals[cell], has_splits) for cell, images in lost.items())
    return sorted(found, key=lambda skipped: -skipped.images / skipped.of)


def data_notices(dataset: Dataset, survey: Survey, *, private: bool = False) -> Iterator[Notice]:
    """One notice for each kind of problem. If `private`, they name no file, column or group."""
    if skipped := skipped_images(dataset, survey):
        message = f"Unreadable files were left out: {some(list(map(str, skipped)), 4)}."
        yield Notice("unreadable", message)
    for kind, (first, *rest) in warnings_by_kind(survey.problems).items():
        message = first.message
        if private and not first.is_about(Subject.CLASSES):
            message = (
                f"The data had {counted(1 + len(rest), 'warning')} of the kind '{kind}'. A private "
                "model keeps no details, so run `check` on the data to see them."
            )
        elif rest:
            message += f" `check` lists {len(rest):,} more like this."
        yield replace(first, message=message, paths=())
