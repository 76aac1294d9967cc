"""Any number of labels to an image. As text they are joined by a bar, as in `dent|rust`."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, compress

from partwise.core.errors import InputError
from partwise.core.wording import quoted
from partwise.data.names import casefold

SEPARATOR = "|"
NO_LABEL = "none"

_NOTHING = ("", "-", NO_LABEL)
_WRITTEN_BY_A_PROGRAM = re.compile(r'(?:\{"choices":\s*)?[\[({](.*?)[\])}]\}?')
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")


def joined(labels: Iterable[str]) -> str:
    labels = list(labels)
    if odd := [label for label in labels if SEPARATOR in label]:
        message = (
            f"The label {quoted(odd)} contains '{SEPARATOR}', which separates labels. Rename it."
        )
        raise InputError(message, kind="bad_labels")
    return SEPARATOR.join(labels) or NO_LABEL


def marked(names: Sequence[str], flags: Iterable[object]) -> str:
    """The text for one row of a label matrix."""
    return joined(compress(names, flags))


def labels_in(text: str) -> list[str]:
    labels = (" ".join(label.split()) for label in text.split(SEPARATOR))  # also no-break spaces
    return [label for label in labels if casefold(label) not in _NOTHING]


def read_lists(cells: Sequence[str]) -> list[str]:
    """A column of lists as people and programs write them, each joined by bars.

    Commas and spaces also occur within names, so the rest of the column says if they separate.
    """
    lists = {cell: _items(cell) for cell in set(cells)}
    alone = set(map(casefold, chain.from_iterable(lists.values())))
    only_commas = all(len(items) < 2 for items in lists.values())

    def pieces(item: str) -> list[str]:
        by_comma, by_space = item.split(","), item.split()
        if len(by_comma) > 1 and (only_commas or not alone.isdisjoint(map(casefold, by_comma))):
            return by_comma
        return by_space if alone.issuperset(map(casefold, by_space)) else [item]

    texts = {
        cell: joined(labels_in(SEPARATOR.join(chain.from_iterable(map(pieces, items)))))
        for cell, items in lists.items()
    }
    return [texts[cell] for cell in cells]


def _items(cell: str) -> list[str]:
    if match := _WRITTEN_BY_A_PROGRAM.fullmatch(cell):
        names = ["".join(quotes) for quotes in _QUOTED.findall(match[1])]
        return names or re.split(r",|(?<=\d)\s+(?=\d)", match[1])
    return re.split(r"[|;\r\n]", cell)
