"""Results as flat DataFrames."""

import re
from collections.abc import Iterable, Iterator
from types import NoneType
from typing import TYPE_CHECKING, Any

from partwise.core.errors import InputError, bad_setting, missing_extra
from partwise.core.results import Failure, Result

if TYPE_CHECKING:
    import pandas as pd

_SIDES = ("left", "top", "right", "bottom")
# What an item's row repeats of its image's.
_CONTEXT = ("path", "label", "against", "rejected", "error")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def to_frame(results: Result | Iterable[Result], *, rows: str | None = None) -> "pd.DataFrame":
    """A pandas DataFrame with one value in each cell.

    Columns are named as in the JSON, and nested ones with a dot, as `probabilities.cat` and
    `box.left` are. A list of names, such as `plausible`, is joined with `|`.

    Args:
        results: Predictions, explanations, failures, evidence or other results, one or many.
        rows: A field that holds a list, such as "evidence", for a row for each of its items. The
            column `image` then gives the place of the item's result in `results`.
    """
    try:
        import pandas as pd
    except ImportError:
        raise InputError(missing_extra("pandas", "to_frame"), kind="missing_extra") from None

    listed = list(results) if isinstance(results, Iterable) else [results]
    if strangers := [type(one).__name__ for one in listed if not isinstance(one, Result)]:
        raise bad_setting(f"to_frame takes results of partwise, not a {strangers[0]}.")
    records = _items(listed, rows) if rows else (one.to_dict() for one in listed)
    flat = [dict(_cells(record)) for record in records]
    # A failure's few columns would otherwise come first, if it does.
    titles = dict.fromkeys(title for row in sorted(flat, key=len, reverse=True) for title in row)
    columns = {title: [row.get(title) for row in flat] for title in titles}
    return pd.DataFrame(
        {title: pd.Series(one, dtype=_dtype(one)) for title, one in columns.items()}
    )


def _items(results: list[Result], field: str) -> Iterator[dict[str, Any]]:
    """A result with no items, as a failure is, keeps one row."""
    for place, result in enumerate(results):
        record = result.to_dict()
        items = [] if isinstance(result, Failure) else record.get(field)
        if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
            hint = " Use explain_each instead of predict." if field == "evidence" else ""
            raise bad_setting(f"A {type(result).__name__} has no rows of '{field}'.{hint}")
        context = {"image": place} | {key: record[key] for key in _CONTEXT if key in record}
        yield from (context | item for item in items or [{}])


def _cells(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in record.items():
        if key == "box" and not prefix:
            value = dict(zip(_SIDES, value or [None] * 4, strict=True))
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{key}.")
        elif not isinstance(value, list):
            yield prefix + key, value
        elif not any(isinstance(item, dict | list) for item in value):
            yield prefix + key, "|".join(map(str, value))


def _dtype(cells: list[object]) -> str | None:
    """None leaves it to pandas."""
    kinds = {type(cell) for cell in cells}
    # In NumPy's types, one empty cell would make floats of whole numbers and objects of booleans.
    if kinds in ({int, NoneType}, {bool, NoneType}):
        return "Int64" if int in kinds else "boolean"
    # Arrow's strings can't hold a file name that isn't UTF-8.
    is_raw = any(isinstance(cell, str) and _SURROGATE.search(cell) for cell in cells)
    return "object" if is_raw else None
