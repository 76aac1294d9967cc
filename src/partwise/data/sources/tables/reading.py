"""A table's file, however it was saved, and the images that it names."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from partwise.core.errors import InputError
from partwise.core.notices import Notice
from partwise.core.wording import argument, quoted
from partwise.data.dataset import Listing
from partwise.data.files import Folder, absolute
from partwise.data.images import NotFound
from partwise.data.limits import Limits
from partwise.data.names import TRAIN, casefold, split_named, split_within
from partwise.data.sources.options import TableOptions
from partwise.data.sources.tables.advice import encoding_advice
from partwise.data.sources.tables.columns import ColumnRoles, Expectation, find_roles, known_titles
from partwise.data.sources.tables.delimited import DELIMITERS, text_rows
from partwise.data.sources.tables.places import Places
from partwise.data.sources.tables.records import record_rows
from partwise.data.sources.tables.rows import (
    SAMPLED_ROWS,
    IsFile,
    RawTable,
    Sheet,
    bad_table,
    check_bytes,
    check_rows,
    find_header,
    trimmed,
)
from partwise.data.sources.tables.table import LabelTable, label_table
from partwise.data.sources.tables.workbook import workbook_sheets

SPREADSHEET_SUFFIXES = (".csv", ".tsv", ".xlsx")
TABLE_SUFFIXES = (*SPREADSHEET_SUFFIXES, ".jsonl", ".json", ".txt")

_BREAKS = re.compile(f"[{DELIMITERS}\r\n]")
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_NO_CONTENT = b'\0 \t\v\f,;|"'
_CHUNK = 1 << 22


class TableFile:
    """A file that may be a table of images.

    `root` is the data folder in which it was found, and `split` is that of all rows, unless a
    column says otherwise.
    """

    def __init__(
        self,
        path: Path,
        options: TableOptions,
        root: Folder | None = None,
        split: str | None = None,
    ) -> None:
        self.path, self.split, self._options = path, split, options
        folder = options.image_folder()
        self._places = Places.within(folder, path.parent) if folder else Places.beside(path, root)

    @cached_property
    def _sheets(self) -> list[Sheet]:
        return [sheet for sheet in read_sheets(self.path, self._options.encoding) if sheet.rows]

    def names_images(self) -> bool:
        """Whether most of a sheet's first rows name a file that is there."""

        def has_file_column(sheet: Sheet) -> bool:
            is_file, top = self._file_test(sheet), sheet.rows[:SAMPLED_ROWS]
            columns = range(max(len(row.cells) for row in top))
            named = (set(filter(is_file, {row.cell(column) for row in top})) for column in columns)
            return 3 * max(map(len, named)) >= len(top)

        return any(map(has_file_column, self._sheets))

    def listing(self, expected: Expectation) -> Listing:
        table = self.read(expected)
        listing = table.found()
        if not table.has_splits and self.split is not None:
            listing.splits = [self.split] * len(listing)
        elif not table.has_splits and (splits := self._splits_in_paths(listing)):
            listing.splits = splits
            listing.layout += ", splits from the images' folders"
        return listing

    def read(self, expected: Expectation) -> LabelTable:
        (sheet, raw, roles), *others = self._tables(expected)
        self._check_quotes(sheet, set(raw.column(roles.path)))
        if expected.is_partial:
            raw = replace(raw, rows=[row for row in raw.rows if any(map(row.cell, roles.labels))])
        table = label_table(raw, roles, self._places, self._options, expected)
        listing, located = table.listing, zip(table.rows, table.files, strict=True)
        listing.layout = f"table {listing.layout}"
        lost = [row.path for row, file in located if isinstance(file, NotFound)]
        names = [*listing.labels, *(listing.groups or []), *lost]
        listing.problems += encoding_advice(raw.name, sheet.assumed_encoding, names)
        if others:
            unread = quoted([other.name for other, _, _ in others])
            message = (
                f"{self.path}: only the sheet '{sheet.name}' is read, not {unread}. Copy any rows "
                "that you need into that sheet."
            )
            listing.problems.append(Notice("ignored_sheet", message, (raw.name,)))
        return table

    def _tables(self, expected: Expectation) -> list[tuple[Sheet, RawTable, ColumnRoles]]:
        """The sheets that are tables of paths: a workbook may open with a page of notes."""
        tables, errors = [], []
        for sheet in self._sheets:
            is_file = self._file_test(sheet)
            raw = find_header(str(self.path), sheet, is_file, known_titles(self._options))
            if not raw.rows:
                continue
            try:
                roles = find_roles(raw, self._places, is_file, self._options, expected)
                tables.append((sheet, raw, roles))
            except InputError as error:
                errors.append((len(sheet.rows), error))
        if tables:
            return tables
        if errors:
            raise max(errors, key=lambda sized: sized[0])[1]
        cause = "it lists no images. Add a row with each image's path and label."
        raise bad_table(self.path, cause)

    def _file_test(self, sheet: Sheet) -> IsFile:
        """Whole folder trees are searched only if the paths lead nowhere without that."""
        cells = (cell for row in sheet.rows[:SAMPLED_ROWS] for cell in row.cells)
        is_direct = self._places.is_direct_path
        return is_direct if any(map(is_direct, cells)) else self._places.is_file_name

    def _check_quotes(self, sheet: Sheet, listed: set[str]) -> None:
        """Two stray quotes make one cell of the rows between them, which is valid CSV."""
        for row in sheet.rows:
            if not row.separators:
                continue
            for cell in row.cells:
                if "\n" not in cell and "\r" not in cell:
                    continue
                pieces = {piece.strip(' "') for piece in _BREAKS.split(cell)} - listed
                if lost := sorted(filter(self._places.is_file_name, pieces)):
                    cause = f"a stray quote hides the row of {quoted(lost, 3)}. Close or remove it."
                    raise bad_table(self.path, cause, row.number)

    def _splits_in_paths(self, listing: Listing) -> list[str] | None:
        """The splits of a table that covers train/ and test/, such as Hugging Face's metadata."""
        if split_within(self.path.stem):  # A name such as train.csv overrules the folders.
            return None
        home, splits = len(absolute(self.path).parent.parts), []
        for file, label in zip(listing.names(), listing.labels, strict=True):
            folders = absolute(file).parts[home:-1]
            named = (split_named(name) for name in folders if casefold(name) != casefold(label))
            if (split := next(filter(None, named), None)) is None:
                return None
            splits.append(split)
        return splits if TRAIN in splits and len(set(splits)) > 1 else None


