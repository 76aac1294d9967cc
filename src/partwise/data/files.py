"""Finding image files among whatever else a folder holds."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from partwise.core.console import log
from partwise.core.errors import InputError
from partwise.core.wording import counted, some
from partwise.data.formats import SIGNATURE_BYTES, format_of
from partwise.data.formats.slides import one_file_per_slide
from partwise.data.limits import Limits
from partwise.data.names import natural_key

# fmt: off
IMAGE_SUFFIXES = frozenset({
    ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".gif", ".bmp",
    ".tif", ".tiff", ".btf", ".qptiff", ".jp2", ".j2k", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm",
    ".heic", ".heif", ".hif", ".dcm", ".dicom", ".ima",
    ".svs", ".ndpi", ".scn", ".bif", ".mrxs", ".vms", ".vmu", ".svslide",
})
_RAW_SUFFIXES = frozenset({
    ".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".orf", ".rw2", ".raf", ".pef",
    ".srw", ".x3f", ".3fr", ".iiq", ".mrw", ".erf", ".rwl",
})
_SYSTEM_FILES = frozenset({
    "__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information",
    "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "dicomdir",
})
# fmt: on


class FolderEntries(NamedTuple):
    """What lies directly in a folder, in natural order, without hidden and system files."""

    folders: list[Path]
    images: list[Path]
    others: list[Path]


def contents(folder: Path) -> FolderEntries:
    try:
        with os.scandir(folder) as entries:
            kept = [entry for entry in entries if not is_ignored(entry.name)]
    except OSError as error:
        message = f"Can't list {folder}: {error.strerror}. Make it readable, or move it away."
        raise InputError(message, kind="unreadable_folder") from error
    found = FolderEntries([], [], [])
    for entry in sorted(kept, key=lambda entry: natural_key(entry.name)):
        path = folder / entry.name
        if not is_folder(entry):
            (found.images if is_image(path) else found.others).append(path)
        elif not is_link_loop(path):
            found.folders.append(path)
    return found._replace(images=one_file_per_slide(found.images))


class Folder:
    """A folder that is listed when it is first asked about, and only once.

    `hidden` is the absolute path of a folder below it that is passed over.
    """

    def __init__(self, path: Path, depth: int = 0, hidden: Path | None = None) -> None:
        self.path, self._depth, self._hidden = path, depth, hidden
        self.name = path.name if depth else absolute(path).name

    @cached_property
    def _contents(self) -> FolderEntries:
        if self._depth > (limits := Limits.from_environment()).max_folder_depth:
            limit = limits.describe("max_folder_depth")
            message = f"{self.path} is nested {self._depth} folders deep; {limit}."
            raise InputError(message, kind="too_deep")
        return contents(self.path)

    @cached_property
    def folders(self) -> list["Folder"]:
        shown = (
            p for p in self._contents.folders if not self._hidden or p.resolve() != self._hidden
        )
        return [Folder(path, self._depth + 1, self._hidden) for path in shown]

    @property
    def images(self) -> list[Path]:
        return self._contents.images

    @property
    def others(self) -> list[Path]:
        return self._contents.others

    def walk(self, skip: Callable[["Folder"], bool] = lambda _: False) -> Iterator["Folder"]:
        """This folder and those below it, in natural order."""
        pending = [self]
        while pending:
            if not skip(folder := pending.pop()):
                yield folder
                pending += reversed(folder.folders)

    def is_unreadable(self) -> bool:
        try:
            _ = self._contents
        except InputError:
            return True
        return False

    def has_images(self) -> bool:
        return any(folder.images for folder in self.walk(skip=Folder.is_unreadable))


def absolute(path: str | Path) -> Path:
    # Not resolve(): two links to one file are two images, and a link has a name of its own.
    return Path(os.path.normpath(Path(path).absolute()))


def find_images(inputs: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
    """Each file as given, even if it is missing, and the images below each folder."""
    skipped: list[Path] = []
    for path in map(Path, inputs):
        if is_folder(path):
            for folder in Folder(path).walk():
                skipped += folder.others
                yield from folder.images
        else:
            yield path
    if skipped:
        log.info("%s", describe_skipped(skipped))


def describe_skipped(files: list[Path]) -> str:
    suffixes = Counter(file.suffix.lower() or "no extension" for file in files)
    kinds = some([f"{suffix}: {count:,}" for suffix, count in suffixes.most_common()], 5)
    line = f"Skipped {counted(len(files), 'file')} not in a known image format ({kinds})."
    if raw := sorted(suffix[1:].upper() for suffix in suffixes.keys() & _RAW_SUFFIXES):
        return f"{line} Camera raw ({some(raw)}) isn't read: export it as TIFF, PNG or JPEG."
    return line


def has_image_suffix(name: str) -> bool:
    _stem, dot, suffix = name.rpartition(".")
    return dot + suffix.lower() in IMAGE_SUFFIXES


def is_ignored(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _SYSTEM_FILES


def is_folder(entry: os.DirEntry[str] | Path) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # Such as a link to itself. If it is named as an image, reading says why.
        return False


def is_image(path: Path) -> bool:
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


def is_link_loop(folder: Path) -> bool:
    """Whether a link points at or above a folder on the way to it, which would never end."""
    target = folder.resolve()
    if target == folder.parent.resolve() / folder.name:
        return False
    return any(parent.resolve().is_relative_to(target) for parent in folder.parents)
