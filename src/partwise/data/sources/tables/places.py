"""The places where a table's files may lie, and looking a path up in them."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import unquote

from partwise.data.files import Folder, absolute, has_image_suffix, is_folder
from partwise.data.names import TRAIN, casefold, split_named, split_within
from partwise.data.sources.folder_names import is_container_name, is_mask_name

# Label Studio's folders, which say nothing, and the prefix that it gives to each file.
_UPLOAD_FOLDER = re.compile(r".*(\?d=|/upload/\d+/(?=[0-9a-f]{8}-))")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_ABSOLUTE = re.compile(r"[/\\]|\w+:[/\\]")


class Match(NamedTuple):
    """The files that a path may mean, once `start` stands in for its `dropped` first folders."""

    files: tuple[Path, ...]
    start: Path
    is_absolute: bool
    keeps_folder: bool
    dropped: tuple[str, ...] = ()
    is_renamed: bool = False

    @property
    def is_literal(self) -> bool:
        return not (self.dropped or self.is_renamed)


class FileIndex:
    """Files by the ends of their paths, with or without the extension. `key` compares names."""

    def __init__(self, files: Iterable[Path], key: Callable[[str], str]) -> None:
        self._key = key
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_ending: dict[str, dict[tuple[str, ...], list[Path]]] = {}
        for file in files:
            for name in (file.name, file.stem) if has_image_suffix(file.name) else (file.name,):
                self._by_name[key(name)].append(file)

    def ending_in(self, folders: Sequence[str], name: str) -> tuple[Path, ...]:
        if (files := self._by_name.get(key := self._key(name), [])) and folders:
            if key not in self._by_ending:
                endings = self._by_ending[key] = defaultdict(list)
                for file in files:
                    parts = tuple(map(_folded, absolute(file.parent).parts))
                    for start in range(len(parts)):
                        endings[parts[start:]].append(file)
            files = self._by_ending[key].get(tuple(map(_folded, folders)), [])
        return tuple([file for file in files if file.name == name] or files)


@dataclass(frozen=True)
class Places:
    """Paths are expected to start in one of the `bases`, of which the first is the likeliest.

    A search covers `tree`, except for the folders of splits other than `split`. Given the
    `images`, it is their masks that are looked for.
    """

    bases: Sequence[Path]
    tree: Folder | None = None
    split: str | None = None
    images: Collection[Path] = ()
    _listed: dict[tuple[Path, str], FileIndex] = field(default_factory=dict, init=False)

    @classmethod
    def within(cls, images: Path, otherwise: Path) -> Self:
        """Starts at the folder that the user named."""
        return cls([images, otherwise], Folder(images))

    @classmethod
    def beside(cls, table: Path, root: Folder | None = None) -> Self:
        """`root` is the data folder in which the table was found."""
        home, tree = Folder(table.parent), root or Folder(table.parent)
        split = split_within(table.stem)
        split_folders = [
            folder.path
            for folder in (home.folders if split and not home.is_unreadable() else [])
            if split_within(folder.name) == split and not is_mask_name(folder.name)
        ]
        bases = [home.path, table.with_suffix(""), home.path / "images", *split_folders, tree.path]
        return cls(
            bases, tree, split if split_folders or split == TRAIN else split_named(home.name)
        )

    def for_masks_of(self, images: Iterable[str]) -> Self:
        """A mask often has its image's name, and must not be taken to be that image."""
        bases = [*(base / "masks" for base in self.bases), *self.bases]
        return replace(self, bases=bases, images=set(map(absolute, images)))

    def at(self, base: Path, cell: str, label: str = "") -> tuple[Path, ...]:
        """The path as it is written, from the base or else from the label's folder there."""
        if os.sep == "/" and "\\" in cell and os.path.lexists(base / cell):
            return (base / cell,)  # Here a backslash may be part of a name.
        folder, slash, name = cell.replace("\\", "/").rpartition("/")
        for below in (folder + slash, f"./{label}/{folder}")[: 1 + bool(label)]:
            if (base, below) not in self._listed:
                there = self._wanted(_files_in(base / below))
                self._listed[base, below] = FileIndex(there, _folded)
            if files := self._listed[base, below].ending_in([], name):
                return files
        return ()

    def match(self, base: Path, cell: str, label: str) -> Match | None:
        """As written, or else by the longest ending, or else as if an upload had renamed it."""
        *folders, name = parts_of(cell)
        is_absolute = bool(_ABSOLUTE.match(cell)) and not is_upload(cell)
        for start in (base, *self.bases) if folders else (base,):
            if files := self.at(start, cell, label):
                return Match(files, absolute(start), is_absolute, bool(folders))
        for is_renamed in (False, True):
            if found := self._by_ending(folders, name, label, is_renamed=is_renamed):
                files, start, end = found
                dropped = tuple(folders[:end])
                return Match(files, start, is_absolute, end < len(folders), dropped, is_renamed)
        return None

    def _by_ending(
        self, folders: list[str], name: str, label: str, *, is_renamed: bool
    ) -> tuple[tuple[Path, ...], Path, int] | None:
        """The files that share most of the path, where that starts, and the folders it drops."""
        index = self._sanitised_index if is_renamed else self._index
        name = _UPLOAD_PREFIX.sub("", name) if is_renamed else name
        if not index.ending_in([], name):
            return None
        for end in range(len(folders) + 1):
            for kept in ([label, *folders[end:]], folders[end:]):
                if files := index.ending_in(kept, name):
                    return files, absolute(files[0]).parents[len(kept)], end
        return None

    def is_expected(self, start: Path) -> bool:
        return start in map(absolute, self.bases) or start in self.top.parents

    def is_foreign(self, cell: str) -> bool:
        """Whether it is a web address, or leads outside the data."""
        path = absolute(self.bases[0] / cell.replace("\\", "/"))
        is_outside = not path.is_relative_to(self.top)
        return is_outside or (bool(_ABSOLUTE.match(cell)) and not Path(cell).is_absolute())

    def is_direct_path(self, cell: str) -> bool:
        return any(self.at(base, cell) for base in self.bases)

    def namesakes(self, cell: str) -> tuple[Path, ...]:
        match = self.match(self.bases[0], parts_of(cell)[-1], "")
        return match.files if match else ()

    def is_file_name(self, cell: str) -> bool:
        """Whether any file has the name, which tells a column of paths from other text."""
        return self.is_direct_path(cell) or bool(self.namesakes(cell))

    def lies_in(self, folder: str, cell: str) -> bool:
        *folders, name = parts_of(folder)[-1], *parts_of(cell)
        if self.is_direct_path(f"{folder}/{cell}"):
            return True
        return not self.is_direct_path(cell) and bool(self._index.ending_in(folders, name))

    @cached_property
    def top(self) -> Path:
        return absolute(self.tree.path if self.tree else self.bases[0])

    def _wanted(self, files: Iterable[Path]) -> list[Path]:
        return [file for file in files if not self.images or absolute(file) not in self.images]

    def _is_excluded(self, folder: Folder) -> bool:
        is_split = split_named(folder.name) or is_container_name(folder.name)
        is_other = self.split and is_split and split_within(folder.name) not in (None, self.split)
        is_unwanted = is_other or (not self.images and is_mask_name(folder.name))
        return (folder is not self.tree and bool(is_unwanted)) or folder.is_unreadable()

    @cached_property
    def _searched(self) -> list[Path]:
        folders = self.tree.walk(self._is_excluded) if self.tree else []
        return self._wanted(image for folder in folders for image in folder.images)

    @cached_property
    def _index(self) -> FileIndex:
        return FileIndex(self._searched, _folded)

    @cached_property
    def _sanitised_index(self) -> FileIndex:
        return FileIndex(self._searched, _sanitised)


def is_upload(cell: str) -> bool:
    return _UPLOAD_FOLDER.match(cell) is not None


def parts_of(cell: str) -> list[str]:
    """The folders and the name in any system's path, or in a web address."""
    if "://" in cell or is_upload(cell):
        cell = unquote(_UPLOAD_FOLDER.sub("", cell).partition("?")[0])
    return [part for part in re.split(r"[/\\]", cell) if part not in ("", ".")] or [""]


@lru_cache(maxsize=4096)
def _folded(name: str) -> str:
    return casefold(unquote(name))


def _sanitised(name: str) -> str:
    """One form for 'part A (0).jpg' and 'part_A_0.jpg'. '1_11' and '11_1' stay different."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKD", casefold(name)))
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(words))


def _files_in(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            return [folder / name for name in sorted(e.name for e in entries if not is_folder(e))]
    except (OSError, ValueError):
        return []
