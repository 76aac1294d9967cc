"""Warnings about a table that can be read, but perhaps not as its author meant."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from partwise.core.notices import Notice
from partwise.core.wording import argument, quoted, some
from partwise.data.dataset import Listing
from partwise.data.names import TEST, TRAIN, casefold, split_named, words_in
from partwise.data.sources.options import UNGROUPED, TableOptions
from partwise.data.sources.tables.columns import ColumnRoles, is_split_flag
from partwise.data.sources.tables.rows import RawTable, title_key

_GROUP_TITLE = re.compile(
    "(patient|subject|person|participant|individual|animal|donor|case|study|series|lesion|slide"
    "|specimen|sample|part|serial|lot|batch|video|sequence|seq|session|groups?)"
    "(id|uid|no|nr|num|number|name|code)?"
)
_SPLIT_TITLES = frozenset({"fold", "kfold", "holdout", "heldout", "partition", "subset", "set"})
_PRODUCT_TITLES = frozenset({"object", "product", "dataset", "parttype", "task", "modality"})
_LABEL_WORDS = {"label", "labels", "class", "category", "target", "diagnosis", "dx"}
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NV|[A-Z/0]+[!?])")


def column_advice(
    raw: RawTable, roles: ColumnRoles, listing: Listing, options: TableOptions
) -> Iterator[Notice]:
    """Warn of columns that look like splits, groups, labels or products, but go unused."""
    is_grouped = roles.group is not None or options.group_pattern is not None
    for column in roles.unused(raw):
        title, cells = raw.titles[column], raw.column(column)
        counts = Counter(filter(None, cells))
        repeats = 1 < len(counts) < counts.total()
        if roles.split is None and counts and _may_be_splits(title, counts):
            advice = (
                ", so any row may be trained on. If it marks rows to hold out, add a column "
                "'split' with train, validation or test."
            )
        elif not is_grouped and repeats and _GROUP_TITLE.fullmatch(title_key(title)):
            advice = (
                ", so images that share a value may be divided between training and validation, "
                "which makes the score too optimistic. To keep them together, rename it 'group'."
            )
        elif repeats and title_key(title) in _PRODUCT_TITLES:
            advice = (
                f", so {quoted(counts)} all go into one model. If they are unrelated products, "
                "train a model for each, from a table of only its rows."
            )
        elif options.label_column is None and (
            (repeats and len(roles.labels) > 1) or _may_be_labels(title, cells, listing.labels)
        ):
            advice = (
                f". The labels are read from {quoted([raw.titles[c] for c in roles.labels])}. To "
                f"use this column instead, pass {argument('label_column', title)}."
            )
        else:
            continue
        message = f"{raw.name}: the column '{title}' isn't used{advice}"
        yield Notice("unused_column", message, (raw.name,))
    if roles.group is not None:
        empty = [str(row.number) for row in raw.rows if not row.cell(roles.group)]
        if empty:
            cause = f"gives no group in row {some(empty)}. {UNGROUPED}"
            yield Notice("ungrouped", f"{raw.name} {cause}", (raw.name,))


def _may_be_labels(title: str, cells: list[str], labels: list[str]) -> bool:
    """Whether it is titled or filled like the labels, and is more than other names for them."""
    distinct = set(zip(cells, labels, strict=True))
    pairs = {(casefold(cell), casefold(label)) for cell, label in distinct if cell}
    values, classes = {cell for cell, _ in pairs}, set(map(casefold, set(labels))) - {""}
    if values & classes and not all(map(str.isdecimal, values)):
        return any(cell != label for cell, label in pairs)
    is_one_to_one = len(pairs) == len(values) == len(classes)
    return bool(values and classes and _LABEL_WORDS & set(words_in(title))) and not is_one_to_one


def _may_be_splits(title: str, counts: Counter[str]) -> bool:
    splits = set(map(split_named, counts))
    is_titled = title_key(title) in _SPLIT_TITLES or "split" in words_in(title)
    is_flag = is_split_flag(title) or split_named(title) is not None
    return is_titled or is_flag or None not in splits or splits >= {TRAIN, TEST}


def several_labels_advice() -> str:
    option = argument("multi_label", True)
    return f"If an image may have several labels, or none, train with {option}."


def label_advice(
    raw: RawTable, labels: list[str], paths: list[str], *, multi_label: bool
) -> Iterator[Notice]:
    table = raw.name
    first_row = {label: row.number for label, row in zip(labels[::-1], raw.rows[::-1], strict=True)}
    distinct = sorted(first_row, key=first_row.__getitem__)
    if errors := [label for label in distinct if _SPREADSHEET_ERROR.fullmatch(label)]:
        message = (
            f"{table}, row {first_row[errors[0]]}: {quoted(errors)} is a spreadsheet's error, "
            "but is read as a class. Correct the formula, or delete those rows."
        )
        yield Notice("odd_label", message, (table,))
    if multi_label:
        return
    if lists := _lists_among(distinct):
        message = (
            f"{table}, row {first_row[lists[0]]}: labels such as {quoted(lists, 3)} look like "
            f"lists of labels, but each is read as one class. {several_labels_advice()}"
        )
        yield Notice("several_labels", message, (table,))
    uses = Counter(path for path, _ in dict.fromkeys(zip(paths, labels, strict=True)))
    if repeated := [path for path, count in uses.items() if count > 1]:
        advice = several_labels_advice()
        message = f"{table} has rows with different labels for {some(repeated)}. {advice}"
        yield Notice("several_labels", message, (table,))


def _lists_among(labels: list[str]) -> list[str]:
    """Labels that look like lists. A comma or space counts only beside known labels."""
    known = set(labels)

    def is_list(label: str) -> bool:
        if re.search(r"\w\s*[|;]\s*\w|^[\[{].*,", label):
            return True
        by_comma, by_space = re.split(r"\s*,\s*", label), label.split()
        has_known_item = len(by_comma) > 1 and not known.isdisjoint(by_comma)
        return has_known_item or (len(by_space) > 1 and known.issuperset(by_space))

    return list(filter(is_list, labels))


def encoding_advice(table: str, encoding: str | None, names: Iterable[str]) -> list[Notice]:
    """Code pages can't be told apart reliably, so the user is shown what was read."""
    if not encoding or not (odd := [name for name in dict.fromkeys(names) if not name.isascii()]):
        return []
    message = (
        f"{table} isn't Unicode, so it is read as Windows-1252, which gives {quoted(odd)}. "
        f"If that is wrong, name its encoding, as in {argument('encoding', 'cp1251')}."
    )
    return [Notice("assumed_encoding", message, (table,))]
