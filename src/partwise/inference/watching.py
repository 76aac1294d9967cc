"""Following folders, for images that a camera or a copy is still writing.

The folders are polled, since a network share sends no events, and since no event
says that a writer has finished.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from partwise.core.console import log
from partwise.core.errors import ImageError, InputError, bad_setting
from partwise.core.wording import argument
from partwise.data.decoding import decode, name_of
from partwise.data.duplicates import digest
from partwise.data.files import contents
from partwise.data.picture import Picture
from partwise.inference.engine import Engine
from partwise.inference.inputs import Pending

PAUSE = 0.1  # seconds between two listings
SETTLED = 0.5  # A file is read once it has not changed for this many seconds.
PATIENCE = 10.0  # An unreadable file is reported after this many seconds.

JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"


class Stamp(NamedTuple):
    """A file's version. Writing to the file changes its stamp, and renaming it doesn't."""

    inode: int
    size: int
    modified: int


@dataclass
class _File:
    stamp: Stamp
    since: float
    wait: float | None = SETTLED  # None once this version has its answer
    answered: bytes | None = None  # the digest of the picture that was last answered


def watched(given: Any, engine: Engine, reduce_above: int) -> Iterator[list[Pending]]:
    """The images that are in one or more folders, and then each new one, for ever."""
    folders = [given] if name_of(given) or not isinstance(given, Iterable) else list(given)
    for folder in folders:
        if not ((name := name_of(folder)) and Path(name).is_dir()):
            message = f"{argument('watch')} follows folders, and {name or 'an image'} is not one."
            raise InputError(message, kind="not_found")
    if engine.processes and engine.processes.size > 1:
        raise bad_setting(f"{argument('watch')} runs in one process. Start it without torchrun.")
    watcher = Watcher(list(map(Path, folders)), reduce_above)
    log.info("Watching %s. Ctrl-C stops it.", ", ".join(map(str, folders)))

    def arrivals() -> Iterator[list[Pending]]:
        while True:
            yield from ([image] for image in watcher.finished(time.monotonic()))
            time.sleep(max(PAUSE, watcher.listing_time))

    return arrivals()


class Watcher:
    def __init__(self, folders: Sequence[Path], reduce_above: int) -> None:
        self.listing_time = 0.0
        self._folders, self._reduce_above = folders, reduce_above
        self._files: dict[Path, _File] = {}
        self._unlisted: set[Path] = set()

    def finished(self, now: float) -> Iterator[Pending]:
        """Look once, and give each image that has become whole, oldest first."""
        started = time.monotonic()
        self._update(self._stamps(), now)
        self.listing_time = time.monotonic() - started
        due = [
            (path, file)
            for path, file in self._files.items()
            if file.wait is not None and now - file.since >= file.wait
        ]
        for path, file in sorted(due, key=lambda item: item[1].stamp.modified):
            if image := self._read(path, file):
                yield image

    def _stamps(self) -> dict[Path, Stamp]:
        stamps: dict[Path, Stamp] = {}
        unlisted, folders = set(), list(self._folders)
        while folders:
            try:
                found = contents(folder := folders.pop())
            except InputError as error:
                if folder not in self._unlisted:
                    log.warning("%s", error)
                unlisted.add(folder)
                continue
            folders += reversed(found.folders)
            stamps |= {path: stamp for path in found.images if (stamp := _stamp(path))}
        self._unlisted = unlisted
        return stamps

    def _update(self, stamps: dict[Path, Stamp], now: float) -> None:
        gone = {file.stamp: file for path, file in self._files.items() if path not in stamps}
        # Remember the files of a share that dropped out, so that they don't come back as new.
        files = {
            path: file
            for path, file in self._files.items()
            if any(map(path.is_relative_to, self._unlisted))
        }
        for path, stamp in stamps.items():
            file = gone.pop(stamp, None) or self._files.get(path) or _File(stamp, now)
            files[path] = file if file.stamp == stamp else _File(stamp, now, answered=file.answered)
        inodes = {stamp.inode for stamp in stamps.values()}
        for path, file in self._files.items():
            is_lost = path not in files and file.stamp.inode not in inodes
            if is_lost and file.wait is not None and file.answered is None:
                log.warning("%s was removed before it could be read.", path)
        self._files = files

    def _read(self, path: Path, file: _File) -> Pending | None:
        outcome: Picture | ImageError
        try:
            outcome = decode(path, reduce_above=self._reduce_above)
        except ImageError as error:
            outcome = error
        if _stamp(path) != file.stamp:
            return None  # It changed while it was read. The next listing picks it up.
        if file.wait == SETTLED and (isinstance(outcome, ImageError) or _is_unfilled_jpeg(path)):
            file.wait = PATIENCE  # Its writer may have paused.
            return None
        if isinstance(outcome, ImageError):
            file.wait = None
            return Pending(str(path), lambda: _raise(outcome))
        # Some formats can be read before their last bytes, and tags may be added afterwards.
        before, file.answered, file.wait = file.answered, digest(outcome), None
        return None if before == file.answered else Pending(str(path), lambda: outcome)


def _stamp(path: Path) -> Stamp | None:
    with suppress(OSError):
        status = path.stat()
        return Stamp(status.st_ino, status.st_size, status.st_mtime_ns)
    return None


def _is_unfilled_jpeg(path: Path) -> bool:
    """Windows gives a copy its full length first, and JPEG decodes the zeros without complaint."""
    with suppress(OSError), path.open("rb") as file:
        if file.read(2) == JPEG_START and (rest := file.read()).endswith(bytes(16)):
            return not rest.rstrip(b"\0").endswith(JPEG_END)
    return False


def _raise(error: ImageError) -> Picture:
    raise error
