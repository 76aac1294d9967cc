"""Giving a data set its marks: from the masks that the user names, or else from its own."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from partwise.core.errors import InputError
from partwise.core.notices import Notice
from partwise.core.wording import argument, counted, quoted, some
from partwise.data.dataset import Dataset
from partwise.data.marks import Mark
from partwise.data.names import TRAIN, casefold
from partwise.data.shapes import MaskFile
from partwise.data.sources.annotations.fitting import fit
from partwise.data.sources.annotations.pairing import pair
from partwise.data.sources.annotations.reading import read_annotations


def marked(
    dataset: Dataset,
    masks: str | None,
    *,
    is_column: bool,
    is_new: bool,
    is_audit: bool,
) -> tuple[Dataset, str | None]:
    """The data with their marks, and the masks as a model saves them.

    Args:
        dataset: With the annotations that came with it, or those of the column.
        masks: A path or a column's title. None stands for the data's own, and '' for none.
        is_column: The listing has read these masks as a column.
        is_new: They were given just now, so they must mark something. Saved ones may be gone.
        is_audit: The masks are to test a model, and not to train one.
    """
    if masks == "":
        return dataset, masks
    if masks and not is_column:
        source = Path(masks).expanduser()
        if source.exists() and (is_new or source.is_absolute()):
            dataset, masks = _annotated_by(dataset, source, is_audit), str(source.resolve())
        elif is_new:
            columns = (
                f" The unused columns are {quoted(dataset.columns)}." if dataset.columns else ""
            )
            message = f"{argument('masks')} {masks} isn't a folder, a file or a column of the data."
            raise InputError(f"{message}{columns} Check the name.", kind="not_found")
        else:
            message = (
                f"The model was trained with {argument('masks', masks)}, which can't be found, "
                f"so those are left out. If they have moved, give them with {argument('masks')}."
            )
            problems = (*dataset.problems, Notice("unused_option", message))
            dataset, masks = replace(dataset, problems=problems), None
    dataset = _with_marks(dataset)
    if is_new and dataset.marks is None:
        raise _nothing_marked(dataset, str(masks))
    problems = (*dataset.problems, *(_only_held_out(dataset) if is_new and not is_audit else ()))
    return replace(dataset, masks_given=masks is not None, problems=problems), masks


def _annotated_by(dataset: Dataset, source: Path, is_audit: bool) -> Dataset:
    preferred = set(dataset.rows(dataset.evaluation_split)) if is_audit else ()
    names = [dataset.images.name(row) for row in range(len(dataset))]
    labels = [dataset.given_label_of(row) for row in range(len(dataset))]
    pairing = pair(read_annotations(source, names), source, names, labels, preferred)
    problems = (*dataset.problems, *pairing.problems())
    return replace(dataset, annotations=pairing.by_image, problems=problems)


def _with_marks(dataset: Dataset) -> Dataset:
    marks, found = fit(dataset.annotations, dataset.images)
    found += [*_marked_good_parts(dataset, marks), *_empty_masks(dataset, marks, found)]
    problems = dict.fromkeys((*dataset.problems, *found))
    marks = [mark and _of_its_class(mark, dataset, row) for row, mark in enumerate(marks)]
    return replace(dataset, marks=marks if any(marks) else None, problems=tuple(problems))


def _nothing_marked(dataset: Dataset, masks: str) -> InputError:
    causes = [problem.message for problem in dataset.problems if "mask" in problem.kind]
    example = f"CLASS/{Path(dataset.images.name(0)).stem}.png"
    advice = f"Name each after its image, like {example}, and make it bright on what it marks."
    summary = f"No mask in {masks} marks anything on an image."
    return InputError(summary, *causes[:3] or [advice], kind="not_found")


def _of_its_class(mark: Mark, dataset: Dataset, row: int) -> Mark | None:
    if dataset.multi_label:  # A kind that is no label, such as a folder's name, stands for any.
        labels = set(map(casefold, dataset.classes))
        return Mark(
            (*(r if casefold(r.kind) in labels else replace(r, kind="") for r in mark.regions),)
        )
    if dataset.normal is None:
        return mark.of(dataset.label_of(row)) or mark
    # A good part has nothing marked, and on a defective one every kind of defect counts.
    defects = tuple(r for r in mark.regions if casefold(r.kind) != casefold(dataset.normal))
    return Mark(defects) if defects and dataset.label_of(row) != dataset.normal else None


def _only_held_out(dataset: Dataset) -> Iterator[Notice]:
    if dataset.marks and not any(dataset.marks[row] for row in dataset.rows(TRAIN)):
        message = (
            "Only validation or test images have masks, so training learns nothing from the masks. "
            "Mark some training images too."
        )
        yield Notice("no_training_masks", message, severity="minor")


def _empty_masks(
    dataset: Dataset, marks: list[Mark | None], named: list[Notice]
) -> Iterator[Notice]:
    """A class with nothing marked at all may be the good parts, whose masks are rightly empty."""
    marked_classes = {dataset.given_label_of(row) for row, mark in enumerate(marks) if mark}
    known = {path for notice in named for path in notice.paths}
    if paths := tuple(
        str(annotation.file)
        for row, mark in enumerate(marks)
        if not mark and dataset.given_label_of(row) in marked_classes - {dataset.normal}
        for annotation in dataset.annotations.get(dataset.images.name(row), ())
        if annotation.is_mask and str(annotation.file) not in known
    ):
        message = (
            f"Left out {counted(len(paths), 'empty mask')}: {some(paths)}. The images keep their "
            "labels. Check whether something should be marked on them."
        )
        yield Notice("empty_mask", message, paths, "minor")


def _marked_good_parts(dataset: Dataset, marks: list[Mark | None]) -> Iterator[Notice]:
    def shows_defect(mark: Mark) -> bool:
        """A box that is itself labelled as normal is around the whole part."""
        normal = casefold(dataset.normal or "")
        return any(
            isinstance(r.shape, MaskFile) or casefold(r.kind) != normal for r in mark.regions
        )

    if paths := tuple(
        dataset.images.name(row)
        for row, mark in enumerate(marks)
        if mark and dataset.label_of(row) == dataset.normal and shows_defect(mark)
    ):
        message = (
            f"Left out the masks of {counted(len(paths), 'image')} of the normal class "
            f"'{dataset.normal}': {some(paths)}. If they show defects, correct their labels."
        )
        yield Notice("masked_normal", message, paths)
