"""Opening labelled images, wherever they come from."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from partwise.core.errors import InputError
from partwise.core.notices import Notice
from partwise.core.wording import argument, counted, some
from partwise.data.dataset import Correction, Dataset, Listing
from partwise.data.files import has_image_suffix
from partwise.data.images import Indexable
from partwise.data.names import TEST
from partwise.data.normal import with_unmarked_named
from partwise.data.sources import celeba, idx, memory, npz, svhn
from partwise.data.sources.annotations.coco import is_coco
from partwise.data.sources.annotations.folder import list_annotation_file
from partwise.data.sources.corrections import corrected
from partwise.data.sources.layout import list_folder
from partwise.data.sources.options import KINDS_READ, UNGROUPED, TableOptions
from partwise.data.sources.tables.columns import Expectation
from partwise.data.sources.tables.reading import TABLE_SUFFIXES, TableFile
from partwise.data.sources.unlabelled import without_unlabelled

Source: TypeAlias = "str | os.PathLike[str] | Iterable[Any] | Indexable | Listing"

_NO_OPTIONS = TableOptions()
_PACKED = (".zip", ".tar", ".gz", ".tgz", ".xz", ".bz2", ".7z", ".rar", ".parquet", ".arrow")


def open_dataset(
    source: Source,
    *,
    test: "Source | None" = None,
    options: TableOptions = _NO_OPTIONS,
    normal: str | None = None,
    corrections: Sequence[Correction] = (),
) -> Dataset:
    """List class folders, a table, annotations, IDX files, an .npz, SVHN, CelebA or Python objects.

    No image is kept decoded, and data that can only be evaluated on, such as a single class,
    opens too: `survey` says what would stop training.

    Args:
        source: A path, or any of the Python objects in docs/reference/data.md.
        test: Replaces the source's own test split.
        options: How to read a table, or a folder that can be read in several ways.
        normal: The class of a source that gives none, such as a flat folder or a lone class
            folder. It never labels held-out images, which may be of any class, unless their
            annotations mark nothing.
        corrections: Labels that overrule the source's, or add training images to it. Of two
            for one image, the later counts.
    """
    listing = list_source(source, options, normal)
    if test is not None:
        listing = _with_test(listing, list_source(test, options, None, "test "))
    listing = with_unmarked_named(listing, normal)
    if options.multi_label:
        listing = listing.one_row_an_image()
    if corrections:
        listing = corrected(listing, corrections, multi_label=options.multi_label)
    if options.group_pattern is not None:
        _group_by_name(listing, options.group_pattern)
    return listing.to_dataset(multi_label=options.multi_label)


def source_path(source: object) -> Path | None:
    return Path(source).expanduser().resolve() if isinstance(source, str | os.PathLike) else None


def list_source(
    source: object, options: TableOptions, normal: str | None, role: str = ""
) -> Listing:
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        try:
            listing = _list_path(path, options, normal)
        except OSError as error:
            message = f"Can't read {error.filename or path}: {error.strerror or error}."
            raise InputError(message, kind="unreadable_data") from error
        listing = listing if options.labels_from == "folders" else without_unlabelled(listing)
    elif isinstance(source, Listing):
        listing = source
    else:
        listing = memory.list_objects(source, role, options, normal)
    if not listing.labels:
        causes = " ".join(problem.message for problem in listing.problems)
        advice = causes or "Give each class some images."
        message = f"There are no labelled images in the {listing.layout}. {advice}"
        raise InputError(message, kind="no_images")
    return listing


def _list_path(path: Path, options: TableOptions, normal: str | None) -> Listing:
    if not path.exists():
        raise InputError(f"{path} doesn't exist. Check the path.", kind="not_found")
    if path.is_dir():
        return list_folder(path, options, normal)
    if path.name == celeba.ATTRIBUTES:
        return celeba.list_celeba(path, options)
    if path.suffix.lower() == ".mat":
        return svhn.list_mat([path])
    if path.suffix.lower() == ".npz":
        return npz.list_npz(path, options)
    if idx.is_idx(path):
        return idx.list_idx([path])
    if has_image_suffix(path.name) or path.suffix.lower() in _PACKED or not path.is_file():
        raise InputError(
            f"{path} isn't a data set. Give a folder of class folders (unpacked, if it is an "
            "archive), a table of paths and labels as CSV, JSON or .xlsx, IDX files or an .npz.",
            kind="unknown_layout",
        )
    suffix = path.suffix.lower()
    if suffix in (".xml", ".yaml", ".yml") or (suffix == ".json" and is_coco(path)):
        return list_annotation_file(path, options)
    try:
        return TableFile(path, options).listing(Expectation(default=normal))
    except InputError as error:
        if suffix in (*TABLE_SUFFIXES, ".xls") or error.kind in ("not_found", "too_large"):
            raise
        message = (
            f"{path} is in a format that partwise doesn't read. {KINDS_READ} If it is a text "
            "table already, rename it to end in .csv or .txt."
        )
        raise InputError(message, kind="unknown_layout") from error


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
    option = argument("group_pattern")
    try:
        expression = re.compile(pattern)
    except re.error as error:
        message = f"{option} '{pattern}' isn't a valid regular expression ({error})."
        raise InputError(message, kind="bad_group_pattern") from error
    paths = listing.names()
    matches = [expression.search(Path(path).name) for path in paths]
    listing.groups = [(match and match[min(expression.groups, 1)]) or "" for match in matches]
    unmatched = [path for path, group in zip(paths, listing.groups, strict=True) if not group]
    if len(unmatched) == len(paths):
        message = (
            f"{option} '{pattern}' matches none of the file names. Write a regular expression "
            f"that matches the group in a name such as '{Path(paths[0]).name}'."
        )
        raise InputError(message, kind="bad_group_pattern")
    if unmatched:
        images = counted(len(unmatched), "image")
        message = f"{option} finds no group for {images}: {some(unmatched)}. {UNGROUPED}"
        listing.problems.append(Notice("ungrouped", message, tuple(unmatched)))
