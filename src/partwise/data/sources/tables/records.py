"""JSON and JSON Lines as rows, as Hugging Face and Label Studio write them."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from partwise.data.files import has_image_suffix
from partwise.data.sources.tables.rows import Row, bad_table

Record = dict[str, Any]

# Numbers stay as they were written, like any other cell.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str)
_SPACE = re.compile(r"\s*")


def record_rows(path: Path, text: str) -> Iterator[Row]:
    """A header of all keys, and then the records, numbered by line or by their place in a list."""
    try:
        numbered = _records(path, text)
        records = [(number, flat) for number, record in numbered for flat in _annotations(record)]
    except (RecursionError, AttributeError, KeyError, TypeError) as error:
        cause = "this JSON isn't a list of records. Give each image one, with its path and label."
        raise bad_table(path, cause) from error
    titles = list(dict.fromkeys(title for _, record in records for title in record))
    yield Row(0, titles)
    for number, record in records:
        yield Row(number, [_text(record.get(title)) for title in titles])


def _records(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    for line, value in _values(path, text):
        if isinstance(value, list):
            yield from enumerate(value, start=1)
        elif value and all(map(has_image_suffix, value)):
            yield from enumerate(({"path": k, "label": v} for k, v in value.items()), start=1)
        else:
            yield line, value


def _values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    line, start, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        line += text.count("\n", start, space.end())
        start = space.end()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            cause = f"this isn't valid JSON ({error.msg}). Correct it, or export it again."
            raise bad_table(f"{path}, line {error.lineno}", cause) from error
        yield line, value


def _annotations(record: Record) -> list[Record]:
    """A Label Studio task becomes a record for each annotation, as in that tool's own CSV."""
    if not isinstance(record.get("data"), dict) or "annotations" not in record:
        return [record]
    answers = [
        {
            result["from_name"]: result["value"]["choices"]
            for result in annotation["result"]
            if result.get("type") == "choices"
        }
        for annotation in record["annotations"]
        if not annotation.get("was_cancelled")
    ]
    return [record["data"] | answer for answer in answers or [{}]]


def _text(value: object) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "|".join(value)
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)
