"""A table's columns by meaning, checked row by row."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from partwise.core.errors import InputError
from partwise.core.notices import Notice
from partwise.core.wording import argument, quoted, some
from partwise.data.dataset import Listing
from partwise.data.images import Images, ListedImages, NotFound
from partwise.data.label_sets import SEPARATOR, marked, read_lists
from partwise.data.marks import Annotation
from partwise.data.names import TRAIN, casefold, split_named
from partwise.data.sources.annotations.labels import labels_from
from partwise.data.sources.options import TableOptions
from partwise.data.sources.tables.advice import column_advice, label_advice, several_labels_advice
from partwise.data.sources.tables.columns import (
    ColumnRoles,
    Expectation,
    as_flag,
    as_mark,
    asked_mask_column,
)
from partwise.data.sources.tables.locating import Locator
from partwise.data.sources.tables.rows import RawTable, Row, bad_table

_NO_MASK = ("", "-", "none", "null", "na", "n/a", "nan")


@dataclass
class LabelTable:
    """None stands for a column that the table doesn't have."""

    name: str
    row_numbers: list[int]
    paths: list[str]
    """As the table spells them."""
    labels: list[str] | None
    splits: list[str] | None
    groups: list[str] | None
    columns: dict[str, list[str]]
    layout: str
    problems: list[Notice]
    titled_labels: list[str]
    """In a multi-label table, the labels that have a 0/1 column, even if no image has them."""
    masks: list[str] | None = None
    mask_column: str | None = None
    """As the user gave it, if they did."""
    masks_give_labels: bool = False
    annotations: dict[str, list[Annotation]] = field(default_factory=dict)

    def locate(self, locator: Locator) -> list[str | NotFound]:
        places = [f"{self.name}, row {number}" for number in self.row_numbers]
        return locator.locate(self.paths, self.labels or [""] * len(places), places)

    def locate_masks(self, locator: Locator, images: Images, *, multi_label: bool) -> None:
        """Fill in `annotations`. In a table with no labels, they give those too."""
        if self.masks is None:
            return
        names = [images.name(row) for row in range(len(images))]
        rows = [row for row, cell in enumerate(self.masks) if casefold(cell) not in _NO_MASK]
        kinds = [
            self.labels[row] if self.labels and not self.masks_give_labels else "" for row in rows
        ]
        places = [f"{self.name}, row {self.row_numbers[row]}" for row in rows]
        files = locator.for_masks_of(names).locate([self.masks[row] for row in rows], kinds, places)
        for row, kind, file in zip(rows, kinds, files, strict=True):
            if isinstance(file, NotFound):
                if self.masks_give_labels:
                    raise InputError(file.message, kind="not_found")
                self.problems.append(Notice("missing_mask", file.message, (self.name,)))
            else:
                mask = Annotation.of_mask(Path(file), "" if SEPARATOR in kind else kind)
                self.annotations.setdefault(names[row], []).append(mask)
        if self.masks_give_labels:
            self.labels, _ = labels_from(self.annotations, names, multi_label=multi_label)

    def listing(self, images: Images) -> Listing:
        splits = self.splits or [TRAIN] * len(images)
        return Listing(
            images,
            self.labels or [],
            splits,
            self.layout,
            self.groups,
            self.columns,
            self.titled_labels,
            self.problems,
            self.annotations,
            self.mask_column,
        )

    def listing_of_files(self, files: Sequence[str | NotFound]) -> Listing:
        missing = [file for file in files if isinstance(file, NotFound)]
        if len(missing) == len(files):
            hints = [p.message for p in self.problems if p.kind == "assumed_encoding"]
            sentences = [missing[0].message, "None of the table's images was found.", *hints]
            raise InputError(" ".join(sentences), kind="not_found")
        return self.listing(ListedImages(list(files)))


def label_table(
    name: str, raw: RawTable, roles: ColumnRoles, options: TableOptions, expected: Expectation
) -> LabelTable:
    rows = raw.rows
    _check_widths(name, raw)
    paths = _required(name, rows, roles.path, "path")
    if options.multi_label and roles.labels:
        labels: list[str] | None = _label_lists(name, raw, roles.labels)
    else:
        labels = _labels(name, raw, roles.labels, expected)
    titles = [raw.titles[column] for column in roles.labels]
    is_grouped = roles.group is not None or options.group_pattern is not None
    return LabelTable(
        name,
        row_numbers=[row.number for row in rows],
        paths=paths,
        labels=labels,
        splits=None if roles.split is None else [_split(name, row, roles.split) for row in rows],
        groups=None if roles.group is None else raw.column(roles.group),
        columns={
            raw.titles[column]: cells
            for column in roles.unused(raw)
            if any(cells := raw.column(column))
        },
        layout=f"table {name}, with {_described(raw, roles)}",
        problems=[
            *column_advice(name, raw, roles, is_grouped=is_grouped),
            *label_advice(name, raw, labels or [], paths, multi_label=options.multi_label),
        ],
        titled_labels=titles if options.multi_label and len(titles) > 1 else [],
        masks=None if roles.mask is None else raw.column(roles.mask),
        masks_give_labels=expected.needs_labels and not roles.labels,
        mask_column=options.masks if roles.mask in asked_mask_column(raw, options) else None,
    )


