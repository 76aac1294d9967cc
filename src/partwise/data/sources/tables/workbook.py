"""An Excel workbook's cells, as Excel shows them."""

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse

from partwise.core.errors import InputError
from partwise.data.sources.tables.rows import Row, Sheet, bad_table, check_bytes, trimmed


def workbook_sheets(path: Path) -> list[Sheet]:
    from openpyxl.reader.excel import ExcelReader

    with path.open("rb") as file:  # Given a path, openpyxl would go by its extension.
        try:
            with zipfile.ZipFile(file) as archive:
                check_bytes(path, sum(member.file_size for member in archive.infolist()))
            with warnings.catch_warnings(action="ignore"):  # They are about styles and validation.
                reader = ExcelReader(file, read_only=True, data_only=True)
                reader.read()
                parts = {sheet.name: part.target for sheet, part in reader.parser.find_sheets()}
                return [
                    Sheet(
                        trimmed(path, _rows(sheet, reader.archive, parts[sheet.title])), sheet.title
                    )
                    for sheet in reader.wb.worksheets
                    if sheet.sheet_state == "visible"
                ]
        except InputError:
            raise
        except Exception as error:  # openpyxl answers a damaged file with any kind of exception.
            cause = f"this isn't a readable Excel workbook ({error}). Save it as .xlsx or CSV."
            raise bad_table(path, cause) from error


def _merges(archive: zipfile.ZipFile, part: str) -> Iterator[Any]:
    """openpyxl lists them only in a full load, which makes an object of each cell in a merge."""
    from openpyxl.worksheet.cell_range import CellRange

    with archive.open(part) as xml:
        for _, element in iterparse(xml):
            if element.tag.endswith("}mergeCell"):
                yield CellRange(element.get("ref"))
            element.clear()


def _rows(sheet: Any, archive: zipfile.ZipFile, part: str) -> Iterator[Row]:
    """A merged cell's value is repeated in each of its rows that holds anything else."""
    sheet.reset_dimensions()  # Some programs record the wrong size, which would cut rows off.
    starting, merged = defaultdict(list), dict[int, tuple[str, int]]()
    for merge in _merges(archive, part):
        starting[merge.min_row].append((merge.min_col - 1, merge.max_row))
    for number, row in enumerate(sheet.iter_rows(), start=1):
        cells = dict(enumerate(map(_as_shown, row)))
        for column, last_row in starting.get(number, []):
            merged[column] = cells.get(column, ""), last_row
        if any(cells.values()):
            cells |= {column: text for column, (text, last) in merged.items() if number <= last}
            yield Row(number, [cells.get(column, "") for column in range(max(cells) + 1)])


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
