"""A table beside class folders, such as train.csv beside train/, which adds groups and columns."""

import os

from partwise.core.notices import Notice
from partwise.core.wording import counted, some
from partwise.data.dataset import Listing
from partwise.data.files import absolute
from partwise.data.images import NotFound
from partwise.data.names import casefold
from partwise.data.sources.tables.columns import Expectation
from partwise.data.sources.tables.reading import TableFile


def apply_sidecar(listing: Listing, sidecar: TableFile) -> None:
    table, files = sidecar.read(Expectation(needs_labels=False))
    path, names = sidecar.path, listing.names()
    row_of = {_comparable(name): row for row, name in enumerate(names)}
    entry_of: dict[int, int] = {}  # From a row of the listing to a row of the table.
    strays = []
    for entry, file in enumerate(files):
        if isinstance(file, NotFound) or (row := row_of.get(_comparable(file))) is None:
            strays.append(str(table.row_numbers[entry]))
            continue
        entry_of[row] = entry
        if table.labels and casefold(table.labels[entry]) != casefold(listing.labels[row]):
            message = (
                f"{path}, row {table.row_numbers[entry]}: the label is '{table.labels[entry]}', "
                f"but {file} is in the folder '{listing.labels[row]}'. Correct one of them, "
                f"or give {path} as the data to go by the table."
            )
            listing.problems.append(Notice("label_mismatch", message, (file,), severity="error"))

    def fill(column: list[str] | None, cells: list[str]) -> list[str]:
        column = column or [""] * len(names)
        for row, entry in entry_of.items():
            column[row] = cells[entry]
        return column

    for title, cells in table.columns.items():
        listing.columns[title] = fill(listing.columns.get(title), cells)
    if table.splits:
        listing.splits = fill(listing.splits, table.splits)
    if table.groups:
        listing.groups = fill(listing.groups, table.groups)
        listing.layout += f", with groups from {path.name}"
        folder = _comparable(str(path.with_suffix(""))) + os.sep
        below = (row for name, row in row_of.items() if name.startswith(folder))
        if absent := tuple(names[row] for row in below if row not in entry_of):
            message = f"{path} gives no group for {counted(len(absent), 'image')}: {some(absent)}."
            listing.problems.append(Notice("ungrouped", message, absent))
    if strays:
        message = f"{path} names images that aren't in the class folders, in row {some(strays)}."
        listing.problems.append(Notice("stray_rows", message, (str(path),)))
    listing.problems += table.problems


def _comparable(path: str) -> str:
    return os.path.normcase(absolute(path))