def _described(raw: RawTable, roles: ColumnRoles) -> str:
    meanings = {
        "paths": [roles.path],
        "labels": roles.labels,
        "splits": [roles.split],
        "groups": [roles.group],
        "masks": [roles.mask],
    }
    return ", ".join(
        f"{meaning} in column{'s' * (len(titles) > 1)} {quoted(titles)}"
        for meaning, columns in meanings.items()
        if (titles := [raw.titles[column] for column in columns if column is not None])
    )


def _check_widths(name: str, raw: RawTable) -> None:
    for row in raw.rows:
        # An unquoted separator shifts the cells after it. A note beside the table is harmless.
        if len(row.cells) > len(raw.titles) and row.separators > raw.separators:
            cause = (
                f"it has {len(row.cells)} cells, but the table has {len(raw.titles)} columns. "
                "Give every column a title, and put quotes around text that contains the separator."
            )
            raise bad_table(name, cause, row.number)


def _labels(
    name: str, raw: RawTable, columns: tuple[int, ...], expected: Expectation
) -> list[str] | None:
    if len(columns) > 1:
        return [_flagged_class(name, raw, row, columns) for row in raw.rows]
    if columns:
        return _required(name, raw.rows, columns[0], "label")
    return None if expected.default is None else [expected.default] * len(raw.rows)


def _label_lists(name: str, raw: RawTable, columns: tuple[int, ...]) -> list[str]:
    cells = raw.column(columns[0])
    if len(columns) == 1 and None in map(as_mark, cells):
        return read_lists(cells)
    titles, lists = [raw.titles[column] for column in columns], []
    for row in raw.rows:
        marks = [as_mark(row.cell(column)) for column in columns]
        if None in marks:
            odd = columns[marks.index(None)]
            cause = f"'{raw.titles[odd]}' is {quoted([row.cell(odd)])}. Write 0 or 1."
            raise bad_table(name, cause, row.number)
        lists.append(marked(titles, marks))
    return lists


def _flagged_class(name: str, raw: RawTable, row: Row, columns: tuple[int, ...]) -> str:
    flags = {column: as_flag(row.cell(column)) for column in columns}
    flagged = [raw.titles[column] for column, flag in flags.items() if flag]
    if odd := [row.cell(column) for column, flag in flags.items() if flag is None]:
        found = f"{quoted(odd)} instead of 0 or 1"
    elif len(flagged) == 1:
        return flagged[0]
    else:
        found = f"several labels, {quoted(flagged)}" if flagged else "no label"
    raise InputError(
        f"{name}, row {row.number}: it has {found}, but an image needs exactly one 1 among the "
        f"classes. The columns are {quoted(raw.titles, 30)}. Correct the row, or name one column "
        f"to learn with {argument('label_column')}. {several_labels_advice()}",
        kind="ambiguous_columns",
    )


def _required(name: str, rows: list[Row], column: int, what: str) -> list[str]:
    cells = [row.cell(column) for row in rows]
    if empty := [row.number for row, cell in zip(rows, cells, strict=True) if not cell]:
        also = f" It is also empty in row {some(list(map(str, empty[1:])))}." if empty[1:] else ""
        also += f" {several_labels_advice()}" if what == "label" else ""
        raise bad_table(name, f"the {what} is empty. Fill it in or delete the row.{also}", empty[0])
    for row, cell in zip(rows, cells, strict=True):
        if "\n" in cell or "\r" in cell:
            cause = f"the {what} runs over several lines. Look for a stray quote or line break."
            raise bad_table(name, cause, row.number)
    return cells


def _split(name: str, row: Row, column: int) -> str:
    if split := split_named(cell := row.cell(column)):
        return split
    cause = f"the split is {quoted([cell]) if cell else 'empty'}. Write train, validation or test."
    raise bad_table(name, cause, row.number)
