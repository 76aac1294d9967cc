"""A table's rows as labelled images, checked one by one."""

from pathlib import Path
from typing import NamedTuple

from partwise.core.errors import InputError
from partwise.core.notices import Notice
from partwise.core.spreadsheets import restored
from partwise.core.wording import argument, quoted, some
from partwise.data.dataset import Listing
from partwise.data.images import Indexable, ListedImages, NotFound
from partwise.data.label_sets import SEPARATOR, marked, read_lists
from partwise.data.marks import Annotation
from partwise.data.names import TRAIN, casefold, split_named
from partwise.data.sources.annotations.labels import labels_from
from partwise.data.sources.options import TableOptions
from partwise.data.sources.tables.advice import column_advice, label_advice, several_labels_advice
from partwise.data.sources.tables.columns import ColumnRoles, Expectation, as_flag, as_mark, named
from partwise.data.sources.tables.locating import PathRow, locate
from partwise.data.sources.tables.places import Places
from partwise.data.sources.tables.rows import RawTable, Row, bad_table

_NO_MASK = ("", "-", "none", "null", "na", "n/a", "nan")


class LabelTable(NamedTuple):
    listing: Listing
    """Its labels are empty texts if the table has none."""
    rows: list[PathRow]
    files: list[str | NotFound]
    has_splits: bool

    def found(self) -> Listing:
        """The listing, unless none of its files is there."""
        if self.files and all(isinstance(file, NotFound) for file in self.files):
            hints = [p.message for p in self.listing.problems if p.kind == "assumed_encoding"]
            first = next(file.message for file in self.files if isinstance(file, NotFound))
            sentences = [first, "None of the table's images was found.", *hints]
            raise InputError(" ".join(sentences), kind="not_found")
        return self.listing


def label_table(
    raw: RawTable,
    roles: ColumnRoles,
    places: Places,
    options: TableOptions,
    expected: Expectation,
    held: Indexable | None = None,
) -> LabelTable:
    """`held` are the images, if the table holds them instead of their paths."""
    _check_widths(raw)
    _require(raw, roles.path, "path")
    paths, labels = roles.paths(raw), _labels(raw, roles.labels, options, expected)
    # A correction's label is the one that the image should get, not that of its folder.
    hints = [""] * len(labels) if expected.is_partial else labels
    rows = list(map(PathRow, (row.number for row in raw.rows), map(restored, paths), hints))
    is_partial = expected.is_partial or not expected.needs_labels
    files, problems = locate(raw.name, rows if held is None else [], places, is_partial=is_partial)
    titles = [raw.titles[column] for column in roles.labels]
    listing = Listing(
        ListedImages(files if held is None else held, raw.name),
        labels,
        [TRAIN if roles.split is None else _split(raw, row, roles.split) for row in raw.rows],
        f"{raw.name}, with {roles.described(raw)}",
        groups=None if roles.group is None else raw.column(roles.group),
        columns={raw.titles[c]: cells for c in roles.unused(raw) if any(cells := raw.column(c))},
        class_folders=titles if options.multi_label and len(titles) > 1 else [],
        problems=problems,
    )
    problems += column_advice(raw, roles, listing, options)
    problems += label_advice(raw, labels, listing.names(), multi_label=options.multi_label)
    if roles.mask is not None:
        give_labels = expected.needs_labels and not roles.labels
        _add_masks(listing, raw, roles.mask, places, give_labels=give_labels)
        if give_labels:
            names, multi_label = listing.names(), options.multi_label
            listing.labels, _ = labels_from(listing.annotations, names, multi_label=multi_label)
        listing.mask_column = options.masks if roles.mask in named(raw, options.masks) else None
    return LabelTable(listing, rows, files, roles.split is not None)


