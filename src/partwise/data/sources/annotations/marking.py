"""Giving a data set its marks: from the masks that the user names, or else from its own."""

import os
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from partwise.core.errors import InputError
from partwise.core.notices import Notice
from partwise.core.wording import argument, counted, some
from partwise.data.dataset import Dataset
from partwise.data.files import absolute
from partwise.data.marks import Mark
from partwise.data.sources.annotations.fitting import fit
from partwise.data.sources.annotations.pairing import pair
from partwise.data.sources.annotations.reading import read_annotations


def masks_named(given: str | os.PathLike[str]) -> str:
    """As a model saves it."""
    return str(Path(given).expanduser().resolve()) if given else ""


def with_marks(
    dataset: Dataset, given: str | None, *, required: bool, preferred: Collection[int] = ()
) -> Dataset:
    """Read the masks that are `given`, or with None the data's own, or with '' none at all.

    Args:
        required: It is an error if the given masks mark nothing.
        preferred: The rows that get a mask which could belong to several.
    """
    if given == "":
        return replace(dataset, marks=None)
    if given and not Path(given).exists():
        message = f"{argument('masks')} {given} doesn't exist. Check the path."
        raise InputError(message, kind="not_found")
    names = [dataset.images.name(row) for row in range(len(dataset))]
    labels = [dataset.given_label_of(row) for row in range(len(dataset))]
    marks: list[Mark | None] = [None] * len(dataset)
    problems = list[Notice]()
    for source in [Path(given)] if given else dataset.masks:
        annotations = read_annotations(source, set(map(absolute, names)))
        pairing = pair(annotations, source, names, labels, preferred)
        found, misfits = fit(pairing.by_row, dataset.images)
        marks = [new or old for new, old in zip(found, marks, strict=True)]
        problems += [*misfits, *pairing.problems]
    if given and required and not any(marks):
        example = f"Name each after its image, like CLASS/{Path(names[0]).stem}.png."
        causes = [problem.message for problem in problems[:3]]
        summary = f"No mask in {given} marks anything on an image. {example}"
        raise InputError(summary, *causes, kind="not_found")
    problems += _marked_good_parts(dataset, marks)
    marks = [mark and _of_its_class(mark, dataset, row) for row, mark in enumerate(marks)]
    return replace(
        dataset,
        marks=marks if any(marks) else None,
        masks_given=bool(given),
        problems=tuple(dict.fromkeys((*dataset.problems, *problems))),
    )


def _of_its_class(mark: Mark, dataset: Dataset, row: int) -> Mark | None:
    """A good part has nothing marked, and on a defective one every kind of defect counts."""
    if dataset.normal is not None:
        return None if dataset.label_of(row) == dataset.normal else mark
    return mark if dataset.multi_label else mark.of(dataset.label_of(row)) or mark


def _marked_good_parts(dataset: Dataset, marks: list[Mark | None]) -> Iterator[Notice]:
    rows = [r for r, mark in enumerate(marks) if mark and dataset.label_of(r) == dataset.normal]
    if paths := tuple(map(dataset.images.name, rows)):
        message = (
            f"Left out the masks of {counted(len(paths), 'image')} of the normal class "
            f"'{dataset.normal}': {some(paths)}. If they show defects, correct their labels."
        )
        yield Notice("marked_normal", message, paths)
