"""Writing files so that a crash or a full disk loses nothing."""

import contextlib
import mmap
import os
import re
import secrets
import shutil
import tempfile
import time
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from partwise.core.errors import InputError

PARTIAL_SUFFIX = ".partial"
LARGEST_IN_MEMORY = 1 << 24
SECONDS_UNTIL_ABANDONED = 24 * 3600
_PARTIAL_NAME = re.compile(r"\.[0-9a-f]{32}" + re.escape(PARTIAL_SUFFIX))
_IN_USE = (5, 32)  # Windows' codes for "access is denied" and "used by another process"
_PAUSES = (0.02, 0.1, 0.4, 1.5)


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Replace `path` in one step. `durable` also waits until a power cut can't lose it."""
    with partial_beside(path) as partial:
        partial.write_bytes(content)
        if durable:
            flush_to_disk(partial)
        with contextlib.suppress(OSError):  # Whoever could read the old file can read the new one.
            shutil.copymode(path, partial)
        move(partial, path)


@contextlib.contextmanager
def partial_beside(path: Path) -> Iterator[Path]:
    """A hidden name under which to write a file or folder that will become `path`.

    A killed run can't delete its own, so the next one does: at once if that was for the same
    path, and otherwise after a day. Of two runs that write one path at once, the first may fail.
    """
    tag = f".{zlib.crc32(os.fsencode(path.name)):08x}"
    partial = path.with_name(tag + secrets.token_hex(12) + PARTIAL_SUFFIX)
    for other in _partials_in(path.parent):
        with contextlib.suppress(OSError):
            age = time.time() - other.stat().st_mtime
            if other.name.startswith(tag) or age > SECONDS_UNTIL_ABANDONED:
                _delete(other.rename(partial))  # Renamed first, so that no one publishes half.
    try:
        yield partial
    except OSError as error:
        if error.filename == str(partial):
            error.filename = str(path)
        raise
    finally:
        _delete(partial)


def _partials_in(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:  # A Path for each of thousands would be slow.
            return [Path(entry) for entry in entries if _PARTIAL_NAME.fullmatch(entry.name)]
    except OSError:
        return []


def _delete(path: Path) -> None:
    with contextlib.suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def move(source: Path, target: Path) -> None:
    """Rename a file or folder, over a file if one is there.

    Windows refuses while either is open, as a new file often is for a moment, in a virus scanner.
    """
    for pause in (*_PAUSES, None):
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _IN_USE:
                raise
            if pause is None:
                cause = "It is read-only, or open in another program. Close it there"
                raise PermissionError(error.errno, cause, str(source)) from error
            time.sleep(pause)


def is_inside(path: Path, folder: Path) -> bool:
    """Also if they differ in case or in how accents are composed, where the disk ignores that."""
    path, folder = path.expanduser().resolve(), folder.expanduser().resolve()
    start = Path(*path.parts[: len(folder.parts)])
    # Some network drives call all their files the same one, so the names must agree too.
    spellings = {unicodedata.normalize("NFD", str(name)).casefold() for name in (start, folder)}
    with contextlib.suppress(OSError):
        return start == folder or (len(spellings) == 1 and start.samefile(folder))
    return False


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


def mapped(path: Path, dtype: DTypeLike) -> np.ndarray:
    """A scratch file's values, for one read. A mapping that was kept would hold every page that it
    had touched in the process's memory, and Windows couldn't delete the file."""
    with path.open("rb", buffering=0) as file:  # np.memmap would resolve the path each time.
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), dtype)
