"""Deciding how a folder holds its labels, from its folders, its tables and its files' names.

Folders that may be classes are read as classes, with a warning where the evidence also allows
another reading. Folders that can't be are read by their tables or annotations, or refused.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from partwise.core.errors import InputError
from partwise.core.notices import Notice
from partwise.core.wording import argument, counted, quoted, some
from partwise.data.dataset import Listing
from partwise.data.files import Folder, absolute, describe_skipped
from partwise.data.names import TRAIN, casefold, is_normal_name, split_named, split_within
from partwise.data.sources import celeba, folders, idx, svhn
from partwise.data.sources.annotations.folder import AnnotatedFolder
from partwise.data.sources.folder_names import (
    are_fold_names,
    are_storage_names,
    classes_with_splits,
    has_train_and_more,
    is_annotation_name,
    is_container_name,
    label_in,
    splits_named,
)
from partwise.data.sources.options import KINDS_READ, TableOptions
from partwise.data.sources.tables import discovery
from partwise.data.sources.tables.discovery import FolderLabels, possible_tables
from partwise.data.sources.tables.reading import SPREADSHEET_SUFFIXES, TableFile
from partwise.data.sources.tables.sidecar import apply_sidecar
from partwise.data.sources.tree import FolderTree, left_out, split_folders

_MOST_CLASSES_SEARCHED = 20  # For a table inside each.
_STRUCTURED = (".json", ".xml", ".yaml", ".yml", ".pkl", ".h5", ".mat", ".db", ".ods")
_LISTERS = {
    "folders": folders.by_folders,
    "subfolders": folders.by_subfolders,
    "names": folders.by_names,
}


def list_folder(path: Path, options: TableOptions, normal: str | None) -> Listing:
    masks = Path(options.masks).expanduser().resolve() if options.masks else None
    tree = FolderTree.of(
        Folder(path, hidden=masks), normal, as_classes=options.labels_from == "folders"
    )
    for folder in tree.wrappers:
        if attributes := celeba.attribute_list(folder.path):
            return celeba.list_celeba(attributes, options)
    if files := idx.image_files(tree.root.others):
        return idx.list_idx(files)
    if files := svhn.mat_files(tree.root.others):
        return svhn.list_mat(files)

    detector = _LayoutDetector(tree, options, normal)
    if detector.annotations_have_the_labels():
        return detector.annotated.listing()
    listing = detector.decide()
    read = detector.tables_read | detector.annotated.annotate(listing)
    listing.problems += left_out(listing, tree, read)
    return listing


class _LayoutDetector:
    def __init__(self, tree: FolderTree, options: TableOptions, normal: str | None) -> None:
        self.tree, self.options, self.normal = tree, options, normal
        self.candidates = [folder for folder in tree.candidates if folder.has_images()]
        self.names = list(dict.fromkeys(folder.name for folder in self.candidates))
        self.annotated = AnnotatedFolder(tree.wrappers[0], options)
        self.tables = self._find_tables()
        self.tables_read: set[Path] = set()

    def annotations_have_the_labels(self) -> bool:
        if self.options.labels_from:
            return self.options.labels_from == "annotations"
        tables = [table.path for table in self._training_tables()]
        if self.annotated.files:  # Beside those, train.txt only lists a split.
            tables = [path for path in tables if path.suffix != ".txt"]
        return not tables and self.annotated.has_labels(self.normal)

    def decide(self) -> Listing:
        tree = self.tree
        if self.options.labels_from:
            return self._with_tables(_LISTERS[self.options.labels_from](tree))
        if self._tables_have_the_labels():
            return self._by_tables()
        if name := self._lone_class():
            return self._with_tables(folders.as_one_class(tree, name))
        if not self._may_be_classes():
            raise self._no_labels()
        self._refuse_data_sets_within()
        if self._each_holds_splits():
            return folders.by_folders_of_splits(tree)
        if are_fold_names(self.names) and len(self._shared_subfolders()) > 1:
            return self._with_tables(folders.by_subfolders(tree))
        with_splits = {} if tree.splits else classes_with_splits(self.names)
        listing = self._with_tables(folders.by_folders(tree, with_splits))
        listing.problems += [*self._table_warnings(), *self._name_warnings(listing, with_splits)]
        return listing

    def _may_be_classes(self) -> bool:
        """False if there are no folders, or only train/ or images/."""
        if len(self.names) != 1:
            return bool(self.tree.candidates)
        return not is_container_name(self.names[0]) and split_named(self.names[0]) != TRAIN

    def _find_tables(self) -> list[TableFile]:
        tree = self.tree
        places: dict[Folder, str | None] = dict.fromkeys(tree.wrappers)
        places |= dict.fromkeys(f for f in tree.excluded if is_annotation_name(f.name))
        places |= tree.splits
        for parent, split in tree.class_parents.items():
            inner = tree.inside(parent)
            if len(inner) <= _MOST_CLASSES_SEARCHED or are_storage_names([f.name for f in inner]):
                places |= {f: split if tree.splits else split_within(f.name) for f in inner}
        strict = not (self._may_be_classes() or self.options.labels_from or self.normal)
        top, others = tree.wrappers[0], set(self.annotated.files)
        return discovery.find_tables(places, top, self.options, others, strict=strict)

    def _training_tables(self) -> list[TableFile]:
        return [table for table in self.tables if table.split in (None, TRAIN)]

    def _tables_have_the_labels(self) -> bool:
        """True if the folders only store images, and the tables don't just repeat their names."""
        if self.options.multi_label and self._training_tables():
            return True
        if not self._may_be_classes() or not self.names:
            return bool(self._training_tables() or (self.tables and not self.normal))
        is_storage = are_storage_names(self.names) or has_train_and_more(splits_named(self.names))
        if not is_storage and len(self.names) > 1:
            return False
        found = [FolderLabels.of(table, self.candidates) for table in self._training_tables()]
        folder_names = set(map(casefold, self.names))
        return any(is_storage if table is None else table.labels - folder_names for table in found)

    def _by_tables(self) -> Listing:
        self.tables_read |= {table.path for table in self.tables}
        try:
            return discovery.list_tables(self.tables, self.normal)
        except InputError as error:
            if len(self.names) < 2:
                raise
            raise InputError(f"{error} {self._classes_hint()}", kind=error.kind) from error

    def _with_tables(self, listing: Listing) -> Listing:
        """Add what train.csv says of train/, and the unsorted splits that a table labels."""
        root, known = self.tree.root, {table.path: table for table in self.tables}
        for folder in root.folders if self.tree.splits else [root]:
            split = split_named(folder.path.name)
            if split and (folder is root or split in listing.splits):
                beside = map(folder.path.with_suffix, SPREADSHEET_SUFFIXES)
                for path in filter(Path.is_file, beside):
                    sidecar = known.get(path) or TableFile(path, self.options)
                    apply_sidecar(listing, sidecar)
                    self.tables_read.add(path)
        classes = frozenset(map(casefold, set(listing.labels)))
        for table in self.tables:
            if table.split in self.tree.splits.values() and table.split not in listing.splits:
                more = discovery.held_out(table, classes, strict=False)
                layout = "; ".join(filter(None, [listing.layout, more.layout]))
                listing = Listing.chain([listing, more], layout)
                self.tables_read.add(table.path)
        return listing

    def _lone_class(self) -> str | None:
        """The class of all training images, if no class folder has its name."""
        root, normal = self.tree.root, self.normal
        if normal is None:
            is_normal = len(root.folders) < 2 and root.images and is_normal_name(root.name)
            return root.name if is_normal else None
        if casefold(normal) in map(casefold, self.names):
            return None
        is_named = casefold(root.name) == casefold(normal) and not self.tree.splits
        is_lone = len(self.names) == 1 and not any(f.images for f in self.tree.training)
        return normal if is_named or is_lone or not self._may_be_classes() else None

    def _each_holds_splits(self) -> bool:
        inner = [folder.name for outer in self.candidates for folder in outer.folders]
        splits = {name: split for name in inner if (split := split_named(name))}
        is_sorted = splits.keys() == set(inner) and not any(f.images for f in self.candidates)
        return not self.tree.splits and is_sorted and has_train_and_more(splits)

    def _shared_subfolders(self) -> list[str]:
        counts = Counter(folder.name for outer in self.candidates for folder in outer.folders)
        return [
            name
            for name, count in counts.items()
            if count == len(self.candidates) > 1
            and not (is_container_name(name) or is_annotation_name(name))
        ]

    def _table_warnings(self) -> Iterator[Notice]:
        for table in self._training_tables():
            if (path := table.path) in self.tables_read:
                continue
            found = FolderLabels.of(table, self.candidates)
            if found is None:
                cause = "lists images too"
            elif found.labels_repeat and not found.mirrors_folders():
                cause = "labels the images differently"
            elif found.has_groups_or_splits:
                cause = "gives groups or splits"
            else:
                continue
            self.tables_read.add(path)
            message = (
                f"The folders {quoted(self.names)} are read as the classes, but {path} {cause}. "
                f"To use the table instead, give {path} as the data. {self._classes_hint()}"
            )
            yield Notice("ignored_table", message, (str(path),))

    def _name_warnings(self, listing: Listing, with_splits: Collection[str]) -> Iterator[Notice]:
        if with_splits:
            message = (
                f"The folders {quoted(with_splits)} are each read as a class plus a split, so "
                f"'cat_test' would hold test images of 'cat'. {self._classes_hint()}"
            )
            yield Notice("split_in_name", message, (str(self.tree.root.path),))
            return
        names, kind = self.names, "doubtful_classes"
        otherwise = "If they aren't classes, give a table of paths and labels."
        if len(names) < 2 or listing.masks:
            return
        if len(shared := self._shared_subfolders()) > 1:
            cause = f"they all hold the subfolders {quoted(shared)}"
            otherwise = f"If those are the classes, pass {argument('labels_from', 'subfolders')}."
        elif all(map(split_named, names)) or has_train_and_more(splits_named(names)):
            cause, kind = "they are named like splits", "splits_as_classes"
        elif are_storage_names(names):
            cause = "their names suggest that they only store the images"
        else:
            return
        message = (
            f"The folders {quoted(names)} are read as the classes, but {cause}. "
            f"{otherwise} {self._classes_hint()}"
        )
        yield Notice(kind, message, (str(self.tree.root.path),))

    def _classes_hint(self) -> str:
        return f"If the folders are the classes, say so with {argument('labels_from', 'folders')}."

    def _refuse_data_sets_within(self) -> None:
        """Refuse a folder of whole data sets, such as MVTec's products or folds with splits."""

        def is_data_set(folder: Folder) -> bool:
            splits = split_folders(folder)
            has_classes = any(
                not is_container_name(inner.name) for split in splits for inner in split.folders
            )
            return has_classes and has_train_and_more({f.name: s for f, s in splits.items()})

        if sets := [str(folder.path) for folder in self.candidates if is_data_set(folder)]:
            raise InputError(
                f"{self.tree.root.path} holds data sets with splits and classes of their own: "
                f"{some(sets)}. Give one of them as the data. {self._classes_hint()}",
                kind="ambiguous_layout",
            )

    def _no_labels(self) -> InputError:
        tree = self.tree
        images = [image for f in (*tree.training, *self.candidates) for image in f.images]
        place = images[0].parent if images else tree.root.path
        held = f"{counted(len(images), 'image')} but no class folders" if images else "no images"
        sentences = [f"{place} holds {held}."]
        others = [path for f in (*tree.training, *self.candidates) for path in f.others]
        if others and not images:
            sentences.append(describe_skipped(others))
        elif unread := [path.name for path in others if path.suffix in _STRUCTURED]:
            sentences.append(f"partwise doesn't read the format of {some(unread)}. {KINDS_READ}")
        nearby, labels = self._files_to_try(), Counter(label_in(image.stem) for image in images)
        if "" not in labels and 1 < len(labels) <= len(images) / 2:
            option = argument("labels_from", "names")
            condition = f"If the files' names give the classes ({quoted(labels)})"
            sentences.append(f"{condition}, pass {option}.")
        elif any(path.suffix in (".parquet", ".arrow") for path in others):
            sentences.append("Open a Hugging Face data set with `datasets`, and pass it in Python.")
        else:
            table = f"the path of {nearby[0]}" if nearby else "a table of paths and labels"
            sentences.append(
                f"Put each class's images in a folder named after it, or give {table}."
            )
            if images:
                option = argument("normal")
                sentences.append(f"To train on good parts alone, name their class with {option}.")
        if tree.splits:
            splits = quoted([folder.name for folder in tree.splits])
            sentences.append(f"The folders {splits} are read as splits. {self._classes_hint()}")
        return InputError(" ".join(sentences), kind="no_images")

    def _files_to_try(self) -> list[Path]:
        """Arrays and tables in the folder, and tables beside it that are named as its labels."""
        root, top = self.tree.root, self.tree.wrappers[0]
        inside = [f for f in root.others if f.suffix.lower() in (*SPREADSHEET_SUFFIXES, ".npz")]
        parent = Folder(absolute(top.path).parent)
        split = split_within(top.name)
        return inside + [
            path
            for path in ([] if parent.is_unreadable() else possible_tables(parent))
            if path.stem == top.name
            or "label" in path.stem.lower()
            or (split and split_within(path.stem) == split)
        ]
