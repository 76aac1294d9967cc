"""Writing files so that a crash or a full disk loses nothing."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from partwise.errors import InputError

PARTIAL_SUFFIX = ".partial"
LARGEST_IN_MEMORY = 1 << 24


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Replace `path` in one step. `durable` also waits until a power cut can't lose it."""
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        partial.write_bytes(content)
        if durable:
            flush_to_disk(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def flush_to_disk(path: Path) -> None:
    # Windows flushes only a file that is open for writing.
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def spilled(chunks: Iterable[bytes]) -> np.ndarray:
    """The bytes as one array. A large one maps a temporary file, whose memory can be reclaimed."""
    with tempfile.SpooledTemporaryFile(LARGEST_IN_MEMORY) as file:
        # Not through the map, where a full disk kills the process instead of raising OSError.
        size = sum(map(file.write, chunks))
        if size > LARGEST_IN_MEMORY:
            file.flush()
            return np.asarray(np.memmap(file, np.uint8, "r+"))
        file.seek(0)
        return np.frombuffer(bytearray(file.read()), np.uint8)


def require_space(folder: Path, needed: int, purpose: str, remedy: str) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"{purpose} needs {human_size(needed)}, but the disk of {folder} has only "
            f"{human_size(free)} free. {remedy}",
            kind="no_space",
        )


def human_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"