def _add_masks(
    listing: Listing, raw: RawTable, column: int, places: Places, *, give_labels: bool
) -> None:
    names, kinds = listing.names(), [""] * len(listing) if give_labels else listing.labels
    masked = [
        (name, PathRow(row.number, row.cell(column), kind))
        for name, row, kind in zip(names, raw.rows, kinds, strict=True)
        if casefold(row.cell(column)) not in _NO_MASK
    ]
    files, doubts = locate(raw.name, [row for _, row in masked], places.for_masks_of(names))
    listing.problems += doubts
    for (name, row), file in zip(masked, files, strict=True):
        if not isinstance(file, NotFound):
            mask = Annotation.of_mask(Path(file), "" if SEPARATOR in row.label else row.label)
            listing.annotations.setdefault(name, []).append(mask)
        elif give_labels:
            raise InputError(file.message, kind="not_found")
        else:
            listing.problems.append(Notice("missing_mask", file.message, (raw.name,)))


def _check_widths(raw: RawTable) -> None:
    for row in raw.rows:
        # An unquoted separator shifts the cells after it. A note beside the table is harmless.
        if len(row.cells) > len(raw.titles) and row.separators > raw.separators:
            cause = (
                f"it has {len(row.cells)} cells, but the table has {len(raw.titles)} columns. "
                "Give every column a title, and put quotes around text that contains the separator."
            )
            raise bad_table(raw.name, cause, row.number)


def _labels(
    raw: RawTable, columns: tuple[int, ...], options: TableOptions, expected: Expectation
) -> list[str]:
    if not columns:
        return [expected.default or ""] * len(raw.rows)
    if options.multi_label:
        cells = raw.column(columns[0])
        if len(columns) == 1 and None in map(as_mark, cells):
            return read_lists(cells)
        return [_marked_labels(raw, row, columns) for row in raw.rows]
    if len(columns) > 1:
        return [_flagged_class(raw, row, columns) for row in raw.rows]
    _require(raw, columns[0], "label")
    return raw.column(columns[0])


def _marked_labels(raw: RawTable, row: Row, columns: tuple[int, ...]) -> str:
    marks = [as_mark(row.cell(column)) for column in columns]
    if None in marks:
        odd = columns[marks.index(None)]
        cause = f"'{raw.titles[odd]}' is {quoted([row.cell(odd)])}. Write 0 or 1."
        raise bad_table(raw.name, cause, row.number)
    return marked([raw.titles[column] for column in columns], marks)


def _flagged_class(raw: RawTable, row: Row, columns: tuple[int, ...]) -> str:
    flags = {column: as_flag(row.cell(column)) for column in columns}
    flagged = [raw.titles[column] for column, flag in flags.items() if flag]
    if odd := [row.cell(column) for column, flag in flags.items() if flag is None]:
        found = f"{quoted(odd)} instead of 0 or 1"
    elif len(flagged) == 1:
        return flagged[0]
    else:
        found = f"several labels, {quoted(flagged)}" if flagged else "no label"
    raise InputError(
        f"{raw.name}, row {row.number}: it has {found}, but an image needs exactly one 1 among the "
        f"classes. The columns are {quoted(raw.titles, 30)}. Correct the row, or name one column "
        f"to learn with {argument('label_column')}. {several_labels_advice()}",
        kind="ambiguous_columns",
    )


def _require(raw: RawTable, column: int, what: str) -> None:
    if empty := [row.number for row in raw.rows if not row.cell(column)]:
        also = f" It is also empty in row {some(list(map(str, empty[1:])))}." if empty[1:] else ""
        also += f" {several_labels_advice()}" if what == "label" else ""
        cause = f"the {what} is empty. Fill it in or delete the row.{also}"
        raise bad_table(raw.name, cause, empty[0])
    for row in raw.rows:
        if "\n" in row.cell(column) or "\r" in row.cell(column):
            cause = f"the {what} runs over several lines. Look for a stray quote or line break."
            raise bad_table(raw.name, cause, row.number)


def _split(raw: RawTable, row: Row, column: int) -> str:
    if split := split_named(cell := row.cell(column)):
        return split
    cause = f"the split is {quoted([cell]) if cell else 'empty'}. Write train, validation or test."
    raise bad_table(raw.name, cause, row.number)
