"""The ways in which folders, or files' names, can give labels. `layout` chooses among them."""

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
from partwise.data.sources.outline import Outline


class _Held(NamedTuple):
    """All images below the folder have this label and split."""

    folder: Folder
    label: str
    split: str


def by_folders(outline: Outline) -> Listing:
    """cat/1.jpg"""
    held = [_Held(folder, folder.name, split) for folder, split in outline.class_folders()]
    return _listing(held, outline, "class folders")


def by_subfolders(outline: Outline) -> Listing:
    """fold1/cat/1.jpg"""
    held = [
        _Held(folder, folder.name, split)
        for outer, split in outline.class_folders()
        for folder in outer.folders
    ]
    outer_names = quoted([folder.name for folder in outline.candidates])
    return _listing(held, outline, f"class folders within {outer_names}")


def by_folders_of_splits(outline: Outline) -> Listing:
    """cat/train/1.jpg"""
    held = [
        _Held(folder, outer.name, split_named(folder.name) or TRAIN)
        for outer in outline.candidates
        for folder in outer.folders
    ]
    return _listing(held, outline, "class folders, each with its own splits,")


def by_names(outline: Outline) -> Listing:
    """cat.1.jpg. A split whose names give no training class is left out, as unlabelled."""
    held = [_Held(shelf, "", split) for shelf, split in outline.shelves.items()]
    listing = _listing(held, outline, "classes in the names of the files")
    names = listing.names()
    listing.labels, listing.class_folders = [label_in(Path(name).stem) for name in names], []
    rows = list(zip(listing.labels, listing.splits, strict=True))
    first = outline.shelves[outline.training[0]]
    classes = {label for label, split in rows if label and split == first}
    labelled = {first, *(split for label, split in rows if label in classes)}
    kept = [row for row, split in enumerate(listing.splits) if split in labelled]
    if nameless := [names[row] for row in kept if not listing.labels[row]]:
        message = f"There is no class in the name of {some(nameless)}. Name each like cat.1.jpg."
        raise InputError(message, kind="bad_labels")
    return Listing.join([(listing, kept)], listing.layout)


def as_one_class(outline: Outline, name: str) -> Listing:
    """Every training image has that class. Held-out class folders keep their own."""
    old_names = {casefold(folder.name) for folder in outline.candidates}
    held = [_Held(shelf, name, outline.shelves[shelf]) for shelf in outline.training]
    held += [
        _Held(folder, name if casefold(folder.name) in old_names else folder.name, split)
        for folder, split in outline.class_folders()
        if split != held[0].split
    ]
    return _listing(held, outline, f"images of the class '{name}'")


def _listing(folders: list[_Held], outline: Outline, what: str) -> Listing:
    def below(top: Folder) -> list[Path]:
        return [image for folder in top.walk(outline.aside.__contains__) for image in folder.images]

    found = [(below(held.folder), held) for held in folders]
    masks, problems = find_masks([path for paths, _ in found for path in paths], outline.root.path)
    names: list[str] = []
    listing = Listing(ListedImages(names), [], [], outline.describe(what), problems=problems)
    for paths, (folder, label, split) in found:
        kept = [str(path) for path in paths if not masks or path not in masks]
        names += kept
        listing.labels += [label] * len(kept)
        listing.splits += [split] * len(kept)
        if paths and not kept:
            listing.masks = folder.path
        elif split == TRAIN:
            listing.class_folders.append(label)
    return listing
