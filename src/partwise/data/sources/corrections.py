"""Labels that are laid over a data set, whose own files stay as they are."""

import difflib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TypeAlias

from partwise.core.console import log
from partwise.core.errors import InputError
from partwise.core.notices import Notice, log_notices
from partwise.core.spreadsheets import restored
from partwise.core.wording import counted, quoted
from partwise.data.dataset import Correction, Listing
from partwise.data.images import ListedImages, NotFound
from partwise.data.label_sets import NO_LABEL, SEPARATOR, joined, labels_in, read_lists
from partwise.data.names import TEST, TRAIN, casefold
from partwise.data.sources.folder_names import unlabelled_markers
from partwise.data.sources.options import TableOptions
from partwise.data.sources.tables.columns import Expectation
from partwise.data.sources.tables.reading import TableFile

Corrections: TypeAlias = (
    str | os.PathLike[str] | Mapping[str, str | Collection[str]] | list[Correction]
)

_PLACE_IN_ARRAY = re.compile(r".*\[[0-9]+\]")


def read_table(
    table: Path, data: Path | None = None, encoding: str | None = None
) -> list[Correction]:
    """The rows that have a label. Their paths may start from the table, or from the `data`."""
    if not table.is_file():
        raise InputError(
            f"There is no table of corrections at {table}. Check the path.", kind="not_found"
        )
    options = TableOptions(images=data and data_folder(data), encoding=encoding)
    listing, rows, files, _ = TableFile(table, options).read(Expectation(is_partial=True))
    log_notices(p for p in listing.problems if p.kind in ("assumed_encoding", "guessed_paths"))
    corrections, groups = [], listing.groups or [""] * len(rows)
    for row, file, label, group in zip(rows, files, listing.labels, groups, strict=True):
        if _PLACE_IN_ARRAY.fullmatch(row.path):
            file = row.path
        elif isinstance(file, NotFound):
            raise InputError(file.message, kind="not_found")
        corrections.append(Correction(full_name(file), restored(label), group))
    return without_markers(corrections)


def without_markers(corrections: Sequence[Correction]) -> list[Correction]:
    """Without those whose label, such as 'Unlabeled', says that there is none yet."""
    markers = unlabelled_markers({correction.label for correction in corrections})
    return [correction for correction in corrections if correction.label not in markers]


def given_corrections(
    given: Corrections | None, data: Path | None, encoding: str | None
) -> list[Correction]:
    if given is None:
        return []
    if isinstance(given, list):
        corrections = given
    elif isinstance(given, Mapping):
        corrections = [Correction(full_name(path), _text(label)) for path, label in given.items()]
    elif not (corrections := read_table(Path(given).expanduser(), data, encoding)):
        message = f"{given} has no label yet. Fill in its column 'label', and save it."
        raise InputError(message, kind="bad_table")
    labels: dict[str, str] = {}
    for path, label, _ in corrections:
        if casefold(first := labels.setdefault(path, label)) != casefold(label):
            message = f"The corrections label {path} both '{first}' and '{label}'. Keep only one."
            raise InputError(message, kind="bad_table")
    return corrections


def carried_over(
    kept: Iterable[Correction], old_data: str | None, data: Path | None
) -> Iterator[Correction]:
    """The corrections whose images still exist, at their new places if the data have moved."""
    for correction in kept:
        if _PLACE_IN_ARRAY.fullmatch(correction.path):
            if data and str(data) == old_data:  # In other arrays, that place is another image.
                yield correction
            continue
        if (found := relocated(Path(correction.path), old_data, data)) and found.is_file():
            yield correction._replace(path=str(found))


def relocated(path: Path, old_data: str | None, data: Path | None) -> Path | None:
    """Where a file or folder is now: at the same place within the data, or else where it was."""
    places = [path]
    if data and old_data:
        old_root = Path(old_data) if data.is_dir() else Path(old_data).parent
        with suppress(ValueError):
            places.insert(0, data_folder(data) / path.relative_to(old_root))
    return next(filter(Path.exists, places), None)


