"""The label tables that lie in a data folder, and what they amount to together."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from partwise.core.errors import InputError
from partwise.core.notices import Notice
from partwise.core.wording import some
from partwise.data.dataset import Listing
from partwise.data.files import Folder, absolute
from partwise.data.images import ListedImages
from partwise.data.label_sets import labels_in
from partwise.data.names import SPLITS, TRAIN, casefold, split_within
from partwise.data.sources.options import TableOptions
from partwise.data.sources.tables.columns import Expectation
from partwise.data.sources.tables.reading import TABLE_SUFFIXES, TableFile

_MOST_TABLES_PER_SUFFIX = 12  # With more, each belongs to one image, as boxes or captions do.
_MOST_BYTES_TRIED = 30_000_000  # Class folders shouldn't wait for a large log beside them.
_NOT_LABELS = ("submission", "readme", "licen")


class FolderLabels(NamedTuple):
    """The labels that a table gives to the images of some folders. Names are case-folded."""

    pairs: set[tuple[str, str]]
    """Each folder with each label that its images have."""
    labels: set[str]
    labels_repeat: bool
    """False for captions, which are all different."""
    has_groups_or_splits: bool

    @classmethod
    def of(cls, table: TableFile, folders: Sequence[Folder]) -> Self | None:
        """None if the table's labels can't be read."""
        homes = {absolute(folder.path): casefold(folder.name) for folder in folders}
        try:
            listing = table.listing(Expectation(default=""))
        except InputError:
            return None
        parents = (str(Path(name).parent) for name in listing.names())
        pairs = {
            (homes[home], casefold(label))
            for parent, label in set(zip(parents, listing.labels, strict=True))
            for home in (absolute(parent), *absolute(parent).parents)
            if home in homes
        }
        labels = set(map(casefold, set(listing.labels))) - {""}
        has_groups_or_splits = listing.groups is not None or len(set(listing.splits)) > 1
        return cls(pairs, labels, 0 < len(labels) < len(listing), has_groups_or_splits)

    def mirrors_folders(self) -> bool:
        """Whether labels and folders match one to one, even if their names differ."""
        folders, labels = ({pair[side] for pair in self.pairs} for side in (0, 1))
        return len(folders) == len(labels) == len(self.pairs) > 0


def possible_tables(folder: Folder) -> list[Path]:
    """Files named like label tables. Kaggle's sample_submission.csv has made-up labels."""
    found = []
    for suffix in TABLE_SUFFIXES:
        files = [path for path in folder.others if path.suffix.lower() == suffix]
        found += files if len(files) <= _MOST_TABLES_PER_SUFFIX else []
    return [path for path in found if not any(word in path.stem.lower() for word in _NOT_LABELS)]


def find_tables(
    places: dict[Folder, str | None],
    top: Folder,
    options: TableOptions,
    no_tables: Collection[Path],
    *,
    strict: bool,
) -> list[TableFile]:
    """The tables in these folders, each with its split, that name images below `top`.

    `strict` is for a folder that has no other labels. There, if no table labels training images,
    a CSV or workbook that can't be parsed is an error.
    """
    found, errors = [], []
    for folder, split in places.items():
        for path in possible_tables(folder):
            try:
                if path in no_tables or (not strict and path.stat().st_size > _MOST_BYTES_TRIED):
                    continue
                table = TableFile(path, options, top, split or split_within(path.stem))
                found += [table] if table.names_images() else []
            except (InputError, OSError) as error:
                if path.suffix.lower() not in (".txt", ".json"):
                    errors.append(error)
    if strict and errors and all(table.split not in (None, TRAIN) for table in found):
        raise errors[0]
    return sorted(found, key=lambda table: SPLITS.index(table.split or TRAIN))


def list_tables(tables: Sequence[TableFile], default: str | None) -> Listing:
    """Tables of different images as one data set. Those without labels are set aside."""
    main = [table for table in tables if table.split in (None, TRAIN)] or tables
    read, unread = dict[Path, Listing](), dict[Path, InputError]()
    for table in main:
        try:
            read[table.path] = table.listing(Expectation(default=default))
        except InputError as error:
            if error.kind != "ambiguous_columns":
                raise
            unread[table.path] = error
    if not read:
        raise next(iter(unread.values()))
    parts = list(read.values())
    names = [set(part.names()) for part in parts]
    if sum(map(len, names)) > len(set().union(*names)):
        raise InputError(
            f"Several tables label the same images: {some(list(map(str, read)), 10)}. "
            "Give the one that you mean as the data.",
            kind="ambiguous_layout",
        )
    classes = frozenset(name for part in parts for name in _names(part))
    parts += [held_out(table, classes, strict=True) for table in tables if table not in main]
    listing = Listing.chain(parts, "; ".join(part.layout for part in parts if part))
    listing.problems += [_ignored(path, str(error)) for path, error in unread.items()]
    return listing


def held_out(table: TableFile, classes: frozenset[str], *, strict: bool) -> Listing:
    """A table of validation or test images, which is empty if it has none of the classes.

    If not `strict`, a mistake in it is only a warning.
    """
    try:
        listing = table.listing(Expectation(classes=classes))
        if not classes.isdisjoint(_names(listing)):
            return listing
        cause = f"None of the labels in {table.path} is a training class. Check their spelling."
    except InputError as error:
        if strict and error.kind != "ambiguous_columns":
            raise
        cause = str(error)
    return Listing(ListedImages([]), [], [], "", problems=[_ignored(table.path, cause)])


def _names(listing: Listing) -> set[str]:
    return {casefold(name) for text in set(listing.labels) for name in (text, *labels_in(text))}


def _ignored(path: Path, cause: str) -> Notice:
    return Notice("ignored_table", f"Left out a table. {cause}", (str(path),))
