"""The structure of a data folder: wrapper folders, splits and candidate class folders."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self

from partwise.core.notices import Notice
from partwise.core.wording import counted, some
from partwise.data.dataset import Listing
from partwise.data.files import Folder, absolute, describe_skipped
from partwise.data.names import SPLITS, TRAIN, casefold, split_named, words_in
from partwise.data.sources.folder_names import (
    are_storage_names,
    has_train_and_more,
    is_annotation_name,
    is_container_name,
    splits_named,
)


@dataclass(frozen=True)
class FolderTree:
    wrappers: list[Folder]
    """From the folder that the user gave, down to the root."""
    splits: dict[Folder, str]
    """Empty if the root isn't split."""
    excluded: list[Folder]
    """Annotation folders, and any other folders beside the splits."""

    @classmethod
    def of(cls, top: Folder, normal: str | None, *, as_classes: bool) -> Self:
        """With `as_classes`, folders are classes unless they are splits that hold classes."""
        wrappers, excluded = [top], list[Folder]()
        while True:
            root = wrappers[-1]
            splits = split_folders(root, may_be_flat=not as_classes)
            if splits:
                excluded += [folder for folder in root.folders if folder not in splits]
                excluded += [f for split in splits for f in _annotations(split) if not as_classes]
            elif not as_classes:
                excluded += _annotations(root)
            inner = [folder for folder in root.folders if folder not in excluded]
            names = {casefold(folder.name) for folder in (root, *inner)}
            is_lone_class = normal is not None and casefold(normal) in names
            if splits or len(inner) != 1 or is_lone_class or not _is_wrapper(inner[0]):
                return cls(wrappers, {_inside(f): split for f, split in splits.items()}, excluded)
            wrappers.append(inner[0])

    @property
    def root(self) -> Folder:
        return self.wrappers[-1]

    @property
    def class_parents(self) -> dict[Folder, str]:
        """The folders in which class folders would lie, each with its split."""
        return self.splits or {self.root: TRAIN}

    @property
    def training(self) -> list[Folder]:
        """The training split's class parents, or all of them if the data have no such split."""
        parents = self.class_parents
        return [folder for folder, split in parents.items() if split == TRAIN] or list(parents)

    @property
    def candidates(self) -> list[Folder]:
        """The folders that would be the training classes."""
        return [folder for parent in self.training for folder in self.inside(parent)]

    def class_folders(self) -> Iterator[tuple[Folder, str]]:
        """The class folders of every split, without unsorted ones such as val/images/."""
        names = {folder.name for folder in self.candidates}
        for parent, split in self.class_parents.items():
            for folder in self.inside(parent):
                is_unsorted = is_container_name(folder.name) or is_annotation_name(folder.name)
                if folder.name in names or not (is_unsorted or folder.name == parent.name):
                    yield folder, split

    def describe(self, what: str) -> str:
        splits = [f"{parent.path.relative_to(self.root.path).parts[0]}/" for parent in self.splits]
        place = f"{what} in {self.root.path}"
        return f"{place}, split into {', '.join(splits)}" if splits else place

    def inside(self, parent: Folder) -> list[Folder]:
        return [folder for folder in parent.folders if folder not in self.excluded]


