"""SVHN's cropped digits: train_32x32.mat and test_32x32.mat."""

import re
from pathlib import Path

import numpy as np

from partwise.core.errors import InputError
from partwise.core.notices import Notice
from partwise.data.dataset import Listing
from partwise.data.limits import Limits
from partwise.data.names import SPLITS, TRAIN, split_named
from partwise.data.sources.arrays import bad_array, list_arrays

_NAME = re.compile(r"(train|test|extra)_32x32\.mat", re.IGNORECASE)


def mat_files(files: list[Path]) -> list[Path]:
    return [file for file in files if _NAME.fullmatch(file.name)]


def list_mat(files: list[Path]) -> Listing:
    """extra_32x32.mat, with half a million digits, is read only if it is the only file given."""
    extra = [file for file in files if file.name.lower().startswith("extra") and len(files) > 1]
    used = sorted(set(files) - set(extra), key=lambda file: SPLITS.index(_split_of(file)))
    parts = [list_arrays(*_read(file), str(file), _split_of(file)) for file in used]
    listing = Listing.chain(parts, f"SVHN files in {files[0].parent}")
    for file in extra:
        message = f"Left out {file}, which is very large. To use it, give it alone as the data."
        listing.problems.append(Notice("ignored_array", message, (str(file),)))
    return listing


def _split_of(file: Path) -> str:
    return split_named(file.stem.split("_")[0]) or TRAIN


def _read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    from scipy.io import loadmat, whosmat

    try:
        shapes = {name: shape for name, shape, _ in whosmat(path)}
        if len(shapes.get("X", ())) not in (3, 4) or "y" not in shapes:
            raise bad_array(
                path,
                "it lacks SVHN's arrays X (height × width × 3 × images) and y. If it was cut "
                "short, copy it again. Otherwise save the images and labels under those names.",
            )
        limits = Limits.from_environment()
        if np.prod(shapes["X"], dtype=float) > limits.max_array_bytes:
            message = f"{path} is too large; {limits.describe('max_array_bytes')}."
            raise InputError(message, kind="too_large")
        arrays = loadmat(path, variable_names=("X", "y"))
        images, labels = arrays["X"], arrays["y"].ravel().astype(np.int64)
    except (InputError, PermissionError):
        raise
    except Exception as error:  # SciPy's parser raises a dozen kinds.
        cause = f"it is damaged, or isn't a MATLAB 5 file ({error}). Copy or download it again."
        raise bad_array(path, cause) from error
    # MATLAB drops a last axis of 1, and SVHN stores the digit 0 as 10.
    stack = np.moveaxis(images.reshape(*images.shape[:3], -1), 3, 0)
    return stack, np.where(labels == 10, 0, labels)
