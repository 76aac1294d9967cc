"""Finding the image that an annotation belongs to, by its name and the folders on the way to it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from partwise.core.notices import Notice
from partwise.core.wording import counted, some
from partwise.data.files import absolute
from partwise.data.marks import Annotation
from partwise.data.names import SPLITS, casefold, split_within
from partwise.data.sources.folder_names import is_container_name, split_stored_in
from partwise.data.sources.masks import image_stem


@dataclass
class Pairing:
    by_image: dict[str, list[Annotation]] = field(default_factory=dict)
    ambiguous: list[tuple[Annotation, list[str]]] = field(default_factory=list)
    """Each with the images that it could belong to."""
    strays: list[Annotation] = field(default_factory=list)

    def ambiguities(self) -> Iterator[Notice]:
        for annotation, rivals in self.ambiguous:
            message = (
                f"The mask {annotation} could belong to {some(rivals)}, so it is left out. Give "
                "it the same folders as its image, such as train/scratch/, or rename the images."
            )
            yield Notice("ambiguous_mask", message, (str(annotation.file),))

    def problems(self) -> Iterator[Notice]:
        yield from self.ambiguities()
        if strays := tuple(map(str, self.strays)):
            message = (
                f"Left out {counted(len(strays), 'mask')} with no image in the data: "
                f"{some(strays)}. To use a mask, name it after its image."
            )
            yield Notice("mask_without_image", message, strays, "minor")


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
    paths, clues_of, depth = list(map(absolute, images)), cache(_clues), len(absolute(root).parts)
    # The folders above the data say nothing, though one may be named like a class: /scratch/.
    levels = zip(absolute(root).parts, *{path.parts[:-1] for path in paths}, strict=False)
    above = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    rows_named = defaultdict(list)
    for row, path in enumerate(paths):
        for name in {casefold(path.name), casefold(path.stem)}:
            rows_named[name].append(row)
    homes = [clues_of(path.parent.parts[above:]) for path in paths]
    known = frozenset[str]().union(*set(homes))
    if labels:
        traits = [home | {casefold(label)} for home, label in zip(homes, labels, strict=True)]
    else:
        traits = homes

    # Windows' rules take both kinds of slash.
    placed = [(found, absolute(found.file), PureWindowsPath(found.image)) for found in annotations]
    folders = [
        clues_of(file.parent.parts[depth:]) | clues_of(image.parent.parts[-1:])
        for _, file, image in placed
    ]
    # If some name their images' folders, then one in batch2/ is no mask for batch1/'s namesake.
    image_folders = known - set(SPLITS)
    follow_folders = any(names & image_folders for names in folders)

    pairing = Pairing()
    for (annotation, file, image), own in zip(placed, folders, strict=True):
        is_in_missing_folder = follow_folders and own.isdisjoint(image_folders)
        binding = own if is_in_missing_folder else own & known
        clues = clues_of(file.parent.parts[above:] + image.parent.parts)
        if annotation.image:
            names, clues = [image.name, image.stem], clues | {split_within(file.stem) or ""}
        else:
            names = [file.stem, image_stem(file), PureWindowsPath(annotation.other_name).name]
        fitting = ([r for r in rows_named[casefold(n)] if binding <= homes[r]] for n in names)
        # Of 1.png and more/1.png, the name 1.png alone means the first.
        scores = {
            row: (len(clues & traits[row]), paths[row] == file.parent / image, row in preferred)
            for row in next(filter(None, fitting), [])
        }
        top = max(scores.values(), default=None)
        best = list(dict.fromkeys(images[row] for row, score in scores.items() if score == top))
        if len(best) == 1:
            pairing.by_image.setdefault(best[0], []).append(annotation)
        elif best:
            pairing.ambiguous.append((annotation, best))
        else:
            pairing.strays.append(annotation)
    pairing.by_image = {name: _in_one_format(found) for name, found in pairing.by_image.items()}
    return pairing


def _clues(folders: tuple[str, ...]) -> frozenset[str]:
    """The folders' names, with only the innermost split, and that in one spelling."""
    splits = [split for name in folders if (split := split_stored_in(name))]
    names = (name for name in folders if not (split_stored_in(name) or is_container_name(name)))
    return frozenset([*map(casefold, names), *splits[-1:]])


def _in_one_format(annotations: list[Annotation]) -> list[Annotation]:
    """A data set may hold its boxes twice, and only one format may have the classes' names."""
    drawn = [found for found in annotations if found.regions and not found.is_mask]
    repeats = [found for found in drawn if found.file.suffix != drawn[0].file.suffix]
    return [found for found in annotations if found not in repeats]
