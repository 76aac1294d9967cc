"""The rows of text that every kind of table is turned into."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from partwise.core.errors import InputError
from partwise.data.limits import Limits


class Row(NamedTuple):
    """A row, numbered as an editor shows it."""

    number: int
    cells: list[str]
    separators: int = 0
    """How many a line of delimited text has, counting those before empty cells."""

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Sheet(NamedTuple):
    rows: list[Row]
    name: str = ""
    has_header: bool = False
    """Whether the format itself says that the first row holds the titles."""
    assumed_encoding: str | None = None
    """Of text that isn't Unicode, when the user named no encoding."""


def bad_table(table: object, cause: str, row: int | None = None) -> InputError:
    place = table if row is None else f"{table}, row {row}"
    return InputError(f"{place}: {cause}", kind="bad_table")


def trimmed(path: Path, rows: Iterable[Row]) -> list[Row]:
    """The rows that aren't empty, without spaces around their cells."""
    limits, kept = Limits.from_environment(), list[Row]()
    for number, untrimmed, separators in rows:
        cells = [cell.strip().strip("\ufeff\u200b") for cell in untrimmed]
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
