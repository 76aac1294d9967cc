"""Finding the columns that hold a table's paths, labels, splits, groups and masks."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from partwise.core.errors import InputError
from partwise.core.wording import argument, quoted
from partwise.data.files import has_image_suffix
from partwise.data.names import TRAIN, casefold, split_named, split_within
from partwise.data.sources.folder_names import MASK_WORDS
from partwise.data.sources.options import TableOptions
from partwise.data.sources.tables.rows import IsFile, RawTable, title_key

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
_LABEL_STUDIO = ("annotationid", "annotator", "createdat", "updatedat", "leadtime", "id")
_NOTES = ("note", "notes", "comment", "comments", "remark", "remarks")
_KNOWN = {*_PATHS, *_SECOND_CHOICE_PATHS, *_LABELS, *_SECOND_CHOICE_LABELS, "split", "group"}
# fmt: on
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
    skips_unlabelled: bool = False
    """Whether a row may have no label yet."""


@dataclass(frozen=True)
class ColumnRoles:
    """Column numbers. Several `labels` are a 0/1 column for each class."""

    path: int
    labels: tuple[int, ...]
    split: int | None
    group: int | None
    mask: int | None

    def unused(self, raw: RawTable) -> list[int]:
        used = {self.path, *self.labels, self.split, self.group, self.mask}
        return [column for column in range(len(raw.titles)) if column not in used]


def known_titles(options: TableOptions) -> set[str]:
    asked_for = filter(None, (options.path_column, options.label_column, options.masks))
    return _KNOWN | {title_key(title) for title in asked_for if not title.isdecimal()}


def find_roles(
    table: object, raw: RawTable, is_file: IsFile, options: TableOptions, expected: Expectation
) -> ColumnRoles:
    def only(candidates: list[int], what: str) -> int:
        if len(candidates) == 1:
            return candidates[0]
        raise InputError(
            f"{table}: can't tell which column {what}. The columns are {quoted(raw.titles, 30)}. "
            f"Name them with {argument('path_column')} and {argument('label_column')}.",
            kind="ambiguous_columns",
        )

    labels = []
    if (asked := options.label_column) is not None:
        titles = asked.split(",") if options.multi_label and not _named(raw, asked) else [asked]
        labels = [only(_named(raw, title), f"is '{title}'") for title in titles]
    masks = [column for column in _mask_columns(raw, options) if column not in labels][:1]
    if options.path_column is not None:
        path = only(_named(raw, options.path_column), f"is '{options.path_column}'")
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
    is_wanted = expected.needs_labels and bool(rest or (expected.default is None and not masks))
    if not labels and is_wanted and (flags := _class_flags(raw, rest, options)):
        labels = flags
    elif (labels or is_wanted) and not (asked and labels[1:]):
        # The only column left may have classes that are named like splits.
        candidates = labels or rest or ([] if titled_splits else splits)
        labels = [only(_with_classes(raw, candidates, expected.classes), "holds the labels")]
    splits = [column for column in splits if column not in labels]
    return ColumnRoles(
        path,
        tuple(labels),
        only(splits, "holds the splits") if splits else None,
        only(groups, "holds the groups") if groups else None,
        masks[0] if masks else None,
    )


def asked_mask_column(raw: RawTable, options: TableOptions) -> list[int]:
    return _named(raw, options.masks) if options.masks else []


def _mask_columns(raw: RawTable, options: TableOptions) -> list[int]:
    """A column titled 'mask' may also say yes or no, so it must name files."""
    titled = (c for c in raw.titled(_MASKS) if any(map(has_image_suffix, raw.column(c))))
    return asked_mask_column(raw, options) or list(titled)


def _titled(raw: RawTable, among: list[int], *choices: Collection[str]) -> list[int]:
    titled = ([column for column in raw.titled(names) if column in among] for names in choices)
    return next(filter(None, titled), [])


def _named(raw: RawTable, title: str) -> list[int]:
    """The columns with this title, or else the column with this number, counting from 1."""
    columns = range(len(raw.titles))
    return (
        [column for column in columns if raw.titles[column] == title]
        or [column for column in columns if casefold(raw.titles[column]) == casefold(title)]
        or [column for column in columns if str(column + 1) == title]
    )


def _path_columns(raw: RawTable, is_file: IsFile, taken: list[int]) -> list[int]:
    """The best-titled columns that name real files, or else the best-titled ones."""
    columns = [column for column in range(len(raw.titles)) if column not in taken]
    real = [column for column in columns if any(map(is_file, raw.sample(column)))]
    suffixed = [column for column in columns if any(map(has_image_suffix, raw.sample(column)))]
    first, second = raw.titled(_PATHS), raw.titled(_SECOND_CHOICE_PATHS)
    choices = (
        [column for column in real if column in first],
        [column for column in real if column in suffixed and not first and column in second],
        [column for column in real if column in suffixed and not first],
        [column for column in real if column in second and not first],
        [column for column in real if column in second and column in suffixed],
        first,
        # A column of labels 0 and 1 also names files, where those are numbered.
        [column for column in real if len(set(raw.sample(column))) == len(raw.sample(column))],
        real,
        suffixed,
        second,
    )
    return next(filter(None, choices), [])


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
