"""An .npz file with Keras's or MedMNIST's names, read without ever unpickling."""

import zipfile
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from partwise.core.errors import InputError
from partwise.core.notices import Notice
from partwise.core.wording import quoted
from partwise.data.dataset import Listing
from partwise.data.names import SPLITS, TRAIN, split_named
from partwise.data.sources.arrays import bad_array, list_arrays, read_values
from partwise.data.sources.options import TableOptions

_LABELS_WORD = {"x": "y", "images": "labels"}


def list_npz(path: Path, options: TableOptions) -> Listing:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _list_archive(archive, path, options)
        except InputError:
            raise
        except Exception as error:  # zipfile, zlib and NumPy each raise other types.
            cause = (
                f"it is damaged, or isn't an .npz file ({error}). Save it again with numpy.savez."
            )
            raise bad_array(path, cause) from error


def _list_archive(archive: zipfile.ZipFile, path: Path, options: TableOptions) -> Listing:
    members = {info.filename.removesuffix(".npy").lower(): info for info in archive.infolist()}
    pairs = {name: pair for name in members if (pair := _labels_and_split(name))}
    if not pairs:
        raise bad_array(
            path,
            f"it holds {quoted(members, 10) or 'nothing'}. Name the arrays x_train, y_train, "
            "x_test and y_test, or train_images, train_labels and so on.",
        )
    parts = []
    for images, (labels, split) in sorted(pairs.items(), key=lambda p: SPLITS.index(p[1][1])):
        if labels not in members:
            raise bad_array(path, f"it has '{images}' but no '{labels}'. Save the labels too.")
        stack, values = (_read(archive, members[name], path) for name in (images, labels))
        parts.append(list_arrays(stack, values, images, split, multi_label=options.multi_label))
    listing = Listing.chain(parts, f"arrays {', '.join(pairs)} in {path}")
    if unused := sorted(members.keys() - pairs.keys() - {labels for labels, _ in pairs.values()}):
        message = f"{path} also holds {quoted(unused)}, which partwise doesn't use."
        listing.problems.append(Notice("ignored_array", message, (str(path),)))
    return listing


def _labels_and_split(name: str) -> tuple[str, str] | None:
    """For an array of images such as 'x_test': ('y_test', 'test')."""
    words = name.split("_")
    rest = [word for word in words if word not in _LABELS_WORD]
    split = split_named("_".join(rest)) if rest else TRAIN
    if len(rest) != len(words) - 1 or split is None:
        return None
    return "_".join(_LABELS_WORD.get(word, word) for word in words), split


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> np.ndarray:
    name = f"{path}, {member.filename}"
    with archive.open(member) as stream:
        first_version = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(stream)
        if dtype.hasobject:
            raise bad_array(
                name,
                "it holds pickled objects, which could run code and are never loaded. "
                "Save plain arrays of numbers or strings.",
            )
        values = read_values(stream, shape, dtype, member.file_size, name)
    return values.reshape(shape, order="F" if fortran_order else "C")
