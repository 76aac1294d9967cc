"""The problems that show once every image has been decoded."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from partwise.core.notices import Notice
from partwise.core.wording import argument, counted, quoted, some
from partwise.data.dataset import Dataset
from partwise.data.decoding import BAND_ADVICE, EXTRA_BAND, FRAMES_ADVICE
from partwise.data.duplicates import Copies
from partwise.data.names import TRAIN, is_normal_name
from partwise.data.picture import ValueRange
from partwise.data.scanning import Scan

FEW_IMAGES = 5
IMBALANCE = 10


def image_problems(
    dataset: Dataset, scan: Scan, value_range: ValueRange | None
) -> Iterator[Notice]:
    for row, message in sorted(scan.errors.items()):
        yield Notice("unreadable", message, _paths(dataset, [row]), severity="error")
    if paths := _paths(dataset, np.flatnonzero(scan.has_more_frames)):
        message = (
            f"Only the first frame is used in {counted(len(paths), 'file')} with several: "
            f"{some(paths)}. {FRAMES_ADVICE}"
        )
        yield Notice("several_frames", message, paths)
    if paths := _paths(dataset, np.flatnonzero(scan.has_extra_band)):
        images = counted(len(paths), "image")
        message = f"{EXTRA_BAND} is ignored in {images}: {some(paths)}. {BAND_ADVICE}"
        if blended := _paths(dataset, np.flatnonzero(scan.is_composited)):
            message += (
                f" In {counted(len(blended), 'other image')} ({some(blended)}), the last channel "
                "is read as transparency. If it isn't that, save those images without it."
            )
        yield Notice("extra_band", message, paths)
    for row, levels in scan.deep_levels():
        if effect := levels.misfit(value_range):
            paths = _paths(dataset, [row])
            yield Notice("out_of_range", f"In {paths[0]}, {effect}", paths)


def class_problems(dataset: Dataset, readable: np.ndarray) -> Iterator[Notice]:
    training = dataset.splits == TRAIN
    counts = dataset.counts(training & readable)
    if not (training & readable).any():
        message = (
            "There are no readable training images. Add some, outside any validation or test split."
        )
        yield Notice("no_training_images", message, severity="error")
        return
    if dataset.multi_label:
        yield from _label_problems(dataset.classes, dataset.labels[training & readable])
        return
    for label in np.flatnonzero(counts[: len(dataset.train_classes)] == 0).tolist():
        yield _untrained_class(dataset, label)
    trained = {name: n for name, n in zip(dataset.classes, counts.tolist(), strict=True) if n}
    if len(trained) == 1 and dataset.normal is None:
        message = (
            f"The only class to train on is {quoted(trained)}. Add images of another class. Or, if "
            "these are good parts and you want to find defects, pass "
            f"{argument('normal', *trained)}."
        )
        yield Notice("one_class", message, severity="error")
    for name, count in trained.items():
        if count < FEW_IMAGES:
            images = counted(count, "training image")
            message = (
                f"The class '{name}' has only {images}, too few to learn or measure it reliably. "
                "Add more if you can."
            )
            yield Notice("tiny_class", message)
    rare, common = min(trained, key=trained.__getitem__), max(trained, key=trained.__getitem__)
    if trained[common] >= IMBALANCE * trained[rare] and common != dataset.normal:
        message = (
            f"'{common}' has {trained[common]:,} training images and '{rare}' has "
            f"{trained[rare]:,}, so accuracy can mislead. Judge the model by balanced accuracy."
        )
        yield Notice("imbalance", message, severity="minor")


def _label_problems(names: Sequence[str], labels: np.ndarray) -> Iterator[Notice]:
    """In multi-label data, each label needs both positive and negative training images."""
    if len(names) < 2:
        message = (
            f"The data have {counted(len(names), 'label')}, and {argument('multi_label')} needs "
            "two or more. Train without it, and give the images that lack the label a class of "
            "their own."
        )
        yield Notice("one_class", message, severity="error")
    elif labels.sum(axis=1).max() < 2:
        message = (
            f"No training image has more than one of the labels {quoted(names)}. If an image can "
            f"have only one, train without {argument('multi_label')}. If these are lists of "
            "labels, put '|' between the labels."
        )
        yield Notice("single_labels", message)
    for name, positives in zip(names, labels.sum(axis=0).tolist(), strict=True):
        count, verb = min((positives, "with"), (len(labels) - positives, "without"))
        if not count:
            message = f"There is no training image {verb} '{name}'. Add some, or remove that label."
            yield Notice("empty_class", message, severity="error")
        elif count < FEW_IMAGES:
            message = (
                f"There {'is' if count == 1 else 'are'} only {counted(count, 'training image')} "
                f"{verb} '{name}', too few to learn or measure that label reliably. Add more."
            )
            yield Notice("tiny_class", message)


def _untrained_class(dataset: Dataset, label: int) -> Notice:
    name, rows = dataset.classes[label], np.flatnonzero(dataset.labels == label)
    if len(rows) and TRAIN not in dataset.splits[rows]:
        message = (
            f"The class '{name}' has {dataset.splits[rows[0]]} images but no training images. "
            "Add some, correct its name, or remove it."
        )
        if normal := next(filter(is_normal_name, dataset.classes), None):
            option = argument("normal", normal)
            message += f" If it is a defect to be found without training on it, pass {option}."
        return Notice("unknown_class", message, _paths(dataset, rows), severity="error")
    message = f"The class '{name}' has no readable training images. Add some, or remove it."
    return Notice("empty_class", message, severity="error")


def copy_problems(dataset: Dataset, copies: Copies) -> Iterator[Notice]:
    for rows in _repeated_rows(copies.near):
        yield from _problems_of_copies(dataset, rows, copies.exact)
    if paths := _paths(dataset, copies.look_alikes):
        message = (
            f"{len(paths):,} images look nearly the same as many others ({some(paths)}). That is "
            "usual with a fixed camera, so they aren't treated as copies. If several show the same "
            "object, the score may be too optimistic: name each image's object in a table's column "
            f"'group', or with {argument('group_pattern')}."
        )
        yield Notice("look_alikes", message, paths)


def _problems_of_copies(dataset: Dataset, rows: np.ndarray, exact: np.ndarray) -> list[Notice]:
    paths, first = _paths(dataset, rows), rows[0]

    def unlike_first(values: np.ndarray) -> int | None:
        return next((row for row in rows.tolist() if np.any(values[row] != values[first])), None)

    def both(other: int) -> str:
        same = "the same" if exact[other] == exact[first] else "nearly the same"
        return f"{paths[0]} and {dataset.images.name(other)} are {same} picture"

    problems = []
    if (other := unlike_first(dataset.splits)) is not None:
        splits = f"the {dataset.splits[first]} and {dataset.splits[other]} splits"
        message = f"{both(other)}, in {splits}. That makes the score too optimistic: remove one."
        problems.append(Notice("leak", message, paths))
    if (other := unlike_first(dataset.labels)) is not None:
        label, other_label = map(dataset.label_of, (first, other))
        message = (
            f"{both(other)}, but are labelled '{label}' and '{other_label}'. Correct the wrong "
            "label, or remove that image."
        )
        problems.append(Notice("conflicting_labels", message, paths))
    if not problems:
        other = unlike_first(exact)
        kind = "duplicate" if other is None else "near_duplicate"
        total = f" ({len(rows):,} copies in all)" if len(rows) > 2 else ""
        effect = (
            "You can keep them: copies are never divided between training and validation."
            if dataset.splits[first] == TRAIN
            else "Each copy counts in the score, so keep only one if you can."
        )
        problems.append(Notice(kind, f"{both(other or rows[1])}{total}. {effect}", paths, "minor"))
    return problems


def group_problems(dataset: Dataset) -> Iterator[Notice]:
    if dataset.groups is None:
        return
    for rows in _repeated_rows(dataset.groups):
        group = dataset.groups[rows[0]]
        splits, firsts = np.unique(dataset.splits[rows], return_index=True)
        if group and len(splits) > 1:
            message = (
                f"The group '{group}' is in the {' and '.join(splits)} splits "
                f"({some(_paths(dataset, rows[firsts]))}). That makes the score too optimistic: "
                "move the whole group into one split."
            )
            yield Notice("group_leak", message, _paths(dataset, rows))


def ungrouped_tests(dataset: Dataset) -> Iterator[Notice]:
    """For data, or a model, whose training images have groups."""
    split = dataset.evaluation_split
    tested, grouped = len(dataset.rows(split)), dataset.count_grouped(split)
    # Without splits, a few images that lack a group have been named by their reader.
    if grouped < tested and not (grouped and split == TRAIN):
        which = f"{tested - grouped:,} of the" if grouped else "the"
        images = counted(tested, "tested image" if split == TRAIN else f"{split} image")
        message = (
            f"The training images have groups, but there is none for {which} {images}. If several "
            "of those show the same part or patient, the confidence intervals are too narrow. "
            f"Name their groups too, in a table or with {argument('group_pattern')}."
        )
        yield Notice("ungrouped_tests", message)


def _repeated_rows(values: np.ndarray) -> list[np.ndarray]:
    """The rows of each value that occurs more than once."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    rows = np.flatnonzero(counts[inverse] > 1)
    rows = rows[inverse[rows].argsort(kind="stable")]
    return np.split(rows, counts[counts > 1].cumsum())[:-1]


def _paths(dataset: Dataset, rows: Iterable[int]) -> tuple[str, ...]:
    return tuple(dataset.images.name(int(row)) for row in rows)
