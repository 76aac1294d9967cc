"""A folder per class, optionally inside a folder per split."""

from pathlib import Path

from partwise.data.dataset import Listing
from partwise.data.files import contents, describe_skipped, images_below
from partwise.data.images import ListedImages
from partwise.data.names import SPLITS, TRAIN, fold, split_named
from partwise.data.problems import Problem
from partwise.data.sources.cells import TABLE_SUFFIXES
from partwise.data.sources.sidecar import apply_sidecar
from partwise.data.sources.table import TableOptions
from partwise.errors import InputError
from partwise.wording import counted, quoted, some


def unwrapped(folder: Path) -> Path:
    """Step inside the lone wrapper folders that unpacking an archive leaves."""
    while len((outer := contents(folder)).folders) == 1 and not _split_folders(outer.folders):
        inner = contents(outer.folders[0])
        if inner.images and len(inner.folders) < 2:  # A lone class, not a wrapper.
            break
        if not inner.folders and not inner.others:
            break
        folder = outer.folders[0]
    return folder


def list_folders(root: Path, options: TableOptions) -> Listing:
    top = contents(root)
    if not top.folders:
        raise InputError(_no_class_folders(root, top.images, top.others), kind="no_images")
    split_folders = _split_folders(top.folders)
    paths: list[str] = []
    tables: list[Path] = []
    listing = Listing(ListedImages(paths), [], [], f"class folders in {root}")
    unlabelled, skipped = ([*top.images], [*top.others]) if split_folders else ([], [])
    for folder in split_folders or [root]:
        split = (split_folders and split_named(folder.name)) or TRAIN
        found = contents(_inside_namesake(folder) if split_folders else folder)
        unlabelled += found.images
        skipped += found.others
        tables += _tables_beside(folder) if found.folders else []
        for class_folder in found.folders:
            images = [str(path) for path in images_below(class_folder, skipped)]
            paths += images
            listing.labels += [class_folder.name] * len(images)
            listing.splits += [split] * len(images)
            if split == TRAIN:
                listing.class_folders.append(class_folder.name)

    if split_folders:
        listing.layout += f", split into {', '.join(f'{f.name}/' for f in split_folders)}"
    for table in tables:
        apply_sidecar(listing, table, options)
    skipped = [path for path in skipped if path not in tables]
    ignored = [folder for folder in top.folders if split_folders and folder not in split_folders]
    listing.problems += _left_out(unlabelled, skipped, ignored)
    if not split_folders and len(top.folders) > 1 and all(map(_is_split, top.folders)):
        message = (
            f"{quoted([folder.name for folder in top.folders])} hold no class folders, so they "
            "are taken as classes. If they are splits, give a table of paths and labels."
        )
        listing.problems.append(Problem("splits_as_classes", (str(root),), message))
    return listing


def _is_split(folder: Path) -> bool:
    return split_named(folder.name) is not None


def _split_folders(folders: list[Path]) -> list[Path]:
    """The folders that are splits, or none if they are classes, such as 'valid' and 'invalid'."""
    named = [folder for folder in folders if _is_split(folder)]
    training = [folder for folder in named if split_named(folder.name) == TRAIN]
    if not training and len(named) < len(folders):
        return []
    inside = [contents(folder) for folder in training or named]
    if not any(found.folders for found in inside):
        return []
    if len(named) == 1 < len(folders) and inside[0].images:  # Trains, among cars and planes.
        return []
    return sorted(named, key=lambda folder: SPLITS.index(split_named(folder.name) or TRAIN))


def _inside_namesake(folder: Path) -> Path:
    """train.zip, unpacked into a folder of its own, leaves train/train/."""
    inner = contents(folder).folders
    if len(inner) == 1 and fold(inner[0].name) == fold(folder.name):
        return inner[0] if contents(inner[0]).folders else folder
    return folder


def _tables_beside(folder: Path) -> list[Path]:
    if not _is_split(folder):
        return []
    tables = (folder.with_suffix(suffix) for suffix in TABLE_SUFFIXES)
    return [table for table in tables if table.is_file()]


def _left_out(unlabelled: list[Path], skipped: list[Path], ignored: list[Path]) -> list[Problem]:
    problems = []
    if paths := tuple(map(str, unlabelled)):
        message = f"Left out {counted(len(paths), 'image')} in no class folder: {some(paths)}."
        problems.append(Problem("unlabelled", paths, message))
    if paths := tuple(map(str, skipped)):
        problems.append(Problem("not_images", paths, describe_skipped(skipped)))
    if paths := tuple(map(str, ignored)):
        message = f"Left out {counted(len(paths), 'folder')} beside the splits: {some(paths)}."
        problems.append(Problem("ignored_folder", paths, message))
    return problems


def _no_class_folders(root: Path, images: list[Path], others: list[Path]) -> str:
    held = f"{counted(len(images), 'image')} but no class folders" if images else "no images"
    message = f"{root} holds {held}. Put each class's images in a folder named after it"
    if sources := [path for path in others if path.suffix.lower() in (*TABLE_SUFFIXES, ".npz")]:
        return f"{message}, or give the path of {sources[0]}."
    return f"{message}, or give a table of paths and labels."