def corrected(listing: Listing, corrections: Sequence[Correction], *, multi_label: bool) -> Listing:
    """With the images that it has relabelled, and the others added to its training split."""
    wanted = {correction.path: correction for correction in corrections}
    file_names, rows = {Path(path).name for path in wanted}, defaultdict(list)
    for row, name in enumerate(listing.names()):
        if Path(name).name in file_names:
            rows[full_name(name)].append(row)
    split = labels_in if multi_label else lambda text: [text]
    classes = list(dict.fromkeys(chain(*map(split, listing.labels), listing.class_folders)))
    cells = list({correction.label for correction in corrections})
    # The data's own labels show which commas and spaces in a cell separate two labels.
    lists = read_lists([*cells, *classes]) if multi_label else cells
    spelled = {
        cell: SEPARATOR.join(_spelled(name, classes) for name in split(text)) or NO_LABEL
        for cell, text in zip(cells, lists, strict=False)
    }
    labels, added, changed = list(listing.labels), [], Counter[str]()
    for path, correction in wanted.items():
        for row in rows[path]:
            is_new = set(split(labels[row])) != set(split(spelled[correction.label]))
            changed[listing.splits[row]] += is_new
            labels[row] = spelled[correction.label]
        if not rows[path]:
            added.append(correction)
    for path, _, _ in added:
        if not Path(path).is_file():
            message = (
                f"The corrections name {path}, which is neither a file nor an image in the data. "
                "Correct that path, or remove it."
            )
            raise InputError(message, kind="not_found")
    counts = counted(changed.total(), "label"), counted(len(added), "image")
    log.info("Corrections: %s changed, %s added", *counts)
    if tested := changed[TEST]:
        message = (
            "The corrections relabel %s. That changes the score, but teaches the model nothing."
        )
        log.warning(message, counted(tested, "test image"))

    emptied = set(listing.labels) - set(labels)
    new_classes = Counter(
        name for correction in wanted.values() for name in split(spelled[correction.label])
    )
    additions = Listing(
        ListedImages([correction.path for correction in added]),
        [spelled[correction.label] for correction in added],
        [TRAIN] * len(added),
        "",
        [correction.group for correction in added],
        problems=[
            _new_class(name, n, classes) for name, n in new_classes.items() if name not in classes
        ],
    )
    folders = [name for name in listing.class_folders if name not in emptied]
    relabelled = replace(listing, labels=labels, class_folders=folders)
    whole = Listing.chain([relabelled, additions], listing.layout)
    return replace(whole, groups=whole.groups if any(whole.groups or ()) else None)


def full_name(name: str | os.PathLike[str]) -> str:
    """The same from any working directory. A link to a file is an image of its own."""
    if _PLACE_IN_ARRAY.fullmatch(name := os.fspath(name)):
        return name
    path = Path(name).expanduser()
    return str(path.parent.resolve() / path.name)


def _text(label: object) -> str:
    return joined(map(str, label)) if isinstance(label, list | tuple | set) else str(label)


def data_folder(data: Path) -> Path:
    return data if data.is_dir() else data.parent


def _spelled(label: str, classes: Sequence[str]) -> str:
    """As the data spell it. A spreadsheet saves the class 007 as 7."""
    same = [name for name in classes if casefold(name) == casefold(label)]
    same = same or [name for name in classes if _number(name) == _number(label) is not None]
    return same[0] if len({casefold(name) for name in same}) == 1 else label


def _number(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    return None


def _new_class(name: str, images: int, classes: Sequence[str]) -> Notice:
    close = difflib.get_close_matches(name, classes, n=1, cutoff=0.75)
    hint = f" Did you mean {quoted(close)}?" if close else ""
    message = f"The corrections add the class '{name}', with {counted(images, 'image')}.{hint}"
    return Notice("new_class", message, severity="minor")
