"""The cells of a CSV, TSV or Excel file, as text, however it was saved."""

import codecs
import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from partwise.data.limits import Limits
from partwise.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")

_DELIMITERS = "\t;,|"  # A tie goes to the one less likely to be part of a name.
_SNIFFED_CHARACTERS = 50_000
_END = "end-of-table"
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Row(NamedTuple):
    """A row, numbered as an editor shows it."""

    number: int
    cells: list[str]
    separators: int
    """How many a line of text has, counting those before empty cells. 0 in a workbook."""

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def bad_table(path: Path, cause: str, row: int | None = None) -> InputError:
    place = path if row is None else f"{path}, row {row}"
    return InputError(f"{place}: {cause}", kind="bad_table")


def read_sheets(path: Path) -> dict[str, list[Row]]:
    """Each visible sheet's rows, trimmed and without the empty ones. A text file is one sheet."""
    _check_bytes(path, path.stat().st_size)
    data = path.read_bytes()
    if data.startswith(b"PK\x03\x04"):
        return _workbook_sheets(path, data)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise bad_table(path, "this is an old or encrypted Excel file. Save it as .xlsx or CSV.")
    return {"": _kept(path, _text_rows(path, _decoded(path, data)))}


def _check_bytes(path: Path, size: int) -> None:
    if size > (limits := Limits.from_environment()).max_table_bytes:
        message = f"{path} is too large, with {size:,} bytes; {limits.describe('max_table_bytes')}."
        raise InputError(message, kind="too_large")


def _kept(path: Path, rows: Iterable[Row]) -> list[Row]:
    limits, kept = Limits.from_environment(), list[Row]()
    for number, untrimmed, separators in rows:
        cells = [cell.strip().strip("\ufeff\u200b") for cell in untrimmed]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            kept.append(Row(number, cells, separators))
        if len(kept) > limits.max_table_rows + 1:  # The header doesn't count.
            message = f"{path} has too many rows; {limits.describe('max_table_rows')}."
            raise InputError(message, kind="too_large")
    return kept


def _decoded(path: Path, data: bytes) -> str:
    marked = [name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark)]
    if marked:
        encodings = marked[:1]
    elif (start := data[:1000]).count(0) > len(start) / 10:
        encodings = ["utf-16-be" if start[::2].count(0) > start[1::2].count(0) else "utf-16-le"]
    else:
        encodings = ["utf-8", "cp1252"]
    for encoding in encodings:
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.removeprefix("\ufeff").removesuffix("\x1a")
    raise bad_table(path, "this isn't text in a known encoding. Save it as CSV in UTF-8.")


def _text_rows(path: Path, text: str) -> Iterator[Row]:
    declared = re.match(r'"?sep=(.)"?[,;]*[\r\n]', text, re.IGNORECASE)  # Excel's hint
    delimiter = declared[1] if declared and declared[1] in _DELIMITERS else _delimiter(text)
    # An unclosed quote would swallow the rest of the file, and this last line with it.
    lines = chain(io.StringIO(text, newline=""), [_END])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if cells == [_END]:
                return
            if not (declared and number == 1):
                yield Row(number, cells, len(cells) - 1)
            started, number = number, reader.line_num + 1
    except csv.Error as error:
        raise bad_table(path, f"{error}. Look for a quote that isn't closed.", number) from error
    raise bad_table(path, "a quote is opened and never closed. Close or remove it.", started)


def _delimiter(text: str) -> str:
    """The one that gives the most rows one width. csv.Sniffer is misled by title rows."""

    def rows_of_one_width(delimiter: str) -> int:
        sample = io.StringIO(text[:_SNIFFED_CHARACTERS], newline="")
        rows = islice(csv.reader(sample, delimiter=delimiter, skipinitialspace=True), 200)
        widths = Counter(len(row) for row in rows if sum(bool(cell.strip()) for cell in row) > 1)
        return max(widths.values(), default=0)

    return max(_DELIMITERS, key=rows_of_one_width)


def _workbook_sheets(path: Path, data: bytes) -> dict[str, list[Row]]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _check_bytes(path, sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):  # They are about styles and validation.
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            return {sheet.title: _kept(path, _sheet_rows(sheet)) for sheet in visible}
    except InputError:
        raise
    except Exception as error:  # openpyxl answers a damaged file with any kind of exception.
        cause = f"this isn't a readable Excel workbook ({error}). Save it again as .xlsx or CSV."
        raise bad_table(path, cause) from error


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs record the wrong size, which would cut rows off.
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        yield Row(number, [_as_shown(cell) for cell in cells], 0)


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
