"""Finding image files among whatever else a folder holds."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from partwise.console import log
from partwise.data.formats import SIGNATURE_BYTES, format_of
from partwise.data.names import natural_key
from partwise.errors import InputError
from partwise.wording import counted, some

# fmt: off
IMAGE_SUFFIXES = frozenset({
    ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".gif", ".bmp",
    ".tif", ".tiff", ".svs", ".ndpi", ".jp2", ".j2k", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm",
    ".heic", ".heif", ".hif", ".dcm", ".dicom", ".ima",
})
_LITTER = frozenset({
    "__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information",
    "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "dicomdir",
})
# fmt: on


class Contents(NamedTuple):
    """What lies directly in a folder, in natural order and without litter."""

    folders: list[Path]
    images: list[Path]
    others: list[Path]


def contents(folder: Path) -> Contents:
    try:
        with os.scandir(folder) as entries:
            kept = [entry for entry in entries if not _is_litter(entry.name)]
    except OSError as error:
        raise InputError(
            f"Can't list {folder}: {error.strerror}. Make it readable, or move it away.",
            kind="unreadable_folder",
        ) from error
    found = Contents([], [], [])
    for entry in sorted(kept, key=lambda entry: natural_key(entry.name)):
        path = folder / entry.name
        if not _is_folder(entry):
            (found.images if _is_image(path) else found.others).append(path)
        elif not _leads_back(path):
            found.folders.append(path)
    return found


def images_below(folder: Path, skipped: list[Path]) -> Iterator[Path]:
    """The images at any depth. Other files are added to `skipped`."""
    pending = [folder]
    while pending:
        found = contents(pending.pop())
        skipped += found.others
        yield from found.images
        pending += reversed(found.folders)


def find_images(inputs: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
    """Each file as given, even if it is missing, and the images below each folder."""
    skipped: list[Path] = []
    for path in map(Path, inputs):
        if _is_folder(path):
            yield from images_below(path, skipped)
        else:
            yield path
    if skipped:
        log.info("%s", describe_skipped(skipped))


def describe_skipped(files: list[Path]) -> str:
    suffixes = Counter(file.suffix.lower() or "no extension" for file in files)
    kinds = some([f"{suffix}: {count:,}" for suffix, count in suffixes.most_common()], 5)
    return f"Skipped {counted(len(files), 'file')} not in a known image format ({kinds})."


def has_image_suffix(name: str) -> bool:
    _stem, dot, suffix = name.rpartition(".")
    return dot + suffix.lower() in IMAGE_SUFFIXES


def _is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def _is_folder(entry: os.DirEntry[str] | Path) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # Such as a link to itself. If it is named as an image, reading says why.
        return False


def _is_image(path: Path) -> bool:
    if has_image_suffix(path.name):
        return True
    if path.suffix[1:2].isalpha():
        return False
    # Scanners write names such as IM0001 or 1.2.840.10008.5, where only the content tells.
    try:
        if not path.is_file():
            return False
        with path.open("rb") as stream:
            return format_of(stream.read(SIGNATURE_BYTES)) is not None
    except OSError:
        return False


def _leads_back(folder: Path) -> bool:
    """Whether a link points at or above a folder on the way to it, which would never end."""
    target = folder.resolve()
    if target == folder.parent.resolve() / folder.name:
        return False
    return any(parent.resolve().is_relative_to(target) for parent in folder.parents)
