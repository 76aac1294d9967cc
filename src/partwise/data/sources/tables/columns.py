"""Finding the columns that hold a table's paths, labels, splits, groups and masks."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

from partwise.core.errors import InputError
from partwise.core.wording import argument, quoted
from partwise.data.files import has_image_suffix
from partwise.data.names import TRAIN, casefold, split_named, split_within
from partwise.data.sources.folder_names import MASK_WORDS
from partwise.data.sources.options import KINDS_READ, TableOptions
from partwise.data.sources.tables.places import Places
from partwise.data.sources.tables.rows import SAMPLED_ROWS, IsFile, RawTable, title_key

# A second-choice title counts only if no column has a first-choice one.
# fmt: off
_PATHS = (
    "path", "file", "filename", "filepath", "image", "imagepath", "imagefile", "imagename",
    "imagefilename", "img", "imgpath", "fname",
)
_SECOND_CHOICE_PATHS = ("id", "imageid", "imgid", "name")
_LABELS = ("label", "class", "category", "classname", "labelname")
_SECOND_CHOICE_LABELS = ("labels", "target", "classid", "labelid", "categoryid", "choice")
_SECOND_CHOICE_SPLITS = (
    "set", "subset", "dataset", "datasplit", "splits", "partition", "usage", "phase", "stage",
)
_MASKS = (
    *MASK_WORDS, "maskpath", "maskfile", "maskname", "maskfilename", "maskfilepath", "maskimage",
)
_FOLDERS = (
    "folder", "subfolder", "foldername", "folderpath", "dir", "directory", "path", "relativepath",
)
_LABEL_STUDIO = ("annotationid", "annotator", "createdat", "updatedat", "leadtime", "id")
_NOTES = ("note", "notes", "comment", "comments", "remark", "remarks")
_KNOWN = {*_PATHS, *_SECOND_CHOICE_PATHS, *_LABELS, *_SECOND_CHOICE_LABELS, "split", "group"}
# fmt: on
_NESTED = re.compile(r'\[?\{"(?!choices")')  # JSON in a cell, such as a tool's boxes.
_MARKS = dict.fromkeys(("x", "✓", "y", "yes"), True) | dict.fromkeys(("-", "n", "no"), False)


@dataclass(frozen=True)
class Expectation:
    """What the caller knows about a table's labels."""

    needs_labels: bool = True
    """If not, only a column that is titled as labels is read as labels."""
    classes: frozenset[str] = frozenset()
    """Classes found elsewhere, case-folded. They settle which column holds the labels."""
    default: str | None = None
    """The class of every image, if no column can hold labels."""
    is_partial: bool = False
    """Whether it picks a few images from anywhere, and may have rows with no label yet."""


@dataclass(frozen=True)
class ColumnRoles:
    """Column numbers. Several `labels` are a 0/1 column for each class."""

    path: int
    labels: tuple[int, ...]
    split: int | None
    group: int | None
    mask: int | None
    folders: tuple[int, ...] = ()
    """Those that go before the path, from the outermost."""

    def paths(self, raw: RawTable) -> list[str]:
        columns = (*self.folders, self.path)
        return ["/".join(filter(None, map(row.cell, columns))) for row in raw.rows]

    def unused(self, raw: RawTable) -> list[int]:
        used = {*self.folders, self.path, *self.labels, self.split, self.group, self.mask}
        return [column for column in range(len(raw.titles)) if column not in used]

    def described(self, raw: RawTable) -> str:
        meanings = {"paths": (*self.folders, self.path), "labels": self.labels}
        others = {"splits": [self.split], "groups": [self.group], "masks": [self.mask]}
        return ", ".join(
            f"{meaning} in column{'s' * (len(titles) > 1)} {quoted(titles)}"
            for meaning, columns in (meanings | others).items()
            if (titles := [raw.titles[column] for column in columns if column is not None])
        )


def known_titles(options: TableOptions) -> set[str]:
    asked_for = filter(None, (options.path_column, options.label_column, options.masks))
    return _KNOWN | {title_key(title) for title in asked_for if not title.isdecimal()}


