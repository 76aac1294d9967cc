"""Rows of text whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from partwise.data.files import IMAGE_SUFFIXES
from partwise.data.sources.tables.rows import Row, bad_table

DELIMITERS = "\t;,|"  # A tie goes to the earlier, which is less common within names.

_SAMPLED_CHARACTERS = 50_000
_SAMPLED_ROWS = 200
_END = "end-of-table"
_SUFFIX = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES)))
_PATH_THEN_SPACE = re.compile(rf'\s*"?([^\t"]*?(?:{_SUFFIX}))"? +([^\s;,|].*)', re.IGNORECASE)


def text_rows(path: Path, text: str) -> Iterator[Row]:
    declared = re.match(r'"?sep=(.)"?[,;]*[\r\n]', text, re.IGNORECASE)  # Excel's hint
    if declared and declared[1] in DELIMITERS:
        return islice(_delimited_rows(path, text, declared[1]), 1, None)
    delimiter = _delimiter(text[:_SAMPLED_CHARACTERS])
    return _spaced_rows(text) if delimiter == " " else _delimited_rows(path, text, delimiter)


def _delimited_rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    # An unclosed quote would swallow the rest of the file, and this last line with it.
    reader = csv.reader(chain(_lines(text), [_END]), delimiter=delimiter, skipinitialspace=True)
    started = number = 1
    try:
        for cells in reader:
            if cells == [_END]:
                return
            yield Row(number, cells, len(cells) - 1)
            started, number = number, reader.line_num + 1
    except csv.Error as error:
        raise bad_table(path, f"{error}. Look for a quote that isn't closed.", number) from error
    raise bad_table(path, "a quote is opened and never closed. Close or remove it.", started)


def _spaced_rows(text: str) -> Iterator[Row]:
    """A path ends at its extension. The rest is one cell, unless its words line up in columns."""
    lines = list(map(_path_and_rest, _lines(text)))
    has_columns = len({len(rest.split()) for _, rest in lines if rest}) == 1
    for number, (first, rest) in enumerate(lines, start=1):
        yield Row(number, [first, *(rest.split() if has_columns else [rest.strip().strip('"')])])


def _path_and_rest(line: str) -> tuple[str, str]:
    if match := _PATH_THEN_SPACE.match(line):
        return match[1], match[2]
    if re.search(f"({_SUFFIX})$", line.strip(), re.IGNORECASE):
        numbered = re.fullmatch(r"(\d+) +(.*/.*)", line.strip())  # 7 birds/a.jpg
        return (numbered[1], numbered[2]) if numbered else (line, "")
    first, _, rest = line.strip().partition(" ")
    return first, rest


def _delimiter(sample: str) -> str:
    """The delimiter that gives the most rows of equal width. Title rows mislead csv.Sniffer."""
    lines = list(islice(_lines(sample), _SAMPLED_ROWS))

    def rows_of_one_width(delimiter: str) -> int:
        rows = csv.reader(_lines(sample), delimiter=delimiter, skipinitialspace=True)
        stripped = ([cell.strip() for cell in row] for row in islice(rows, _SAMPLED_ROWS))
        filled = (row for row in stripped if sum(map(bool, row)) > 1)
        return max(Counter(map(len, filled)).values(), default=0)

    best = max(DELIMITERS, key=rows_of_one_width)
    spaced = sum(_PATH_THEN_SPACE.match(line) is not None for line in lines)
    is_spaced = spaced > rows_of_one_width(best) or not any(mark in sample for mark in DELIMITERS)
    return " " if is_spaced else best


def _lines(text: str) -> Iterator[str]:
    return io.StringIO(text, newline="")
