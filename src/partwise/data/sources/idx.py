"""IDX files, plain or gzipped, under MNIST's names."""

import gzip
import re
import struct
import zlib
from pathlib import Path
from typing import IO, cast

import numpy as np

from partwise.data.dataset import Listing
from partwise.data.names import SPLITS, TEST, TRAIN, split_named
from partwise.data.sources.arrays import bad_array, list_arrays, read_values

_NAME = re.compile(r"(.*?)(images|labels)[-._]idx\d[-._]ubyte(\.gz)?", re.IGNORECASE)
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_DEFLATE_BEST_RATIO = 1032


def is_idx(path: Path) -> bool:
    return _NAME.fullmatch(path.name) is not None


def image_files(files: list[Path]) -> list[Path]:
    """One IDX file per set of images, which may lie there both packed and unpacked."""
    names = [name for file in files if (name := _NAME.fullmatch(file.name))]
    first_of_set = {name[1]: name[0] for name in reversed(names)}
    return [file for file in files if file.name in first_of_set.values()]


def list_idx(files: list[Path]) -> Listing:
    """List the sets that these files belong to; each may be a set's images or its labels."""
    parts = []
    for file in sorted(files, key=lambda file: SPLITS.index(_split_of(file))):
        images, labels = _partner(file, "images"), _partner(file, "labels")
        parts.append(list_arrays(read_idx(images), read_idx(labels), str(images), _split_of(file)))
    return Listing.chain(parts, f"IDX files in {files[0].parent}")


def read_idx(path: Path) -> np.ndarray:
    size = path.stat().st_size
    with path.open("rb") as file:
        if not file.peek(2).startswith(b"\x1f\x8b"):  # Browsers unpack files and keep the .gz.
            return _parse(file, size, path)
        try:
            with gzip.open(file) as unpacked:
                return _parse(cast("IO[bytes]", unpacked), size * _DEFLATE_BEST_RATIO, path)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            cause = f"it is truncated or damaged ({error}). Copy or download it again."
            raise bad_array(path, cause) from error


def _parse(stream: IO[bytes], at_most: int, path: Path) -> np.ndarray:
    not_idx = bad_array(path, "it doesn't start with an IDX header. Copy or download it again.")
    try:
        zeros, type_code, axes = struct.unpack(">HBB", stream.read(4))
        shape = struct.unpack(f">{axes}I", stream.read(4 * axes))
    except struct.error:
        raise not_idx from None
    if zeros or type_code not in _TYPES or not 1 <= axes <= 4:
        raise not_idx
    return read_values(stream, shape, np.dtype(_TYPES[type_code]), at_most, path).reshape(shape)


def _prefix(file: Path) -> str:
    return _NAME.sub(r"\1", file.name)


def _split_of(file: Path) -> str:
    words = re.split(r"[-._]", _prefix(file).lower())
    splits = (TEST if word == "t10k" else split_named(word) for word in words)
    return next(filter(None, splits), TRAIN)


def _partner(file: Path, role: str) -> Path:
    for other in [file, *sorted(file.parent.iterdir())]:
        name = _NAME.fullmatch(other.name)
        if name and (name[1], name[2].lower()) == (_prefix(file), role) and other.is_file():
            return other
    expected = f"{_prefix(file)}{role}-idx{3 if role == 'images' else 1}-ubyte"
    raise bad_array(file, f"its {role} are missing. Put {expected} beside it.")
