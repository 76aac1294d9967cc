"""A table of corrections that several servers, and a person with a spreadsheet, all write to.

Each change reads the file again under a lock, and rewrites only its own image's rows. All else
stays as it was, byte for byte, and no image needs to exist.
"""

import csv
import io
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from partwise.core.files import write_atomically
from partwise.core.spreadsheets import defused, restored
from partwise.data.dataset import Correction
from partwise.data.sources.corrections import full_name, without_markers
from partwise.data.sources.tables.delimited import DELIMITERS
from partwise.data.sources.tables.rows import bad_table, title_key

SECONDS_OF_PATIENCE = 30
_NEW_TABLE = "path,label\r\n"
_EXCELS_UTF8 = "utf-8-sig"  # Without the byte-order mark, Excel misreads accents and saves them so.
_GUESSED = "cp1252"
_TITLES = {
    "path": ("path", "file", "filename", "image"),
    "label": ("label", "class", "category"),
    "group": ("group", "groupid"),
}


class _Row(NamedTuple):
    text: str  # as it stands in the file, with its line break
    cells: list[str]


@dataclass
class Table:
    """The file's content. Images go by their full names."""

    head: str  # up to and including the header
    titles: list[str]
    delimiter: str
    rows: list[_Row]
    image_named: Callable[[str], str]

    def __post_init__(self) -> None:
        self._columns = _columns(self.titles)

    def corrections(self) -> dict[str, Correction]:
        """The rows that have a label."""
        rows = (row for row in self.rows if row.cells != self.titles)  # Joined files repeat them.
        found = (
            Correction(self._image(row), self._cell(row, "label"), self._cell(row, "group"))
            for row in rows
        )
        labelled = [row for row in found if row.path and row.label]
        return {row.path: row for row in without_markers(labelled)}

    def label_of(self, image: str) -> str | None:
        """An empty text if its row has no label, and None if it has no row."""
        labels = [self._cell(self.rows[at], "label") for at in self._rows_of(image)]
        return next(filter(None, reversed(labels)), "") if labels else None

    def set_label(self, image: str, label: str | None, *, only: str | None = None) -> None:
        """None also removes the image's row, unless someone has written more in it.

        With `only`, rows that give the image another label than that stay as they are.
        """
        if not (places := self._rows_of(image)):
            self.rows.append(self._with(_Row("", []), "path", image))
            places = [len(self.rows) - 1]
        for at in reversed(places):
            if only is not None and self._cell(self.rows[at], "label") != only:
                continue
            self.rows[at] = self._with(self.rows[at], "label", label or "")
            if label is None and sum(map(bool, self.rows[at].cells)) == 1:
                del self.rows[at]

    def text(self) -> str:
        texts = (self.head, *(row.text for row in self.rows))
        return "".join(x if x.endswith(("\n", "\r")) else x + self._newline for x in texts)

    @property
    def _newline(self) -> str:
        return self.head[len(self.head.rstrip("\r\n")) :] or "\r\n"

    def _rows_of(self, image: str) -> list[int]:
        return [at for at, row in enumerate(self.rows) if self._image(row) == image]

    def _image(self, row: _Row) -> str:
        return (path := self._cell(row, "path")) and self.image_named(path)

    def _cell(self, row: _Row, role: str) -> str:
        column = self._columns.get(role, len(row.cells))
        return restored(row.cells[column].strip()) if column < len(row.cells) else ""

    def _with(self, row: _Row, role: str, value: str) -> _Row:
        cells = row.cells + [""] * (len(self.titles) - len(row.cells))
        cells[self._columns[role]] = defused(value)
        csv.writer(text := io.StringIO(), delimiter=self.delimiter).writerow(cells)
        return _Row(text.getvalue().removesuffix("\r\n") + self._newline, cells)


class CorrectionsFile:
    """Relative paths start from the file or from `data`. `encoding` is for text not in Unicode."""

    def __init__(self, path: Path, data: Path | None = None, encoding: str | None = None) -> None:
        self.path, self._encoding = path, encoding
        self._roots = [path.parent, *filter(None, [data])]
        self._full_names: dict[str, str] = {}  # Resolving every row for every label would be slow.

    def read(self) -> dict[str, Correction]:
        """By image. It needs no lock, since the file is replaced in one step."""
        return self._table(self._decoded()[0]).corrections()

    @contextmanager
    def editing(self) -> Iterator[Table]:
        """The table as it is now, which is on disk once the block ends."""
        path = self.path.resolve()  # It may be a link to a table that others share.
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock"), SECONDS_OF_PATIENCE):
            text, codec = self._decoded()
            yield (table := self._table(text))
            try:
                content = table.text().encode(codec)
            except UnicodeEncodeError as error:
                if codec == _GUESSED and not self._encoding:  # A wrong guess would garble its rows.
                    cause = "its encoding can't hold this label or path. Save it as CSV in UTF-8."
                    raise bad_table(self.path, cause) from error
                content = table.text().encode(_EXCELS_UTF8)
            write_atomically(path, content)

    def _decoded(self) -> tuple[str, str]:
        if not self.path.exists() or not (content := self.path.read_bytes()):
            return "", _EXCELS_UTF8
        detected = json.detect_encoding(content)
        is_plain = detected == "utf-8" and content.isascii()
        for codec in ("ascii" if is_plain else detected, self._encoding or _GUESSED):
            with suppress(UnicodeError):
                return content.decode(codec), codec
        raise bad_table(self.path, "this isn't text in a known encoding. Save it as CSV in UTF-8.")

    def _table(self, text: str) -> Table:
        lines = io.StringIO(text if text.strip() else _NEW_TABLE, newline="").readlines()
        for end, line in enumerate(lines, start=1):
            for delimiter in DELIMITERS:
                titles = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                if {"path", "label"} <= _columns(titles).keys():
                    rows = list(self._rows(lines, end, delimiter))
                    return Table("".join(lines[:end]), titles, delimiter, rows, self._full_name)
        raise bad_table(self.path, "it needs a header with the titles 'path' and 'label'. Add one.")

    def _rows(self, lines: list[str], start: int, delimiter: str) -> Iterator[_Row]:
        # Strictly, since a quote that is left open would swallow every row that is added after it.
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
        first = start
        try:
            for cells in reader:
                yield _Row("".join(lines[start : first + reader.line_num]), cells)
                start = first + reader.line_num
        except csv.Error as error:
            cause = "a quote is out of place. Close or remove it."
            raise bad_table(self.path, cause, start + 1) from error

    def _full_name(self, cell: str) -> str:
        """A cell that leads to no file stays as it is, as does a place in an array."""
        if cell not in self._full_names:
            spellings = (cell, cell.replace("\\", "/"))
            places = (root / spelling for spelling in spellings for root in self._roots)
            if (found := next(filter(os.path.isfile, places), None)) is None:
                return cell
            self._full_names[cell] = full_name(found)
        return self._full_names[cell]


def _columns(titles: list[str]) -> dict[str, int]:
    keys = list(map(title_key, titles))
    return {
        role: keys.index(found[0])
        for role, choices in _TITLES.items()
        if (found := [choice for choice in choices if choice in keys])
    }