def find_roles(
    raw: RawTable, places: Places, is_file: IsFile, options: TableOptions, expected: Expectation
) -> ColumnRoles:
    nested = [c for c in range(len(raw.titles)) if any(map(_NESTED.match, raw.sample(c)))]

    def only(candidates: list[int], what: str) -> int:
        if len(candidates) == 1 and candidates[0] not in nested:
            return candidates[0]
        plain = [title for column, title in enumerate(raw.titles) if column not in nested]
        both = f"{argument('path_column')} and {argument('label_column')}"
        message = (
            f"{raw.name}: can't tell which column {what}. The columns are {quoted(plain, 30)}. "
            f"Name them with {both}."
        )
        if nested:
            message = f"{raw.name} has nested records, which partwise doesn't read. {KINDS_READ}"
            if len(plain) > 1:
                message += (
                    f" If the paths and labels are among the columns {quoted(plain, 30)}, name "
                    f"them with {both}."
                )
        raise InputError(message, kind="ambiguous_columns")

    labels = []
    if (asked := options.label_column) is not None:
        titles = asked.split(",") if options.multi_label and not named(raw, asked) else [asked]
        labels = [only(named(raw, title), f"is '{title}'") for title in titles]
    masks = [column for column in _mask_columns(raw, options) if column not in labels][:1]
    if options.path_column is not None:
        path = only(named(raw, options.path_column), f"is '{options.path_column}'")
    else:
        path = only(_path_columns(raw, is_file, labels + masks), "holds the paths")
    masks = [column for column in masks if column != path]
    free = [column for column in range(len(raw.titles)) if column not in (path, *labels, *masks)]
    groups = _titled(raw, free, {"group"}, {"groupid"})
    titled_splits = _titled(raw, free, {"split"})
    if not labels:
        # A competition's table of test images may have the title, and nothing below it.
        filled = [column for column in free if not expected.classes or any(raw.column(column))]
        labels = _titled(raw, filled, _LABELS, _SECOND_CHOICE_LABELS)
    rest = [column for column in free if column not in labels + groups]
    splits = titled_splits or [column for column in rest if _holds_splits(raw, column)]
    rest = [column for column in rest if column not in splits and any(raw.column(column))]

    if raw.titled({"annotationid", "annotator"}):  # The user names Label Studio's other column.
        rest = [column for column in rest if column not in raw.titled(_LABEL_STUDIO)]
    rest = [column for column in rest if column not in raw.titled(_NOTES)]
    rest = [column for column in rest if column not in raw.titled(_FOLDERS)] or rest
    is_wanted = expected.needs_labels and bool(rest or (expected.default is None and not masks))
    if not labels and is_wanted and (flags := _class_flags(raw, rest, options)):
        labels = flags
    elif (labels or is_wanted) and not (asked and labels[1:]):
        # The only column left may have classes that are named like splits.
        candidates = labels or rest or ([] if titled_splits else splits)
        labels = [only(_with_classes(raw, candidates, expected.classes), "holds the labels")]
    splits = [column for column in splits if column not in labels]
    roles = ColumnRoles(
        path,
        tuple(labels),
        only(splits, "holds the splits") if splits else None,
        only(groups, "holds the groups") if groups else None,
        masks[0] if masks else None,
    )
    while (folder := _folder_column(raw, roles, places)) is not None:
        roles = replace(roles, folders=(folder, *roles.folders))
    return roles


def _mask_columns(raw: RawTable, options: TableOptions) -> list[int]:
    """A column titled 'mask' may also say yes or no, so it must name files."""
    titled = (c for c in raw.titled(_MASKS) if any(map(has_image_suffix, raw.column(c))))
    return named(raw, options.masks) or list(titled)


def _titled(raw: RawTable, among: list[int], *choices: Collection[str]) -> list[int]:
    titled = ([column for column in raw.titled(names) if column in among] for names in choices)
    return next(filter(None, titled), [])


def named(raw: RawTable, title: str | None) -> list[int]:
    """The columns with this title, or else the column with this number, counting from 1."""
    columns = range(len(raw.titles) if title else 0)
    return (
        [column for column in columns if raw.titles[column] == title]
        or [column for column in columns if casefold(raw.titles[column]) == casefold(str(title))]
        or [column for column in columns if str(column + 1) == title]
    )


