"""Masks that lie among the images, which would otherwise be trained on."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from partwise.core.errors import ImageError
from partwise.core.notices import Notice
from partwise.core.wording import counted, some
from partwise.data.decoding import read_picture
from partwise.data.names import casefold
from partwise.data.sources.folder_names import MASK_WORDS, is_mask_name

_WORDS = "|".join((*MASK_WORDS, "ground_truth", "seg", "label", "labels"))
_AFFIX = re.compile(rf"^({_WORDS})[-_. ]|[-_. ]({_WORDS})([-_ ]?\d+)?$")
_LOSSLESS = (".png", ".bmp", ".gif", ".tif", ".tiff")
_FILES_DECODED = 5
_SAMPLED_PIXELS = 1 << 16

Pair = tuple[Path, Path]
"""A file that may be a mask, and its image."""


def image_stem(mask: Path) -> str:
    """The case-folded stem of the image that a mask belongs to: '001_mask.png' gives '001'."""
    return _AFFIX.sub("", casefold(mask.stem), count=1)


def find_masks(paths: list[Path], root: Path) -> tuple[set[Path], list[Notice]]:
    """Files that are named as an image's mask and also look like one: 'mask' may be a class."""
    by_name, by_folder, by_format, orphans = _candidates(paths, root)
    masks, doubtful = list[Path](), list[Path]()
    for pairs in filter(None, (by_name, by_folder, by_format)):
        candidates, images = ([pair[side] for pair in pairs] for side in (0, 1))
        is_flat = are_flat(candidates)
        if is_flat and not are_flat(images):
            masks += candidates
        elif pairs is by_name or (is_flat and pairs is by_folder):
            doubtful += candidates
    if orphans and are_flat(orphans):
        doubtful += orphans
    problems = []
    if names := tuple(map(str, masks)):
        message = (
            f"Found {counted(len(names), 'mask')} among the images: {some(names)}. A mask marks "
            "where a class shows, and isn't classified itself."
        )
        problems.append(Notice("masks", message, names, severity="minor"))
    if names := tuple(map(str, doubtful)):
        message = (
            f"Read {counted(len(names), 'file')} as images although the names suggest masks: "
            f"{some(names)}. Move any masks to a folder outside the data."
        )
        problems.append(Notice("possible_masks", message, names))
    return set(masks), problems


def _candidates(
    paths: list[Path], root: Path
) -> tuple[list[Pair], list[Pair], list[Pair], list[Path]]:
    """Pairs such as 1_mask.png and 1.png, masks/1.png and 1.png, and 1.png and 1.jpg.

    The fourth list has the files that are named like masks but match no image.
    """
    parents = {path.parent for path in paths}
    in_masks = {p for p in parents if any(map(is_mask_name, p.relative_to(root).parts))}
    images, candidates = defaultdict[str, list[Path]](list), list[Path]()
    for path in paths:
        stem = casefold(path.stem)
        is_candidate = _AFFIX.search(stem) or (in_masks and path.parent in in_masks)
        (candidates if is_candidate else images[stem]).append(path)
    by_name, by_folder, by_format = list[Pair](), list[Pair](), list[Pair]()
    for path in candidates:
        if same_stem := images.get(image_stem(path)):
            (by_folder if path.parent in in_masks else by_name).append((path, same_stem[0]))
    orphans = [path for path in candidates if image_stem(path) not in images]
    for same_stem in images.values():
        if len(same_stem) > 1:
            photos = {p.parent: p for p in same_stem if p.suffix.lower() not in _LOSSLESS}
            twins = (p for p in same_stem if p.suffix.lower() in _LOSSLESS and p.parent in photos)
            by_format += [(twin, photos[twin.parent]) for twin in twins]
    return by_name, by_folder, by_format, orphans


def are_flat(paths: list[Path]) -> bool:
    try:
        return all(map(_is_flat, paths[:: len(paths) // _FILES_DECODED + 1]))
    except ImageError:  # The survey names the file.
        return False


def _is_flat(path: Path) -> bool:
    """Whether a few values cover nearly all of the picture."""
    pixels = read_picture(path, str(path), _SAMPLED_PIXELS).pixels
    _, counts = np.unique(pixels.sum(axis=-1), return_counts=True)
    return bool(np.sort(counts)[-8:].sum() >= 0.9 * counts.sum())
