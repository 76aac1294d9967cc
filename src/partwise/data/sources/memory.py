"""Telling which kind of data a Python object is."""

import os
from collections.abc import Iterable, Mapping, Sized
from typing import Any

import numpy as np

from partwise.core.notices import Notice
from partwise.core.wording import quoted
from partwise.data.dataset import Listing
from partwise.data.files import has_image_suffix
from partwise.data.formats.arrays import is_tensor
from partwise.data.names import SPLITS, TRAIN, split_named
from partwise.data.sources import frames
from partwise.data.sources.arrays import is_frame, list_arrays, not_data
from partwise.data.sources.frames import has_no_labels, is_hugging_face, is_image, list_columns
from partwise.data.sources.options import TableOptions
from partwise.data.sources.pairs import list_pairs
from partwise.data.sources.tables.columns import Expectation


def list_objects(source: Any, role: str, options: TableOptions, normal: str | None) -> Listing:
    """`role` is the prefix of the images' names, such as 'test ' or ''."""
    expected, title = Expectation(default=normal), f"{role}images"
    if is_hugging_face(source):
        return frames.list_hugging_face(source, f"{role}dataset", options, expected)
    if hasattr(source, "to_frame"):  # A Series: of labels indexed by path, or else of items.
        is_indexed = hasattr(source, "index") and source.index.dtype.kind not in "iu"
        source = source.to_frame() if is_indexed else list(source)
    if is_frame(source):
        return list_columns(frames.frame_columns(source), f"{role}DataFrame", options, expected)
    if isinstance(source, Mapping):
        return _list_mapping(source, role, options, normal)
    if isinstance(source, np.ndarray) or is_tensor(source):
        if normal is None or not source.ndim:
            raise not_data(f"A {type(source).__name__} without labels")
        return list_arrays(source, [normal] * len(source), title, TRAIN)
    if not (isinstance(source, Sized) and hasattr(source, "__getitem__")):
        if not isinstance(source, Iterable):
            raise not_data(f"A {type(source).__name__}")
        source = list(source)
    if isinstance(source, tuple | list) and source:
        if all(isinstance(record, Mapping) for record in source):
            keys = dict.fromkeys(key for record in source for key in record)
            columns = {str(key): [record.get(key) for record in source] for key in keys}
            return list_columns(columns, f"{role}records", options, expected)
        if normal is not None and all(map(_is_one_image, source)) and not _ends_in_labels(source):
            return list_arrays(source, [normal] * len(source), title, TRAIN)
        if len(source) == 2 and not all(map(_is_pair, source)):
            return list_arrays(source[0], source[1], title, TRAIN, multi_label=options.multi_label)
    return list_pairs(source, f"{role}dataset", multi_label=options.multi_label)


def _list_mapping(
    source: Mapping[Any, Any], role: str, options: TableOptions, normal: str | None
) -> Listing:
    """Splits by name, as in a DatasetDict, or else a table's columns."""
    splits = {name: split for name in source if (split := split_named(str(name)))}
    if not splits:
        values = source.values()
        if all(map(is_hugging_face, values)):
            raise not_data(f"A mapping of {quoted(source) or 'nothing'}, with no 'train' split,")
        if any(isinstance(cells, str) or not isinstance(cells, Iterable) for cells in values):
            raise not_data(f"A {type(source).__name__}")
        columns = {str(name): list(cells) for name, cells in source.items()}
        return list_columns(columns, f"{role}columns", options, Expectation(default=normal))
    parts = {}
    for name, split in sorted(splits.items(), key=lambda item: SPLITS.index(item[1])):
        if split == TRAIN or not (is_hugging_face(source[name]) and has_no_labels(source[name])):
            default = normal if split == TRAIN else None
            parts[name] = list_objects(source[name], f"{role}{name} ", options, default)
            parts[name].splits = [split] * len(parts[name])
    if not parts:
        raise not_data("A mapping of splits without labels")
    listing = Listing.chain(list(parts.values()), "; ".join(p.layout for p in parts.values()))
    if unused := [str(name) for name in source if name not in parts]:
        message = (
            f"Left out {quoted(unused)}. A split is read only if it has labels, and is named "
            "train, validation or test."
        )
        listing.problems.append(Notice("ignored_split", message))
    return listing


def _is_one_image(item: object) -> bool:
    is_path = isinstance(item, os.PathLike) or (isinstance(item, str) and has_image_suffix(item))
    return is_path or is_image(item)


def _ends_in_labels(source: Any) -> bool:
    """Whether two arrays are (images, one-hot rows). Two images would have equally many axes."""
    return len(source) == 2 and getattr(source[0], "ndim", 0) > getattr(source[1], "ndim", 9)


def _is_pair(item: Any) -> bool:
    """Whether this is (image, label). A list of two such pairs isn't (images, labels)."""
    is_two = isinstance(item, tuple | list) and len(item) == 2
    return is_two and _is_one_image(item[0]) and not _is_one_image(item[1])
