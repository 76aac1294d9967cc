"""The rows of text that every kind of table is turned into, and the header among them."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from partwise.core.errors import InputError
from partwise.data.files import has_image_suffix
from partwise.data.limits import Limits
from partwise.data.names import casefold

SAMPLED_ROWS = 100

IsFile = Callable[[str], bool]


class Row(NamedTuple):
    """A row, numbered as an editor shows it."""

    number: int
    cells: list[str]
    separators: int = 0
    """The number of separators in a line of delimited text, even before empty cells."""

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Sheet(NamedTuple):
    rows: list[Row]
    name: str = ""
    has_header: bool = False
    """Whether the format itself says that the first row holds the titles."""
    assumed_encoding: str | None = None
    """The encoding used for text that isn't Unicode, if the user named none."""


@dataclass(frozen=True)
class RawTable:
    """A table's titles and the rows below them. Without a header, the titles are 1, 2, 3…"""

    name: str
    titles: list[str]
    rows: list[Row]
    separators: int = 0
    """The number of separators in the header, or else in the first row."""
    has_header: bool = True

    def column(self, column: int) -> list[str]:
        return [row.cell(column) for row in self.rows]

    def sample(self, column: int) -> list[str]:
        step = max(len(self.rows) // SAMPLED_ROWS, 1)
        return [row.cell(column) for row in self.rows[::step]]

    def titled(self, names: Collection[str]) -> list[int]:
        return [column for column, title in enumerate(self.titles) if title_key(title) in names]


def title_key(title: str) -> str:
    """Titles are compared without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", casefold(title))


def find_header(name: str, sheet: Sheet, is_file: IsFile, known: Collection[str]) -> RawTable:
    """Split a non-empty sheet at its header. `known` are the title keys that mark a header."""
    rows, top = sheet.rows, sheet.rows[:SAMPLED_ROWS]
    if sheet.has_header:
        return _with_header(name, rows)
    first = next((i for i, row in enumerate(top) if _names_an_image(row, is_file, known)), None)
    width = Counter(len(row.cells) for row in top[first:]).most_common(1)[0][0]
    if (at := _known_header(top[:first], known, width)) is not None:
        return _with_header(name, rows[at:])
    # The titles may be in another language. A row is data if it shares a value with a later row.
    start = first or 0
    while start and len(top[start - 1].cells) >= width:
        if not _shares_a_cell(top[start - 1], top[start:]):
            return _with_header(name, rows[start - 1 :])
        start -= 1
    titles = [str(column + 1) for column in range(width)]
    return RawTable(name, titles, rows[start:], rows[start].separators, has_header=False)


def _known_header(rows: list[Row], known: Collection[str], width: int) -> int | None:
    """The row with the most known titles; a title row may have one by chance."""
    scores = {
        index: (score, len(row.cells) >= width)
        for index, row in enumerate(rows)
        if len(row.cells) >= min(width, 2)
        and (score := sum(title_key(cell) in known for cell in row.cells))
    }
    return max(scores, key=scores.__getitem__, default=None)


def _with_header(name: str, rows: list[Row]) -> RawTable:
    header = rows[0]
    titles = [title or str(column + 1) for column, title in enumerate(header.cells)]
    # Files that were joined end to end repeat their header.
    body = [row for row in rows if row.cells != header.cells]
    return RawTable(name, titles, body, header.separators)


def _names_an_image(row: Row, is_file: IsFile, known: Collection[str]) -> bool:
    if sum(title_key(cell) in known for cell in row.cells) > 1:
        return any(map(has_image_suffix, row.cells))
    return any(has_image_suffix(cell) or is_file(cell) for cell in row.cells)


def _shares_a_cell(row: Row, others: list[Row]) -> bool:
    filled = [(column, cell) for column, cell in enumerate(row.cells) if cell]
    return any(cell == other.cell(column) for column, cell in filled for other in others)


def bad_table(table: object, cause: str, row: int | None = None) -> InputError:
    place = table if row is None else f"{table}, row {row}"
    return InputError(f"{place}: {cause}", kind="bad_table")


def trimmed(path: Path, rows: Iterable[Row]) -> list[Row]:
    """The rows that aren't empty, without spaces or invisible padding around their cells."""
    limits, kept = Limits.from_environment(), list[Row]()
    for number, untrimmed, separators in rows:
        cells = [cell.strip().strip("\0\ufeff\u200b") for cell in untrimmed]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            kept.append(Row(number, cells, separators))
            check_rows(path, len(kept), limits)
    return kept


def check_rows(path: Path, rows: int, limits: Limits) -> None:
    if rows > limits.max_table_rows + 1:  # The header doesn't count.
        message = f"{path} has too many rows; {limits.describe('max_table_rows')}."
        raise InputError(message, kind="too_large")


def check_bytes(path: Path, size: int) -> None:
    if size > (limits := Limits.from_environment()).max_table_bytes:
        message = f"{path} is too large, with {size:,} bytes; {limits.describe('max_table_bytes')}."
        raise InputError(message, kind="too_large")
