"""The cells of a table's file, as text, however it was saved."""

import json
import re
from contextlib import suppress
from pathlib import Path

from partwise.core.wording import argument
from partwise.data.limits import Limits
from partwise.data.sources.tables.delimited import text_rows
from partwise.data.sources.tables.records import record_rows
from partwise.data.sources.tables.rows import Sheet, bad_table, check_bytes, check_rows, trimmed
from partwise.data.sources.tables.workbook import workbook_sheets

SPREADSHEET_SUFFIXES = (".csv", ".tsv", ".xlsx")
TABLE_SUFFIXES = (*SPREADSHEET_SUFFIXES, ".jsonl", ".json", ".txt")

_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_NO_CONTENT = b'\0 \t\v\f,;|"'
_CHUNK = 1 << 22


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
        f"Name its encoding with {argument('encoding')}, or save it as CSV in UTF-8.",
    )
