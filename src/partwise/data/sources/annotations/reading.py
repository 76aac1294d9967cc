"""Finding the masks and the files of annotations below a folder, and reading them."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from itertools import islice
from pathlib import Path

from partwise.core.errors import InputError
from partwise.data.files import Folder, absolute
from partwise.data.marks import Annotation
from partwise.data.names import casefold
from partwise.data.sources.annotations import coco, xml, yolo
from partwise.data.sources.annotations.label_map import colour_names, read_coloured_mask
from partwise.data.sources.annotations.parsing import parsing
from partwise.data.sources.folder_names import is_mask_folder_name, is_storage_name
from partwise.data.sources.masks import are_flat

FORMATS = "COCO JSON, Pascal VOC, YOLO or CVAT XML"

_RECOGNISERS = {".json": coco.is_coco, ".xml": xml.is_annotation_xml, ".txt": yolo.is_yolo}
_FILES_SAMPLED = 12


def read_annotations(source: Path, images: Collection[str]) -> list[Annotation]:
    """All that a file or folder says, which the user gave for these images."""
    if source.suffix.lower() in yolo.CONFIG_SUFFIXES:
        source = source.parent
    if not source.is_dir():
        require_annotation_file(source)
        return read_files([source])
    top = Folder(source)
    files, folders = annotation_files(list(top.walk()), images), mask_folders([top])
    masks = images_below(folders if files or folders else [top])
    return read_files(files) + read_masks(without(masks, images), source)


def require_annotation_file(file: Path) -> None:
    with parsing(file, "text"):
        if not ((recognises := _RECOGNISERS.get(file.suffix.lower())) and recognises(file)):
            message = (
                f"{file} is in a format that partwise doesn't read. Export {FORMATS}, or a folder "
                "of masks."
            )
            raise InputError(message, kind="unknown_layout")


def read_files(files: Iterable[Path]) -> list[Annotation]:
    annotations, texts = list[Annotation](), list[Path]()
    for file in files:
        match file.suffix.lower():
            case ".json":
                annotations += coco.read_coco(file)
            case ".xml":
                annotations += xml.read_xml(file)
            case _:
                texts.append(file)
    return annotations + yolo.read_yolo(texts)


def read_masks(files: Iterable[Path], root: Path) -> list[Annotation]:
    """A mask's colours name its kinds, or else its folder does, as in ground_truth/scratch/."""
    names_in = cache(colour_names)

    def read(file: Path) -> Annotation:
        home = file.parent
        coloured = read_coloured_mask(file, names) if (names := names_in(home)) else None
        kind = "" if home == root or is_storage_name(home.name) else home.name
        return coloured or Annotation.of_mask(file, kind)

    return list(map(read, files))


def annotation_files(folders: Sequence[Folder], images: Iterable[str | Path]) -> list[Path]:
    """A file that is named after an image counts even if it is empty or damaged."""
    found = list[Path]()
    for suffix, recognises in _RECOGNISERS.items():
        groups = [[f for f in folder.others if f.suffix.lower() == suffix] for folder in folders]
        if suffix == ".json":  # With more, each describes one image, which COCO's never does.
            groups = [files for files in groups if len(files) <= _FILES_SAMPLED]
        samples = (islice(filter(_has_content, files), _FILES_SAMPLED) for files in groups)
        if known := {file for sample in samples for file in sample if _passes(recognises, file)}:
            stems = set() if suffix == ".json" else {casefold(Path(i).stem) for i in images}
            found += [
                file
                for files in groups
                for file in files
                if file in known or casefold(file.stem) in stems or _passes(recognises, file)
            ]
    return found


def mask_folders(folders: Iterable[Folder]) -> list[Folder]:
    """The outermost that are named for masks and hold some: 'mask' may also be a class."""
    found = []
    for folder in folders:
        if folder.is_unreadable():
            continue
        images = images_below([folder]) if is_mask_folder_name(folder.name) else []
        found += [folder] if images and are_flat(images) else mask_folders(folder.folders)
    return found


def images_below(folders: Iterable[Folder]) -> list[Path]:
    # The numbers in a trimap stand for object, background and border, so all would count as marked.
    below = (f for top in folders for f in top.walk(lambda f: casefold(f.name) == "trimaps"))
    return [image for folder in below for image in folder.images]


def without(files: list[Path], images: Iterable[str]) -> list[Path]:
    taken = set(map(absolute, images)) if files else set()
    return [file for file in files if absolute(file) not in taken]


def described(annotations: Sequence[Annotation]) -> str:
    """Such as 'masks in ground_truth/'."""
    files = {absolute(annotation.file) for annotation in annotations}
    are_masks = all(annotation.is_mask for annotation in annotations)
    if len(files) == 1 and not are_masks:
        return f"annotations in {files.pop().name}"
    home = Path(os.path.commonpath({file.parent for file in files}))
    home = next((f for f in (home, home.parent) if is_mask_folder_name(f.name)), home)
    return f"{'masks' if are_masks else 'annotations'} in {home.name}/"


def _has_content(file: Path) -> bool:
    return _passes(lambda path: path.stat().st_size > 0, file)


def _passes(test: Callable[[Path], bool], file: Path) -> bool:
    try:
        return file.is_file() and test(file)
    except OSError:
        return False
