"""Finding the image that an annotation belongs to, by its name and the folders on the way to it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from partwise.core.notices import Notice
from partwise.core.wording import counted, some
from partwise.data.files import absolute
from partwise.data.names import casefold, split_within
from partwise.data.sources.annotations.annotation import Annotation
from partwise.data.sources.folder_names import is_container_name, split_stored_in
from partwise.data.sources.masks import image_stem


class Pairing(NamedTuple):
    by_row: dict[int, list[Annotation]]
    problems: list[Notice]


def pair(
    annotations: Iterable[Annotation],
    root: Path,
    images: Sequence[str],
    labels: Sequence[str] | None = None,
    preferred: Collection[int] = (),
) -> Pairing:
    """Among images of one name, the one wins that shares most folders with the annotation.

    Args:
        annotations: Those found at or below `root`.
        root: A folder below it that is named as some image's folder rules out all other images.
        images: Their paths.
        labels: Each image's class, which counts as one more folder.
        preferred: The rows that win a tie.
    """
    paths, clues_of = [absolute(name) for name in images], cache(_clues)
    rows_named = defaultdict(list)
    for row, path in enumerate(paths):
        for name in {casefold(path.name), casefold(path.stem)}:
            rows_named[name].append(row)
    homes = [clues_of(path.parent.parts) for path in paths]
    known = frozenset[str]().union(*set(homes))

    by_row, strays, problems = defaultdict(list), [], []
    for annotation in annotations:
        # Windows' rules take both kinds of slash.
        file, image = absolute(annotation.file), PureWindowsPath(annotation.image)
        binding = clues_of(file.parent.parts[len(absolute(root).parts) :]) & known
        clues = clues_of(file.parent.parts + image.parent.parts)
        if annotation.image:
            names, clues = [image.name, image.stem], clues | {split_within(file.stem) or ""}
        else:
            names = [file.stem, image_stem(file)]
        fitting = ([r for r in rows_named[casefold(n)] if binding <= homes[r]] for n in names)
        scores = {
            row: (
                len(clues & (homes[row] | {casefold(labels[row])} if labels else homes[row])),
                row in preferred,
            )
            for row in next(filter(None, fitting), [])
        }
        best = [row for row, score in scores.items() if score == max(scores.values())]
        # A table may list one image in several rows.
        if len(rivals := {paths[row]: images[row] for row in best}) > 1:
            message = (
                f"The mask {annotation} could belong to {some(rivals.values())}, so it is left "
                "out. Put it in the same folders as its image, such as train/scratch/."
            )
            problems.append(Notice("ambiguous_mask", message, (str(annotation.file),)))
        elif not best:
            strays.append(annotation)
        else:
            for row in best:
                by_row[row].append(annotation)
    if strays:
        message = (
            f"Left out {counted(len(strays), 'mask')} with no image in the data: "
            f"{some(list(map(str, strays)))}."
        )
        problems.append(Notice("mask_without_image", message, tuple(map(str, strays))))
    return Pairing(dict(by_row), problems)


def _clues(folders: tuple[str, ...]) -> frozenset[str]:
    """The folders' names, with only the innermost split, and that in one spelling."""
    splits = [split for name in folders if (split := split_stored_in(name))]
    names = (name for name in folders if not (split_stored_in(name) or is_container_name(name)))
    return frozenset([*map(casefold, names), *splits[-1:]])
