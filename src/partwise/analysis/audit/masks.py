"""The masks that say where each image's object is."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from partwise.backbones.preparation import PreparedData
from partwise.core.errors import InputError
from partwise.core.wording import argument
from partwise.data.decoding import decode
from partwise.data.files import find_images
from partwise.data.names import casefold
from partwise.data.sources.masks import image_stem

Masks = Mapping[tuple[int, int], Path]  # by an image's row and one of its labels


def find_masks(given: Path | None, data: PreparedData, classes: Sequence[str]) -> Masks:
    """Each unseen image's mask, from the `given` folder or else from the data's own."""
    if given is None:
        return _matched(data.dataset.masks, data, classes) if data.dataset.masks else {}
    if not given.is_dir():
        message = f"{argument('masks')} {given} is not a folder. Check the path."
        raise InputError(message, kind="not_found")
    if not (found := _matched(given, data, classes)):
        example = Path(data.dataset.images.name(int(data.unseen.rows[0]))).stem
        message = f"No mask in {given} matches an image. Name each like CLASS/{example}.png."
        raise InputError(message, kind="not_found")
    return found


def read_mask(path: Path) -> np.ndarray:
    values = decode(path).pixels.mean(axis=2)
    return np.asarray(values > values.max() / 2)  # Some tools write 1 for white.


def _matched(folder: Path, data: PreparedData, classes: Sequence[str]) -> Masks:
    """CLASS/STEM.png or CLASS/STEM_mask.png, or the only mask with that stem."""
    by_stem = defaultdict(list)
    for file in find_images([folder]):
        for stem in {casefold(file.stem), image_stem(file)}:
            by_stem[stem].append(file)
    dataset, rows, found = data.dataset, data.unseen.rows.tolist(), {}
    paths = [Path(dataset.images.name(row)) for row in rows]
    # The kinds of defect keep their own folders, also where they are read as one class.
    taken = {casefold(name) for name in (*dataset.classes, *(path.parent.name for path in paths))}
    for at, label in data.unseen.mask(len(classes)).nonzero().tolist():
        folders = [classes[label], *([] if dataset.multi_label else [paths[at].parent.name])]
        files = by_stem[casefold(paths[at].stem)]
        in_class = [file for file in files if casefold(file.parent.name) in map(casefold, folders)]
        loose = [file for file in files if casefold(file.parent.name) not in taken]
        if in_class or len(loose) == 1:
            found[rows[at], label] = (in_class or loose)[0]
    return found
