"""Telling a sheet's title rows and header from its data."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

from partwise.data.files import has_image_suffix
from partwise.data.names import casefold
from partwise.data.sources.tables.rows import Row, Sheet

SAMPLED_ROWS = 100

IsFile = Callable[[str], bool]


@dataclass(frozen=True)
class Grid:
    """A table's titles and the rows below them. Without a header, the titles are 1, 2, 3…"""

    titles: list[str]
    rows: list[Row]
    separators: int = 0
    """In the header, or else in the first row."""
    has_header: bool = True

    def column(self, column: int) -> list[str]:
        return [row.cell(column) for row in self.rows]

    def sample(self, column: int) -> list[str]:
        step = max(len(self.rows) // SAMPLED_ROWS, 1)
        return [row.cell(column) for row in self.rows[::step]]

    def titled(self, names: Collection[str]) -> list[int]:
        return [column for column, title in enumerate(self.titles) if plain(title) in names]


def plain(title: str) -> str:
    """Titles are compared without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", casefold(title))


def find_grid(sheet: Sheet, is_file: IsFile, known: Collection[str]) -> Grid:
    """The grid of a sheet that isn't empty. `known` are the plain titles that mark a header."""
    rows, top = sheet.rows, sheet.rows[:SAMPLED_ROWS]
    if sheet.has_header:
        return _with_header(rows)
    first = next((i for i, row in enumerate(top) if _names_an_image(row, is_file, known)), None)
    width = Counter(len(row.cells) for row in top[first:]).most_common(1)[0][0]
    if (at := _known_header(top[:first], known, width)) is not None:
        return _with_header(rows[at:])
    # Unknown titles may be in another language, but a row that shares a value with data is data.
    start = first or 0
    while start and len(top[start - 1].cells) >= width:
        if not _shares_a_cell(top[start - 1], top[start:]):
            return _with_header(rows[start - 1 :])
        start -= 1
    titles = [str(column + 1) for column in range(width)]
    return Grid(titles, rows[start:], rows[start].separators, has_header=False)


def _known_header(rows: list[Row], known: Collection[str], width: int) -> int | None:
    """The row with the most known titles; a title row may have one by chance."""
    scores = {
        index: (score, len(row.cells) >= width)
        for index, row in enumerate(rows)
        if len(row.cells) >= min(width, 2)
        and (score := sum(plain(cell) in known for cell in row.cells))
    }
    return max(scores, key=scores.__getitem__, default=None)


def _with_header(rows: list[Row]) -> Grid:
    header = rows[0]
    titles = [title or str(column + 1) for column, title in enumerate(header.cells)]
    # Files that were joined end to end repeat their header.
    return Grid(titles, [row for row in rows if row.cells != header.cells], header.separators)


def _names_an_image(row: Row, is_file: IsFile, known: Collection[str]) -> bool:
    if sum(plain(cell) in known for cell in row.cells) > 1:
        return any(map(has_image_suffix, row.cells))
    return any(has_image_suffix(cell) or is_file(cell) for cell in row.cells)


def _shares_a_cell(row: Row, others: list[Row]) -> bool:
    return any(
        cell and cell == other.cell(column)
        for column, cell in enumerate(row.cells)
        for other in others
    )
