"""Where in a data folder the classes would lie: past any wrappers, and inside any splits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from partwise.data.files import Folder
from partwise.data.names import SPLITS, TRAIN, casefold
from partwise.data.sources.folder_names import (
    has_train_and_more,
    name_storage,
    names_annotations,
    names_container,
    names_masks,
    splits_named,
)


@dataclass(frozen=True)
class Outline:
    wrappers: list[Folder]
    """From the folder that the user gave, down to the root."""
    splits: dict[Folder, str]
    """Empty if the root isn't split."""
    aside: list[Folder]
    """Annotations, and whatever else lies beside the splits."""

    @classmethod
    def of(cls, top: Folder, normal: str | None, *, as_classes: bool) -> Self:
        """`as_classes` takes folders for classes, unless they are splits that hold classes."""
        wrappers, aside = [top], list[Folder]()
        while True:
            root = wrappers[-1]
            splits = split_folders(root, may_be_flat=not as_classes)
            if splits:
                aside += [folder for folder in root.folders if folder not in splits]
                aside += [f for split in splits for f in _annotations(split) if not as_classes]
            elif not as_classes:
                aside += _annotations(root)
            inner = [folder for folder in root.folders if folder not in aside]
            names = {casefold(folder.name) for folder in (root, *inner)}
            is_lone_class = normal is not None and casefold(normal) in names
            if splits or len(inner) != 1 or is_lone_class or not _is_wrapper(inner[0]):
                return cls(wrappers, {_inside(f): split for f, split in splits.items()}, aside)
            wrappers.append(inner[0])

    @property
    def root(self) -> Folder:
        return self.wrappers[-1]

    @property
    def shelves(self) -> dict[Folder, str]:
        """The folders in which class folders would lie, each with its split."""
        return self.splits or {self.root: TRAIN}

    @property
    def training(self) -> list[Folder]:
        """The training shelves, or all of them in data that is only for evaluation."""
        return [f for f, split in self.shelves.items() if split == TRAIN] or list(self.shelves)

    @property
    def masks(self) -> Folder | None:
        return next((folder for folder in self.aside if names_masks(folder.name)), None)

    @property
    def candidates(self) -> list[Folder]:
        """The folders that would be the training classes."""
        return [folder for shelf in self.training for folder in self.inside(shelf)]

    def class_folders(self) -> Iterator[tuple[Folder, str]]:
        """Those of every split, but not val/images/ or test/test/, which are unsorted."""
        names = {folder.name for folder in self.candidates}
        for shelf, split in self.shelves.items():
            for folder in self.inside(shelf):
                is_unsorted = names_container(folder.name) or names_annotations(folder.name)
                if folder.name in names or not (is_unsorted or folder.name == shelf.name):
                    yield folder, split

    def describe(self, what: str) -> str:
        splits = [f"{shelf.path.relative_to(self.root.path).parts[0]}/" for shelf in self.splits]
        place = f"{what} in {self.root.path}"
        return f"{place}, split into {', '.join(splits)}" if splits else place

    def inside(self, shelf: Folder) -> list[Folder]:
        return [folder for folder in shelf.folders if folder not in self.aside]


def split_folders(root: Folder, *, may_be_flat: bool = False) -> dict[Folder, str]:
    """The folders that are splits, or none if they are classes, such as 'valid' and 'invalid'."""
    named = splits_named([folder.name for folder in root.folders])
    splits = {folder: named[folder.name] for folder in root.folders if folder.name in named}
    others = [folder for folder in root.folders if folder not in splits]
    training = [folder for folder, split in splits.items() if split == TRAIN]
    if len(splits) == 1 and others and training and training[0].images:
        are_splits = False  # Trains, among cars and planes.
    elif any(folder.folders for folder in training or splits):
        are_splits = bool(training) or not others
    else:
        names = [folder.name for folder in root.folders if folder in splits or folder.has_images()]
        is_sorted = any(folder.folders for folder in splits)
        are_splits = (
            may_be_flat and has_train_and_more(named) and (is_sorted or name_storage(names))
        )
    return (
        dict(sorted(splits.items(), key=lambda item: SPLITS.index(item[1]))) if are_splits else {}
    )


def _annotations(root: Folder) -> list[Folder]:
    """Such as masks/ and labels/ beside images/. Beside anything else they may be classes."""
    annotations = [folder for folder in root.folders if names_annotations(folder.name)]
    rest = [folder for folder in root.folders if folder not in annotations]
    return annotations if rest and all(names_container(folder.name) for folder in rest) else []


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
        if inner.folders and (is_namesake or names_container(inner.name)):
            return inner
    return split
