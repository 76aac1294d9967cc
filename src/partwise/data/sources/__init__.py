"""Opening labelled images, wherever they come from."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from partwise.data.dataset import Dataset, Listing
from partwise.data.files import contents, has_image_suffix
from partwise.data.names import TEST
from partwise.data.problems import Problem
from partwise.data.sources import celeba, folders, idx, memory, npz, svhn
from partwise.data.sources.table import TableOptions, list_table
from partwise.errors import InputError
from partwise.wording import counted, some

if TYPE_CHECKING:
    import torch.utils.data

Source: TypeAlias = "str | os.PathLike[str] | tuple[Any, Any] | torch.utils.data.Dataset[Any]"

_NO_OPTIONS = TableOptions()
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".xz", ".bz2", ".7z", ".rar")


def open_dataset(
    source: Source, *, test: "Source | None" = None, options: TableOptions = _NO_OPTIONS
) -> Dataset:
    """List class folders, a table, IDX files, an .npz, SVHN, CelebA or Python objects.

    `test` replaces the source's own test split. Nothing is decoded, and data that can only be
    evaluated on, such as a single class, opens too: `survey` says what would stop training.
    """
    listing = _list(source, options, "")
    if test is not None:
        listing = _with_test(listing, _list(test, options, "test "))
    if options.group_pattern is not None:
        _group_by_name(listing, options.group_pattern)
    return listing.to_dataset()


def _list(source: object, options: TableOptions, role: str) -> Listing:
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        try:
            listing = _list_path(path, options)
        except OSError as error:
            message = f"Can't read {error.filename or path}: {error.strerror or error}."
            raise InputError(message, kind="unreadable_data") from error
    else:
        listing = memory.list_objects(source, role)
    if not listing.labels:
        raise InputError(
            f"There are no labelled images in the {listing.layout}. "
            "At least two classes are needed, with some images in each.",
            kind="no_images",
        )
    return listing


def _list_path(path: Path, options: TableOptions) -> Listing:
    if not path.exists():
        raise InputError(f"{path} doesn't exist. Check the path.", kind="not_found")
    if path.is_dir():
        root = folders.unwrapped(path)
        if attributes := celeba.attribute_list(path) or celeba.attribute_list(root):
            return celeba.list_celeba(attributes, options)
        found = contents(root)
        if files := idx.image_files(found.others):
            return idx.list_idx(files)
        if files := svhn.mat_files(found.others):
            return svhn.list_mat(files)
        return folders.list_folders(root, options)
    if path.name == celeba.ATTRIBUTES:
        return celeba.list_celeba(path, options)
    if path.suffix.lower() == ".mat":
        return svhn.list_mat([path])
    if path.suffix.lower() == ".npz":
        return npz.list_npz(path)
    if idx.is_idx(path):
        return idx.list_idx([path])
    if has_image_suffix(path.name) or path.suffix.lower() in _ARCHIVES or not path.is_file():
        raise InputError(
            f"{path} isn't a data set. Give a folder of class folders (unpacked, if it is an "
            "archive), a table of paths and labels, IDX files or an .npz.",
            kind="unknown_layout",
        )
    return list_table(path, options)


def _with_test(source: Listing, test: Listing) -> Listing:
    kept = [row for row, split in enumerate(source.splits) if split != TEST]
    taken = [row for row, split in enumerate(test.splits) if split == TEST]
    if not taken:
        taken = list(range(len(test.splits)))
        test.splits = [TEST] * len(taken)
    test.class_folders = []
    layout = f"{source.layout}; test images from the {test.layout}"
    return Listing.join([(source, kept), (test, taken)], layout)


def _group_by_name(listing: Listing, pattern: str) -> None:
    """The group is what the pattern's first parentheses match in the file name, or all of it."""
    try:
        expression = re.compile(pattern)
    except re.error as error:
        message = f"--group-pattern '{pattern}' isn't a regular expression: {error}."
        raise InputError(message, kind="bad_group_pattern") from error
    paths = [listing.images.name(row) for row in range(len(listing.labels))]
    matches = [expression.search(Path(path).name) for path in paths]
    listing.groups = [(match and match[min(expression.groups, 1)]) or "" for match in matches]
    unmatched = [path for path, group in zip(paths, listing.groups, strict=True) if not group]
    if len(unmatched) == len(paths):
        raise InputError(
            f"--group-pattern '{pattern}' matches no file name, such as '{Path(paths[0]).name}'.",
            kind="bad_group_pattern",
        )
    if unmatched:
        message = (
            f"--group-pattern finds no group for {counted(len(unmatched), 'image')}: "
            f"{some(unmatched)}."
        )
        listing.problems.append(Problem("ungrouped", tuple(unmatched), message))
