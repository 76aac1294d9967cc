"""Finding the image file that a table's cell refers to."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import chain, product
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from partwise.core.errors import InputError
from partwise.core.wording import argument, some
from partwise.data.files import Folder, absolute, has_image_suffix, is_folder
from partwise.data.images import NotFound
from partwise.data.names import casefold, split_named, split_within
from partwise.data.sources.folder_names import is_container_name, is_mask_name

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio adds it to each file's name.


class Locator:
    """Finds files despite backslashes, a missing extension, or another case or accent encoding.

    A path is tried from each of `bases`. If that fails, `tree` is searched for an image whose path
    ends the same way, outside the folders of splits other than `split`.
    Given the `images`, it finds their masks instead.
    """

    def __init__(
        self,
        bases: Sequence[Path],
        tree: Folder | None = None,
        split: str | None = None,
        images: Collection[Path] = (),
    ) -> None:
        self._images = images
        self._bases, self._tree, self._split = list(dict.fromkeys(bases)), tree, split
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    @classmethod
    def within(cls, images: Path, otherwise: Path) -> Self:
        """Starts at the folder that the user named."""
        if not (folder := Path(images).expanduser()).is_dir():
            raise InputError(f"{argument('images')} {images} isn't a folder.", kind="not_found")
        return cls([folder, otherwise], Folder(folder))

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
        return cls(bases, tree, split if split_folders else split_named(home.name))

    def for_masks_of(self, images: Iterable[str]) -> Self:
        """A mask often has its image's name, and must not be taken to be that image."""
        bases = [*(base / "masks" for base in self._bases), *self._bases]
        return type(self)(bases, self._tree, self._split, set(map(absolute, images)))

    def is_direct_path(self, cell: str) -> bool:
        """Whether the cell names a file that is found without a search of the tree."""
        return bool(self._direct(cell, ""))

    def is_file(self, cell: str) -> bool:
        return bool(self._direct(cell, "") or self._by_ending(cell, ""))

    def locate(
        self, cells: Sequence[str], labels: Sequence[str], places: Sequence[str]
    ) -> list[str | NotFound]:
        """Each cell's file. `places`, such as 'labels.csv, row 2', start the error messages."""
        matches, claims = [], defaultdict(set)
        for cell, label in zip(cells, labels, strict=True):
            matches.append(self._direct(cell, label) or self._by_ending(cell, label))
            if len(matches[-1]) == 1:
                claims[matches[-1][0]].add(cell)

        def decide(cell: str, label: str, files: list[Path], place: str) -> str | NotFound:
            # cat/1.png and dog/1.png can't both be the one 1.png that was found.
            if len(files) == 1 and (len(claims[files[0]]) == 1 or self._direct(cell, label)):
                return str(files[0])
            tried = str(self._bases[0] / cell.replace("\\", "/"))
            if len(files) > 1:
                cause = f"'{cell}' could be {some(list(map(str, files)))}. Write the full name."
            elif self._images:
                cause = f"there is no mask '{cell}'. Correct the path, or empty the cell."
            else:
                cause = (
                    f"there is no image at {tried}. "
                    f"Correct the path, or name the folder of images with {argument('images')}."
                )
            return NotFound(tried, f"{place}: {cause}")

        return list(map(decide, cells, labels, matches, places))

    def _direct(self, cell: str, label: str) -> list[Path]:
        folder, slash, name = cell.replace("\\", "/").rpartition("/")
        for subfolder, base in product(["", label] if label else [""], self._bases):
            entries = self._entries(Path(base, subfolder, folder + slash))
            files = filter(_is_file, entries.get(casefold(name), []))
            if found := _other_than(self._images, files):
                return [path for path in found if path.name == name] or found
        return []

    def _entries(self, folder: Path) -> dict[str, list[Path]]:
        """The folder's entries or, if it is missing, those of folders spelled in another case."""
        if folder not in self._listings:
            found, unknown = [folder], list[str]()
            while found[0] != found[0].parent and not is_folder(found[0]):
                unknown.insert(0, casefold(found[0].name))
                found = [found[0].parent]
            for name in unknown:
                found = [entry for parent in found for entry in self._entries(parent).get(name, [])]
            self._listings[folder] = _by_name(chain.from_iterable(map(_listed, found)))
        return self._listings[folder]

    def _by_ending(self, cell: str, label: str) -> list[Path]:
        for *folders, name in _interpretations(cell):
            # If the cell's folder exists, a file of the same name elsewhere is another image.
            needed = int(bool(folders) and folders[-1] in self._index.folders)
            for length in range(len(folders), needed - 1, -1):
                ending = folders[len(folders) - length :]
                if found := self._index.ending_in(ending, name):
                    in_class = self._index.ending_in([casefold(label), *ending], name)
                    return in_class or found
        return []

    @cached_property
    def _index(self) -> "_Index":
        return _Index(self._tree, self._split, self._images)


class _Index:
    """The images below a folder, by name. Masks share those names, so they are left out.

    Given the data's `images`, those are left out instead.
    """

    def __init__(self, tree: Folder | None, split: str | None, images: Collection[Path]) -> None:
        def is_excluded(folder: Folder) -> bool:
            is_split = split_named(folder.name) or is_container_name(folder.name)
            is_other = split and is_split and split_within(folder.name) not in (None, split)
            is_unwanted = is_other or (not images and is_mask_name(folder.name))
            return folder is not tree and bool(is_unwanted)

        walked = tree.walk(lambda f: is_excluded(f) or f.is_unreadable()) if tree else []
        with_images = [folder for folder in walked if folder.images]
        files = (image for folder in with_images for image in folder.images)
        self._by_name = _by_name(_other_than(images, files))
        self._by_ending: dict[str, dict[tuple[str, ...], list[Path]]] = {}
        self.folders = {casefold(folder.name) for folder in with_images}

    def ending_in(self, folders: list[str], name: str) -> list[Path]:
        if name not in self._by_name:
            return []
        if name not in self._by_ending:
            endings = self._by_ending[name] = defaultdict(list)
            for path in self._by_name[name]:
                parts = tuple(map(casefold, absolute(path).parent.parts))
                for start in range(len(parts) + 1):
                    endings[parts[start:]].append(path)
        return self._by_ending[name].get(tuple(folders), [])


def _other_than(images: Collection[Path], files: Iterable[Path]) -> list[Path]:
    return [file for file in files if not images or absolute(file) not in images]


def _interpretations(cell: str) -> list[list[str]]:
    """A cell's parts when read as a path, as a URL, and as a URL without an upload prefix."""
    address = unquote(cell.rpartition("?d=")[2].partition("?")[0])
    as_path, as_address = (re.split(r"[/\\]+", casefold(text)) for text in (cell, address))
    return [as_path, as_address, [*as_address[:-1], _UPLOAD_PREFIX.sub("", as_address[-1])]]


def _by_name(paths: Iterable[Path]) -> dict[str, list[Path]]:
    """Paths by case-folded name. An image is also listed under its name without the extension."""
    entries = defaultdict(list)
    for path in paths:
        entries[casefold(path.name)].append(path)
        if has_image_suffix(path.name):
            entries[casefold(path.stem)].append(path)
    return entries


def _listed(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir(), key=str)
    except (OSError, ValueError):
        return []


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False
