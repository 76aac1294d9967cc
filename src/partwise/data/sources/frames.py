"""Tables that are already in memory: DataFrames, columns, records and Hugging Face data sets."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from partwise.core.errors import InputError
from partwise.data.dataset import Listing
from partwise.data.formats import SIGNATURE_BYTES, format_of
from partwise.data.images import Indexable
from partwise.data.sources.arrays import is_list, label_lists, label_name
from partwise.data.sources.options import TableOptions
from partwise.data.sources.pairs import ImagesOf
from partwise.data.sources.tables.columns import Expectation, find_roles
from partwise.data.sources.tables.places import Places
from partwise.data.sources.tables.rows import RawTable, Row, bad_table
from partwise.data.sources.tables.table import label_table
from partwise.data.sources.unlabelled import without_unlabelled


def frame_columns(frame: Any) -> dict[str, list[object]]:
    """An index of anything but row numbers counts as a column."""
    if len(set(titles := list(frame.columns))) < len(titles):
        raise bad_table("DataFrame", "several columns have the same name. Rename them.")
    if hasattr(frame, "reset_index") and frame.index.dtype.kind not in "iu":
        frame = frame.reset_index(drop=frame.index.name in titles)
    return {str(title): list(frame[title]) for title in frame.columns}


def list_columns(
    columns: Mapping[str, Sequence[object]],
    title: str,
    options: TableOptions,
    expected: Expectation,
    pictures: Mapping[str, Indexable] | None = None,
) -> Listing:
    """Rows are numbered from 0. `pictures` are further columns, of images that load on demand."""
    embedded: dict[str, Indexable] = {
        name: [_encoded(cell) for cell in cells]
        for name, cells in columns.items()
        if len(cells) and is_image(cells[0])
    }
    embedded |= pictures or {}
    texts = {name: list(map(_text, columns[name])) for name in columns if name not in embedded}
    if options.multi_label:
        lists = (name for name in texts if any(map(is_list, columns[name])))
        texts |= {name: label_lists(columns[name], f"{title}['{name}']") for name in lists}
    texts |= {name: [name] * len(images) for name, images in embedded.items()}
    if len(lengths := {len(cells) for cells in texts.values()}) != 1 or 0 in lengths:
        raise bad_table(
            title, "it is empty, or its columns differ in length. Give one row per image."
        )
    rows = [Row(n, list(cells)) for n, cells in enumerate(zip(*texts.values(), strict=True))]
    raw = RawTable(title, list(texts), rows)
    if options.path_column is None and len(embedded) == 1:
        options = replace(options, path_column=next(iter(embedded)))
    places = (
        Places.within(folder, Path()) if (folder := options.image_folder()) else Places([Path()])
    )
    roles = find_roles(raw, places, places.is_file_name, options, expected)
    if roles.mask is not None and raw.titles[roles.mask] in embedded:
        raise bad_table(title, "a column of masks must hold paths. Save the masks as files.")
    held = embedded.get(raw.titles[roles.path])
    listing = label_table(raw, roles, places, options, expected, held).found()
    listing.columns = {
        name: listing.columns[name] for name in listing.columns if name not in embedded
    }
    return without_unlabelled(listing)


def is_hugging_face(source: object) -> bool:
    return all(hasattr(type(source), name) for name in ("features", "cast_column"))


def list_hugging_face(
    dataset: Any, title: str, options: TableOptions, expected: Expectation
) -> Listing:
    """Images stay encoded, so that they go through the same decoder as files do."""
    if not hasattr(dataset, "__len__"):
        message = f"{title} is streamed. Load it without streaming=True."
        raise InputError(message, kind="unknown_layout")
    dataset, columns, pictures = dataset.with_format(None), {}, dict[str, Indexable]()
    for name, feature in dataset.features.items():
        column = dataset.select_columns(name)
        if type(feature).__name__ == "Image":
            encoded = column.cast_column(name, type(feature)(decode=False))
            pictures[name] = ImagesOf(encoded, lambda row: _encoded(*row.values()))
        elif names := getattr(getattr(feature, "feature", feature), "names", None):
            columns[name] = [_class_name(cell, names) for cell in column[:][name]]
        elif type(feature).__name__ == "Value":
            columns[name] = column[:][name]
    return list_columns(columns, title, options, expected, pictures)


def has_no_labels(dataset: Any) -> bool:
    """Hugging Face hides a test split's classes as -1 or None, or has only its images."""
    kinds = {name: type(feature).__name__ for name, feature in dataset.features.items()}
    if not (labelled := [name for name, kind in kinds.items() if kind == "ClassLabel"]):
        return set(kinds.values()) == {"Image"}
    cells = dataset.with_format(None).select_columns(labelled)[:]
    return all(set(column) <= {-1, None} for column in cells.values())


def is_image(value: object) -> bool:
    """Whether a cell holds a picture itself, rather than its path."""
    is_encoded = isinstance(value, bytes) and format_of(value[:SIGNATURE_BYTES]) is not None
    is_array = getattr(value, "ndim", 0) >= 2
    return isinstance(value, Image.Image) or is_encoded or is_array or _encoded(value) is not value


def _encoded(cell: object) -> object:
    """Arrow and Parquet store an image as its bytes or its path."""
    if isinstance(cell, dict) and cell.keys() == {"bytes", "path"}:
        return cell["bytes"] or cell["path"]
    return cell


def _class_name(cell: int | list[int] | None, names: list[str]) -> object:
    if isinstance(cell, list):
        return [_class_name(item, names) for item in cell]
    return None if cell is None or cell < 0 else names[cell]


def _text(cell: object) -> str:
    if isinstance(cell, os.PathLike):
        return os.fsdecode(cell)
    if isinstance(cell, list | tuple) and all(isinstance(item, str) for item in cell):
        return "|".join(cell)
    return label_name(cell)
