"""A table beside class folders, as train.csv is beside train/, that adds to what they say."""

import os

from partwise.core.notices import Notice
from partwise.core.wording import counted, some
from partwise.data.dataset import Listing
from partwise.data.files import absolute
from partwise.data.names import casefold
from partwise.data.sources.options import UNGROUPED
from partwise.data.sources.tables.columns import Expectation
from partwise.data.sources.tables.reading import TableFile


def apply_sidecar(listing: Listing, sidecar: TableFile) -> None:
    """Add the table's groups, splits, masks and other columns, and compare its labels."""
    table = sidecar.read(Expectation(needs_labels=False))
    path, names, listed = sidecar.path, listing.names(), table.listing
    row_of = {_comparable(name): row for row, name in enumerate(names)}
    entry_of: dict[int, int] = {}  # From a row of the listing to a row of the table.
    strays = []
    for entry, (file, (number, _, label)) in enumerate(zip(table.files, table.rows, strict=True)):
        if not isinstance(file, str) or (row := row_of.get(_comparable(file))) is None:
            strays.append(str(number))
            continue
        entry_of[row] = entry
        if masks := listed.annotations.get(file):
            listing.annotations[names[row]] = masks
        if label and casefold(label) != casefold(listing.labels[row]):
            message = (
                f"{path}, row {number}: the label is '{label}', but {file} is in the folder "
                f"'{listing.labels[row]}'. Correct one of them, or give {path} as the data to use "
                "the table's labels."
            )
            listing.problems.append(Notice("label_mismatch", message, (file,), severity="error"))

    def fill(column: list[str] | None, cells: list[str]) -> list[str]:
        olds = enumerate(column or [""] * len(names))
        return [cells[entry_of[row]] if row in entry_of else old for row, old in olds]

    for title, cells in listed.columns.items():
        listing.columns[title] = fill(listing.columns.get(title), cells)
    if table.has_splits:
        listing.splits = fill(listing.splits, listed.splits)
    if listed.groups:
        listing.groups = fill(listing.groups, listed.groups)
        listing.layout += f", with groups from {path.name}"
        folder = _comparable(str(path.with_suffix(""))) + os.sep
        below = (row for name, row in row_of.items() if name.startswith(folder))
        if absent := tuple(names[row] for row in below if row not in entry_of):
            images = counted(len(absent), "image")
            message = f"{path} gives no group for {images}: {some(absent)}. {UNGROUPED}"
            listing.problems.append(Notice("ungrouped", message, absent))
    if strays:
        message = (
            f"{path}, row {some(strays)}: the image isn't in the class folders, so the row is "
            "ignored. Correct its path, or delete the row."
        )
        listing.problems.append(Notice("stray_rows", message, (str(path),)))
    listing.mask_column = listing.mask_column or listed.mask_column
    listing.problems += listed.problems


def _comparable(path: str) -> str:
    return os.path.normcase(absolute(path))