def read_sheets(path: Path, encoding: str | None) -> list[Sheet]:
    """The visible sheets of a workbook. A text file is one sheet."""
    check_bytes(path, path.stat().st_size)
    with path.open("rb") as file:
        signature = file.read(4)
    if signature == b"PK\x03\x04":
        return workbook_sheets(path)
    if signature == b"\xd0\xcf\x11\xe0":
        raise bad_table(path, "this is an old or encrypted Excel file. Save it as .xlsx or CSV.")
    if path.suffix.lower() != ".json":  # A JSON record takes any number of lines.
        _check_lines(path)
    text, used = _decoded(path, encoding)
    is_json = path.suffix.lower() in (".json", ".jsonl") or _JSON.match(text) is not None
    rows = trimmed(path, record_rows(path, text) if is_json else text_rows(path, text))
    assumed = None if encoding or used.startswith("utf") else used
    return [Sheet(rows, has_header=is_json, assumed_encoding=assumed)]


def _check_lines(path: Path) -> None:
    """Count lines before parsing, since parsed rows take twenty times the memory of their text."""
    limits, count, last = Limits.from_environment(), 0, b"\n"
    if path.stat().st_size <= 2 * limits.max_table_rows:
        return
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            content = last + chunk.translate(None, _NO_CONTENT)
            count += len(content.split()) - (not last.isspace())  # A line may span two chunks.
            check_rows(path, count, limits)
            last = content[-1:]


def _decoded(path: Path, encoding: str | None) -> tuple[str, str]:
    """The text and its encoding: Unicode, else the one given, else Windows-1252."""
    data = path.read_bytes()
    # Not a statistical detector, which takes some short UTF-8 tables for Windows-1252.
    for codec in (json.detect_encoding(data), encoding or "cp1252"):
        with suppress(UnicodeError):
            if "\0" not in (text := data.decode(codec)):
                return text.removeprefix("\ufeff").removesuffix("\x1a"), codec
    padding = ", or it has NUL characters to remove" if b"\0" in data else ""
    raise bad_table(
        path,
        f"this isn't text in {encoding or 'a known encoding'}{padding}. "
        f"Name the right encoding with {argument('encoding')}, or save it as CSV in UTF-8.",
    )
