"""Results as flat DataFrames."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from partwise.core.errors import bad_setting, requiring_extra
from partwise.core.results import Failure, Result

if TYPE_CHECKING:
    import pandas as pd

_BOX_COLUMNS = ("box.left", "box.top", "box.right", "box.bottom")
# The fields of a result that are repeated in the row of each of its items.
_REPEATED = ("path", "label", "against", "rejected", "error")


def to_frame(results: Result | Iterable[Result], *, rows: str | None = None) -> "pd.DataFrame":
    """A pandas DataFrame with one value in each cell.

    Columns are named as in the JSON, and nested ones with a dot, as `probabilities.cat` and
    `box.left` are. A list of names, such as `plausible`, is joined with `|`.

    Args:
        results: Predictions, explanations, failures, evidence or other results, one or many.
        rows: A field that holds a list, such as "evidence", for a row for each of its items. The
            column `image` then gives the place of the item's result in `results`.
    """
    with requiring_extra("pandas", "to_frame"):
        import pandas as pd

    listed = list(results) if isinstance(results, Iterable) else [results]
    if others := [type(result).__name__ for result in listed if not isinstance(result, Result)]:
        raise bad_setting(f"to_frame takes results of partwise, not a {others[0]}.")
    records = list(_items(listed, rows)) if rows else [result.to_dict() for result in listed]
    for record in records:
        if "box" in record:
            record.update(zip(_BOX_COLUMNS, record.pop("box") or [None] * 4, strict=True))
    # Arrow's strings can't hold a file name that isn't UTF-8.
    with pd.option_context("mode.string_storage", "python"):
        frame = pd.json_normalize(records)
        for title, column in list(frame.items()):
            if any(map(_is_nested_list, column)):
                del frame[title]
            elif any(isinstance(cell, list) for cell in column):
                frame[title] = column.map(
                    lambda items: "|".join(map(str, items)), na_action="ignore"
                )
            elif column.isna().all():
                frame[title] = column.astype(object)  # As floats, it would refuse `.str`.
            elif column.hasnans and any(isinstance(record.get(title), int) for record in records):
                # An empty cell has turned whole numbers into floats, or booleans into objects.
                frame[title] = column.convert_dtypes()
    return frame[sorted(frame.columns, key=lambda title: title.startswith("error."))]


def _items(results: list[Result], field: str) -> Iterator[dict[str, Any]]:
    """A record for each item of `field`. A result with no items, such as a failure, gets one."""
    for index, result in enumerate(results):
        record = result.to_dict()
        items = [] if isinstance(result, Failure) else record.get(field)
        if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
            hint = " Use explain_each instead of predict." if field == "evidence" else ""
            raise bad_setting(f"A {type(result).__name__} has no rows of '{field}'.{hint}")
        repeated = {"image": index} | {key: record[key] for key in _REPEATED if key in record}
        yield from (repeated | item for item in items or [{}])


def _is_nested_list(cell: object) -> bool:
    return isinstance(cell, list) and any(isinstance(item, dict | list) for item in cell)
