"""A table of paths and labels."""

from dataclasses import dataclass
from pathlib import Path

from partwise.data.dataset import Listing
from partwise.data.images import ListedImages, NotFound
from partwise.data.names import TRAIN, split_named
from partwise.data.problems import Problem
from partwise.data.sources.cells import Row, bad_table, read_sheets
from partwise.data.sources.columns import Grid, Roles, find_grid, find_roles
from partwise.data.sources.locating import Locator
from partwise.errors import InputError
from partwise.wording import quoted, some


@dataclass(frozen=True)
class TableOptions:
    """The flags --images, --path-column, --label-column and --group-pattern."""

    images: Path | None = None
    path_column: str | None = None
    label_column: str | None = None
    group_pattern: str | None = None


@dataclass(frozen=True)
class Table:
    """A table's columns by meaning; None for one that it doesn't have."""

    row_numbers: list[int]
    files: list[str | NotFound]
    labels: list[str] | None
    splits: list[str] | None
    groups: list[str] | None
    columns: dict[str, list[str]]
    layout: str
    problems: list[Problem]


def list_table(path: Path, options: TableOptions) -> Listing:
    table = read_table(path, options, needs_labels=True)
    missing = [file for file in table.files if isinstance(file, NotFound)]
    if len(missing) == len(table.files):
        message = f"{missing[0].message} None of the table's images was found."
        raise InputError(message, kind="not_found")
    return Listing(
        ListedImages(table.files),
        table.labels or [],
        table.splits or [TRAIN] * len(table.files),
        table.layout,
        table.groups,
        table.columns,
        problems=table.problems,
    )


def read_table(path: Path, options: TableOptions, *, needs_labels: bool) -> Table:
    if options.images is not None and not Path(options.images).is_dir():
        raise InputError(f"--images {options.images} isn't a folder.", kind="not_found")
    locator = Locator(path, options.images and Path(options.images))
    grid, roles, problems = _choose_sheet(path, locator, options, needs_labels)
    rows = grid.rows
    for row in rows:
        # An unquoted separator shifts the cells after it. A note beside the table is harmless.
        if len(row.cells) > len(grid.titles) and row.separators > grid.separators:
            cause = (
                f"it has {len(row.cells)} cells, but the table has {len(grid.titles)} columns. "
                "Give every column a title, and put quotes around text that contains the separator."
            )
            raise bad_table(path, cause, row.number)

    cells = _required(path, rows, roles.path, "path")
    labels = None if roles.label is None else _required(path, rows, roles.label, "label")
    meanings = {
        "paths": roles.path,
        "labels": roles.label,
        "splits": roles.split,
        "groups": roles.group,
    }
    used = {column: meaning for meaning, column in meanings.items() if column is not None}
    found = ", ".join(f"{meaning} in column '{grid.titles[i]}'" for i, meaning in used.items())
    return Table(
        row_numbers=[row.number for row in rows],
        files=[
            _locate(locator, cell, labels[index] if labels else "", f"{path}, row {row.number}")
            for index, (row, cell) in enumerate(zip(rows, cells, strict=True))
        ],
        labels=labels,
        splits=None if roles.split is None else [_split(path, row, roles.split) for row in rows],
        groups=None if roles.group is None else [row.cell(roles.group) for row in rows],
        columns={
            title: [row.cell(column) for row in rows]
            for column, title in enumerate(grid.titles)
            if column not in used and any(row.cell(column) for row in rows)
        },
        layout=f"table {path}, with {found}",
        problems=problems + _empty_groups(path, rows, roles.group),
    )


def _choose_sheet(
    path: Path, locator: Locator, options: TableOptions, needs_labels: bool
) -> tuple[Grid, Roles, list[Problem]]:
    """The first sheet that is a table of paths: a workbook may open with a page of notes."""

    def is_file(cell: str) -> bool:
        return bool(locator.matches(cell))

    asked_for = [title for title in (options.path_column, options.label_column) if title]
    tables, errors = {}, []
    for name, rows in read_sheets(path).items():
        if not rows or not (grid := find_grid(rows, is_file, asked_for)).rows:
            continue
        try:
            roles = find_roles(
                path,
                grid,
                is_file,
                path_column=options.path_column,
                label_column=options.label_column,
                needs_labels=needs_labels,
            )
            tables[name] = grid, roles
        except InputError as error:
            errors.append((len(rows), error))
    if not tables:
        empty = bad_table(path, "it lists no images. Add a row with each image's path and label.")
        raise max(errors, key=lambda sized: sized[0])[1] if errors else empty
    first, *others = tables
    message = f"{path}: only the sheet '{first}' is read, not {quoted(others)}."
    return *tables[first], [Problem("ignored_sheet", (str(path),), message)] if others else []


def _required(path: Path, rows: list[Row], column: int, what: str) -> list[str]:
    cells = [row.cell(column) for row in rows]
    if empty := [row.number for row, cell in zip(rows, cells, strict=True) if not cell]:
        also = f" It is also empty in row {some(list(map(str, empty[1:])))}." if empty[1:] else ""
        raise bad_table(path, f"the {what} is empty. Fill it in or delete the row.{also}", empty[0])
    for row, cell in zip(rows, cells, strict=True):
        if "\n" in cell or "\r" in cell:
            cause = f"the {what} runs over several lines. Look for a stray quote or line break."
            raise bad_table(path, cause, row.number)
    return cells


def _split(path: Path, row: Row, column: int) -> str:
    if split := split_named(row.cell(column)):
        return split
    cause = f"the split is '{row.cell(column)}'. Write train, validation or test."
    raise bad_table(path, cause, row.number)


def _empty_groups(path: Path, rows: list[Row], column: int | None) -> list[Problem]:
    if column is None or not (empty := [str(row.number) for row in rows if not row.cell(column)]):
        return []
    message = f"{path} gives no group in row {some(empty)}, so each of those images stands alone."
    return [Problem("ungrouped", (str(path),), message)]


def _locate(locator: Locator, cell: str, label: str, place: str) -> str | NotFound:
    matches = [str(match) for match in locator.matches(cell, label)]
    if len(matches) == 1:
        return matches[0]
    tried = str(locator.first_try(cell))
    if matches:
        return NotFound(tried, f"{place}: '{cell}' could be {some(matches)}. Write the full name.")
    remedy = "Correct the path, or name the folder of images with --images."
    return NotFound(tried, f"{place}: there is no image at {tried}. {remedy}")
