"""The ways to take labels from the names of folders or files. `layout` chooses among them."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from partwise.core.errors import InputError
from partwise.core.wording import quoted, some
from partwise.data.dataset import Listing
from partwise.data.files import Folder
from partwise.data.images import ListedImages
from partwise.data.names import TRAIN, casefold, split_named
from partwise.data.sources.folder_names import label_in
from partwise.data.sources.masks import find_masks
from partwise.data.sources.tree import FolderTree


class _Labelled(NamedTuple):
    """All images below the folder have this label and split."""

    folder: Folder
    label: str
    split: str


def by_folders(tree: FolderTree, splits_in_names: Mapping[str, tuple[str, str]] = {}) -> Listing:
    """cat/1.jpg, or cat_test/1.jpg where `splits_in_names` gives that folder's class and split."""
    folders = [
        _Labelled(folder, *splits_in_names.get(folder.name, (folder.name, split)))
        for folder, split in tree.class_folders()
    ]
    return _listing(folders, tree, "class folders")


def by_subfolders(tree: FolderTree) -> Listing:
    """fold1/cat/1.jpg"""
    folders = [
        _Labelled(folder, folder.name, split)
        for outer, split in tree.class_folders()
        for folder in outer.folders
    ]
    outer_names = quoted([folder.name for folder in tree.candidates])
    return _listing(folders, tree, f"class folders within {outer_names}")


def by_folders_of_splits(tree: FolderTree) -> Listing:
    """cat/train/1.jpg"""
    folders = [
        _Labelled(folder, outer.name, split_named(folder.name) or TRAIN)
        for outer in tree.candidates
        for folder in outer.folders
    ]
    return _listing(folders, tree, "class folders, each with its own splits,")


def by_names(tree: FolderTree) -> Listing:
    """cat.1.jpg. A split whose names give no training class is left out, as unlabelled."""
    folders = [_Labelled(parent, "", split) for parent, split in tree.class_parents.items()]
    listing = _listing(folders, tree, "classes in the names of the files")
    names = listing.names()
    listing.labels, listing.class_folders = [label_in(Path(name).stem) for name in names], []
    rows = list(zip(listing.labels, listing.splits, strict=True))
    first = tree.class_parents[tree.training[0]]
    classes = {label for label, split in rows if label and split == first}
    labelled_splits = {first, *(split for label, split in rows if label in classes)}
    kept = [row for row, split in enumerate(listing.splits) if split in labelled_splits]
    if nameless := [names[row] for row in kept if not listing.labels[row]]:
        message = f"There is no class in the name of {some(nameless)}. Name each like cat.1.jpg."
        raise InputError(message, kind="bad_labels")
    return Listing.join([(listing, kept)], listing.layout)


def as_one_class(tree: FolderTree, name: str) -> Listing:
    """Give every training image this class. Held-out images keep the class of their folder."""
    old_names = {casefold(folder.name) for folder in tree.candidates}
    folders = [_Labelled(parent, name, tree.class_parents[parent]) for parent in tree.training]
    folders += [
        _Labelled(folder, name if casefold(folder.name) in old_names else folder.name, split)
        for folder, split in tree.class_folders()
        if split != folders[0].split
    ]
    return _listing(folders, tree, f"images of the class '{name}'")


def _listing(folders: list[_Labelled], tree: FolderTree, what: str) -> Listing:
    def below(top: Folder) -> list[Path]:
        return [image for folder in top.walk(tree.excluded.__contains__) for image in folder.images]

    found = [(below(entry.folder), entry) for entry in folders]
    masks, problems = find_masks([path for paths, _ in found for path in paths], tree.root.path)
    names: list[str] = []
    listing = Listing(ListedImages(names), [], [], tree.describe(what), problems=problems)
    for paths, (_, label, split) in found:
        kept = [str(path) for path in paths if not masks or path not in masks]
        names += kept
        listing.labels += [label] * len(kept)
        listing.splits += [split] * len(kept)
        listing.masks += [path for path in paths if path in masks] if masks else []
        if split == TRAIN and (kept or not paths):
            listing.class_folders.append(label)
    return listing
