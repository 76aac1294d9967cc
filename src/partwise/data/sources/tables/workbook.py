"""An Excel workbook's cells, as Excel shows them."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from partwise.core.errors import InputError
from partwise.data.sources.tables.rows import Row, Sheet, bad_table, check_bytes, trimmed

_MERGE = re.compile(rb"<(?:\w+:)?mergeCell\s+ref=.([A-Z]+)(\d+):[A-Z]+(\d+)")


def workbook_sheets(path: Path) -> list[Sheet]:
    import openpyxl

    with path.open("rb") as file:  # Given a path, openpyxl would go by its extension.
        try:
            with zipfile.ZipFile(file) as archive:
                check_bytes(path, sum(member.file_size for member in archive.infolist()))
            with warnings.catch_warnings(action="ignore"):  # They are about styles and validation.
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
                visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
                return [Sheet(trimmed(path, _rows(sheet)), sheet.title) for sheet in visible]
        except InputError:
            raise
        except Exception as error:  # openpyxl answers a damaged file with any kind of exception.
            cause = f"this isn't a readable Excel workbook ({error}). Save it as .xlsx or CSV."
            raise bad_table(path, cause) from error


def _rows(sheet: Any) -> Iterator[Row]:
    """A merged cell's value is repeated in each of its rows that holds anything else."""
    sheet.reset_dimensions()  # Some programs record the wrong size, which would cut rows off.
    merges, held = _merges(sheet), dict[int, tuple[str, int]]()
    for number, row in enumerate(sheet.iter_rows(), start=1):
        cells = dict(enumerate(map(_as_shown, row)))
        held |= {column: (cells.get(column, ""), last) for column, last in merges.get(number, [])}
        if any(cells.values()):
            cells |= {column: text for column, (text, last) in held.items() if number <= last}
            yield Row(number, [cells.get(column, "") for column in range(max(cells) + 1)])


def _merges(sheet: Any) -> dict[int, list[tuple[int, int]]]:
    """The first column and the last row of the merges that start in each row."""
    from openpyxl.utils import column_index_from_string

    # openpyxl lists merges only in the mode that keeps an object for every cell.
    with sheet._get_source() as source:
        found = _MERGE.findall(source.read())
    merges: dict[int, list[tuple[int, int]]] = {}
    for letters, first, last in found:
        column = column_index_from_string(letters.decode()) - 1
        merges.setdefault(int(first), []).append((column, int(last)))
    return merges


def _as_shown(cell: Any) -> str:
    """The text that Excel shows, so that 7 formatted as 000 is the label 007."""
    if cell.value is None or cell.data_type == "e":
        return ""
    if isinstance(cell.value, bool):
        return str(cell.value).upper()
    if cell.data_type == "n" and (digits := re.fullmatch(r"0+(?:\.(0+))?", cell.number_format)):
        shown = f"{cell.value:0{len(digits[0])}.{len(digits[1] or '')}f}"
        if float(shown) == cell.value:  # Rounding could merge two classes.
            return shown
    return str(cell.value).removesuffix(" 00:00:00")
