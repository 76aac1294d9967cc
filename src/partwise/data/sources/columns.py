"""Finding a table's header, and which of its columns means what."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from partwise.data.files import has_image_suffix
from partwise.data.names import fold, split_named
from partwise.data.sources.cells import Row
from partwise.errors import InputError
from partwise.wording import quoted

# Titles are compared without case, spaces or punctuation. A second choice yields to a first.
# fmt: off
_PATHS = (
    "path", "file", "filename", "filepath", "image", "imagepath", "imagefile", "imagename",
    "imagefilename", "img", "imgpath", "fname",
)
_SECOND_CHOICE_PATHS = ("id", "imageid", "imgid", "name")
_LABELS = ("label", "class", "category", "classname", "labelname")
_SECOND_CHOICE_LABELS = ("labels", "target", "classid", "labelid", "categoryid")
_KNOWN = {*_PATHS, *_SECOND_CHOICE_PATHS, *_LABELS, *_SECOND_CHOICE_LABELS, "split", "group"}
# fmt: on
_SAMPLED_ROWS = 100

IsFile = Callable[[str], bool]


@dataclass(frozen=True)
class Grid:
    """A table's titles and the rows below them. Without a header, the titles are 1, 2, 3…"""

    titles: list[str]
    rows: list[Row]
    separators: int
    """In the header, or else in the first row."""

    def sample(self, column: int) -> list[str]:
        step = max(len(self.rows) // _SAMPLED_ROWS, 1)
        return [row.cell(column) for row in self.rows[::step]]

    def titled(self, names: Collection[str]) -> list[int]:
        return [column for column, title in enumerate(self.titles) if _plain(title) in names]


@dataclass(frozen=True)
class Roles:
    """Column numbers."""

    path: int
    label: int | None
    split: int | None
    group: int | None


def find_grid(rows: list[Row], is_file: IsFile, asked_for: Collection[str]) -> Grid:
    """Tell title rows and header from data, in a sheet that isn't empty."""
    top = rows[:_SAMPLED_ROWS]
    first_image = next((i for i, row in enumerate(top) if _names_an_image(row, is_file)), None)
    width = Counter(len(row.cells) for row in top[first_image:]).most_common(1)[0][0]
    known = _KNOWN | {_plain(title) for title in asked_for if not title.isdecimal()}
    if (at := _known_header(top[:first_image], known, width)) is not None:
        return _with_header(rows[at:])
    # Unknown titles may be in another language, but a row that shares a value with data is data.
    start = first_image or 0
    while start and len(top[start - 1].cells) >= width:
        if not _shares_a_cell(top[start - 1], top[start:]):
            return _with_header(rows[start - 1 :])
        start -= 1
    return Grid([str(column + 1) for column in range(width)], rows[start:], rows[start].separators)


def _known_header(rows: list[Row], known: Collection[str], width: int) -> int | None:
    """The row with the most known titles; a title row may have one by chance."""
    scores = {
        index: (score, len(row.cells) >= width)
        for index, row in enumerate(rows)
        if len(row.cells) >= min(width, 2)
        and (score := sum(_plain(cell) in known for cell in row.cells))
    }
    return max(scores, key=scores.__getitem__, default=None)


def _with_header(rows: list[Row]) -> Grid:
    header = rows[0]
    titles = [title or str(column + 1) for column, title in enumerate(header.cells)]
    # Files that were joined end to end repeat their header.
    return Grid(titles, [row for row in rows if row.cells != header.cells], header.separators)


def find_roles(
    table: Path,
    grid: Grid,
    is_file: IsFile,
    *,
    path_column: str | None,
    label_column: str | None,
    needs_labels: bool,
) -> Roles:
    def only(candidates: list[int], what: str) -> int:
        if len(candidates) == 1:
            return candidates[0]
        raise InputError(
            f"{table}: can't tell which column {what}. The columns are {quoted(grid.titles, 30)}. "
            "Name them with --path-column and --label-column.",
            kind="ambiguous_columns",
        )

    label = None
    if label_column is not None:
        label = only(_named(grid, label_column), f"is '{label_column}'")
    if path_column is not None:
        path = only(_named(grid, path_column), f"is '{path_column}'")
    else:
        path = only(_path_columns(grid, is_file, label), "holds the paths")
    free = [column for column in range(len(grid.titles)) if column not in (path, label)]

    def among_free(*choices: Collection[str]) -> list[int]:
        titled = ([column for column in grid.titled(names) if column in free] for names in choices)
        return next(filter(None, titled), [])

    splits = among_free({"split"}) or [c for c in free if all(map(split_named, grid.sample(c)))]
    groups = among_free({"group"}, {"groupid"})
    if label is None:
        rest = [column for column in free if column not in splits + groups and needs_labels]
        labels = among_free(_LABELS, _SECOND_CHOICE_LABELS)
        labels = labels or [column for column in rest if any(grid.sample(column))]
        if not labels and needs_labels and not among_free({"split"}):
            labels = splits  # The only column left has classes named like splits.
        label = only(labels, "holds the labels") if labels or needs_labels else None
    splits = [column for column in splits if column != label]
    return Roles(
        path,
        label,
        only(splits, "holds the splits") if splits else None,
        only(groups, "holds the groups") if groups else None,
    )


def _plain(title: str) -> str:
    return re.sub(r"[\W_]", "", fold(title))


def _names_an_image(row: Row, is_file: IsFile) -> bool:
    if sum(_plain(cell) in _KNOWN for cell in row.cells) > 1:
        return any(map(has_image_suffix, row.cells))
    return any(has_image_suffix(cell) or is_file(cell) for cell in row.cells)


def _shares_a_cell(row: Row, others: list[Row]) -> bool:
    return any(
        cell and cell == other.cell(column)
        for column, cell in enumerate(row.cells)
        for other in others
    )


def _named(grid: Grid, title: str) -> list[int]:
    """The columns of that title, or else the one of that number, counting from 1."""
    columns = range(len(grid.titles))
    return (
        [column for column in columns if grid.titles[column] == title]
        or [column for column in columns if fold(grid.titles[column]) == fold(title)]
        or [column for column in columns if str(column + 1) == title]
    )


def _path_columns(grid: Grid, is_file: IsFile, label: int | None) -> list[int]:
    """The best-titled columns that name real files, or else the best-titled ones."""
    columns = [column for column in range(len(grid.titles)) if column != label]
    real = [column for column in columns if any(map(is_file, grid.sample(column)))]
    suffixed = [column for column in columns if any(map(has_image_suffix, grid.sample(column)))]
    first, second = grid.titled(_PATHS), grid.titled(_SECOND_CHOICE_PATHS)
    choices = (
        [column for column in real if column in first],
        [column for column in real if column in second and not first],
        [column for column in real if column in suffixed and not first],
        [column for column in real if column in second and column in suffixed],
        first,
        real,
        suffixed,
        second,
    )
    return next(filter(None, choices), [])