def _path_columns(raw: RawTable, is_file: IsFile, taken: list[int]) -> list[int]:
    """The columns that name most images, or else those titled as paths. Several are a question."""
    columns = [column for column in range(len(raw.titles)) if column not in taken]
    samples = {column: set(raw.sample(column)) for column in columns}
    # Labels 0 and 1 also name files, where those are numbered, but they name only two.
    names = {c: sum(has_image_suffix(x) or is_file(x) for x in samples[c]) for c in columns}
    naming = [column for column in columns if 2 * names[column] > max(names.values())]
    suffixed = [column for column in naming if any(map(has_image_suffix, samples[column]))]
    if not naming:
        return _titled(raw, columns, _PATHS, _SECOND_CHOICE_PATHS)
    # Row numbers name numbered files too, so they don't outrank a column that is titled as paths.
    naming = suffixed or [*naming, *(c for c in _titled(raw, columns, _PATHS) if c not in naming)]
    return [c for c in _titled(raw, naming, _PATHS, _SECOND_CHOICE_PATHS) if names[c]] or naming


def _folder_column(raw: RawTable, roles: ColumnRoles, places: Places) -> int | None:
    """A further column that names the folder of each path, unless the labels do that as well."""
    paths, step = roles.paths(raw), max(len(raw.rows) // SAMPLED_ROWS, 1)
    are_names = not any("/" in path or "\\" in path for path in paths)
    scores = {}
    for column in set(range(len(raw.titles))) - {*roles.folders, roles.path, roles.mask}:
        sample = zip(raw.sample(column), paths[::step], strict=True)
        fits = [places.lies_in(folder, path) for folder, path in sample if folder]
        if column in raw.titled(_FOLDERS) and (any(fits) or (fits and are_names)):
            return column
        if any(fits):
            images = len(set(zip(raw.column(column), paths, strict=True)))
            # Where only some of the folders exist, the column may be no folder's name at all.
            if all(fits) or images > len(set(paths)):
                scores[column] = images, sum(fits)
    best = [column for column in scores if scores[column] == max(scores.values())]
    if len({tuple(map(casefold, raw.column(column))) for column in best}) > 1:
        raise InputError(
            f"{raw.name}: each of the columns {quoted([raw.titles[c] for c in best])} may name the "
            "image's folder. Rename the right one 'folder', or write full paths.",
            kind="ambiguous_columns",
        )
    return best[0] if best and set(best).isdisjoint(roles.labels) else None


def _holds_splits(raw: RawTable, column: int) -> bool:
    """A few odd cells are allowed: if the column were ignored, test rows would be trained on."""
    counts = Counter[str | None]()
    for cell, count in Counter(raw.column(column)).items():
        counts[split_named(cell)] += count
    odd = counts.pop(None, 0)
    if not counts or not odd or column in raw.titled(_SECOND_CHOICE_SPLITS):
        return bool(counts)
    # 'valid' and 'invalid' are a status, and 'train' alone may be a vehicle.
    return TRAIN in counts and (len(counts) > 1 or odd == 1) and counts.total() > odd


def _class_flags(raw: RawTable, columns: list[int], options: TableOptions) -> list[int]:
    """The 0/1 columns, if there are several: one for each class."""
    read = as_mark if options.multi_label else as_flag

    def is_flag(column: int) -> bool:
        counts = Counter(filter(None, raw.column(column)))
        odd = sum(count for cell, count in counts.items() if read(cell) is None)
        return 2 * odd < counts.total() and not is_split_flag(raw.titles[column])

    flags = list(filter(is_flag, columns)) if raw.has_header else []
    return flags if len(flags) > 1 else []


def as_flag(cell: str) -> bool | None:
    """True for 1, 1.0 or TRUE, False for their opposites or nothing, and else None."""
    try:
        return {0.0: False, 1.0: True}.get(float(cell or 0))
    except ValueError:
        return {"false": False, "true": True}.get(cell.lower())


def as_mark(cell: str) -> bool | None:
    """Like `as_flag`, but also x, ✓, yes and no, which only multi-label tables may use."""
    return _MARKS.get(cell.lower(), as_flag(cell))


def is_split_flag(title: str) -> bool:
    """True for titles such as is_valid, but not for 'valid', which may be a class."""
    return title_key(title).startswith("is") and split_within(title) is not None


def _with_classes(raw: RawTable, columns: list[int], classes: frozenset[str]) -> list[int]:
    """The columns whose cells are all known classes, or all the columns if there are none."""
    fitting = [column for column in columns if classes >= set(map(casefold, raw.sample(column)))]
    return fitting or columns
