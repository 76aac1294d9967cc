"""The annotations in a file or below a folder."""

from collections.abc import Collection, Iterator
from pathlib import Path

from partwise.data.files import Folder, absolute
from partwise.data.marks import MaskFile, Region
from partwise.data.sources.annotations.annotation import Annotation
from partwise.data.sources.folder_names import is_annotation_name


def read_annotations(path: Path, images: Collection[Path]) -> list[Annotation]:
    """`images` are the data set's own, as absolute paths."""
    return list(_mask_files(Folder(path), images))


def _mask_files(top: Folder, images: Collection[Path]) -> Iterator[Annotation]:
    for folder in top.walk():
        kind = "" if folder is top or is_annotation_name(folder.name) else folder.name
        for file in folder.images:
            if absolute(file) not in images:
                yield Annotation(file, "", (Region(kind, MaskFile(file)),))