def left_out(listing: Listing, tree: FolderTree, read: Collection[Path]) -> list[Notice]:
    """Notices of the files and folders that weren't `read`, and no listing or warning names."""
    top, excluded = tree.wrappers[0], tree.excluded
    used = {*listing.names(), *(path for problem in listing.problems for path in problem.paths)}
    used.update(map(str, read))
    unlabelled, skipped = list[str](), list[Path]()
    for folder in top.walk(skip=excluded.__contains__):
        unlabelled += [name for name in map(str, folder.images) if name not in used]
        skipped += [path for path in folder.others if path not in read]
    if unlabelled:  # A table may spell the same path another way.
        used = {str(absolute(name)) for name in used}
        unlabelled = [name for name in unlabelled if str(absolute(name)) not in used]
    problems = []
    if unlabelled:
        homes = dict.fromkeys(str(Path(name).parent) for name in unlabelled)
        message = (
            f"Left out {counted(len(unlabelled), 'image')} with no label in {some(homes)} "
            f"({some([Path(name).name for name in unlabelled])}). To use an image, put it in a "
            "class folder, or list it in a table of labels."
        )
        problems.append(Notice("unlabelled", message, tuple(unlabelled)))
    beside = (folder.others for folder in excluded if not folder.is_unreadable())
    notes = [path for path in chain(skipped, *beside) if str(path) not in used]
    if len(set(listing.splits)) == 1 and (paths := tuple(map(str, filter(_lists_splits, notes)))):
        message = (
            f"Splits aren't read from {some(paths)}, so any image may be trained on. To keep "
            "those splits, give a table with the columns path, label and split."
        )
        problems.append(Notice("ignored_split", message, paths))
    if paths := tuple(map(str, skipped)):
        problems.append(Notice("not_images", describe_skipped(skipped), paths, severity="minor"))
    visited = {above for home in {file.parent for file in read} for above in (home, *home.parents)}
    if paths := tuple(str(folder.path) for folder in excluded if folder.path not in visited):
        message = (
            f"Left out {counted(len(paths), 'folder')} beside the data: {some(paths)}. If one "
            "holds images that you want to use, move them into the class folders."
        )
        problems.append(Notice("ignored_folder", message, paths))
    return problems


def _lists_splits(file: Path) -> bool:
    is_named = any(word.startswith("split") or split_named(word) for word in words_in(file.stem))
    return is_named and file.suffix.lower() in (".txt", ".csv", ".json", ".mat", ".xlsx")


def split_folders(root: Folder, *, may_be_flat: bool = False) -> dict[Folder, str]:
    """The folders that are splits, or none if they are classes, such as 'valid' and 'invalid'."""
    named = splits_named([folder.name for folder in root.folders])
    splits = {folder: named[folder.name] for folder in root.folders if folder.name in named}
    others = [folder for folder in root.folders if folder not in splits]
    training = [folder for folder, split in splits.items() if split == TRAIN]
    if len(splits) == 1 and others and training and training[0].images:
        are_splits = False  # 'train' is a class here, beside 'car' and 'plane'.
    elif any(folder.folders for folder in training or splits):
        are_splits = bool(training) or not others
    else:
        names = [folder.name for folder in root.folders if folder in splits or folder.has_images()]
        is_sorted = any(folder.folders for folder in splits)
        are_splits = (
            may_be_flat and has_train_and_more(named) and (is_sorted or are_storage_names(names))
        )
    in_order = sorted(splits.items(), key=lambda item: SPLITS.index(item[1]))
    return dict(in_order) if are_splits else {}


def _annotations(root: Folder) -> list[Folder]:
    """Folders such as masks/, or with no images, beside images/. Elsewhere they may be classes."""
    annotations = [folder for folder in root.folders if is_annotation_name(folder.name)]
    rest = [folder for folder in root.folders if folder not in annotations]
    kept = [folder for folder in rest if is_container_name(folder.name) or folder.has_images()]
    if kept and all(is_container_name(folder.name) for folder in kept):
        return [folder for folder in root.folders if folder not in kept]
    return [folder for folder in annotations if rest and not folder.has_images()]


def _is_wrapper(folder: Folder) -> bool:
    """Whether a lone folder is what unpacking an archive leaves, rather than a lone class."""
    if folder.images and len(folder.folders) < 2:
        return False
    return bool(folder.folders or folder.others)


def _inside(split: Folder) -> Folder:
    """train.zip, unpacked into a folder of its own, leaves train/train/."""
    if len(split.folders) == 1 and not split.images:
        inner = split.folders[0]
        is_namesake = casefold(inner.name) == casefold(split.name)
        if inner.folders and (is_namesake or is_container_name(inner.name)):
            return inner
    return split
