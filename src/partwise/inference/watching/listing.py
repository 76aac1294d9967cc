"""Finding the names that come and go in folders, a little at a time."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from math import inf
from pathlib import Path

from partwise.core.console import log
from partwise.data.files import is_folder, is_ignored, is_image, is_link_loop
from partwise.inference.watching.events import Events

COARSEST_CLOCK = 2.0  # FAT keeps times to two seconds, so a change within them may not show.
RELIST = 5.0  # Some shares never update a folder's time, so each is listed this often anyway.
BATCH = 200  # entries


@dataclass
class _Folder:
    identity: tuple[int, int] | None = None  # its device and inode, when it last had entries
    modified: int | None = None
    changed: float = -inf
    listed: float = -inf
    is_away: bool = False
    files: set[str] = field(default_factory=set)
    subfolders: dict[str, "_Folder"] = field(default_factory=dict)


class Listing:
    def __init__(self, roots: Sequence[Path], events: Events) -> None:
        self._roots = {root: _Folder() for root in roots}
        self._events = events

    def is_away(self, path: Path) -> bool:
        """Whether the watched folder that holds this path has dropped out."""
        return any(root.is_away and path.is_relative_to(at) for at, root in self._roots.items())

    def changes(self, now: float) -> Iterator[Path | None]:
        """Go through the folders once, and give the images that came or went.

        None comes in between, so that the caller can pause anywhere in a large folder.
        """
        pending = list(self._roots.items())
        while pending:
            path, folder = pending.pop()
            try:
                yield from self._changes_in(path, folder, now)
            except OSError as error:
                if path in self._roots or not isinstance(error, FileNotFoundError):
                    _drop_out(folder, f"Can't list {path}: {error.strerror}.")
                yield from self._gone(path, folder)
            pending += [(path / name, below) for name, below in folder.subfolders.items()]
            yield None

    def _changes_in(self, path: Path, folder: _Folder, now: float) -> Iterator[Path | None]:
        status = path.stat()
        if status.st_mtime_ns != folder.modified:
            folder.modified, folder.changed = status.st_mtime_ns, now
        if folder.listed > folder.changed + COARSEST_CLOCK and now < folder.listed + RELIST:
            return
        self._events.follow(path)  # First, so that no file slips in between the two.
        folder.listed = now
        names: set[str] = set()
        with os.scandir(path) as entries:
            while batch := {entry.name: entry for entry in islice(entries, BATCH)}:
                names.update(batch)
                for name in sorted(set(batch) - folder.files):
                    yield _added(path, folder, batch[name])
                yield None
        identity = status.st_dev, status.st_ino
        if names or folder.identity in (None, identity):
            folder.identity, folder.is_away = identity, False
        elif path in self._roots:
            _drop_out(folder, f"{path} was replaced by an empty folder.")
        for name in folder.files - names:
            folder.files.remove(name)
            yield path / name
        for name in folder.subfolders.keys() - names:
            yield from self._gone(path / name, folder.subfolders.pop(name))

    def _gone(self, path: Path, folder: _Folder) -> Iterator[Path]:
        self._events.leave(path)
        folder.modified = None
        while folder.files:
            yield path / folder.files.pop()
        while folder.subfolders:
            name, below = folder.subfolders.popitem()
            yield from self._gone(path / name, below)


def _added(parent: Path, folder: _Folder, entry: os.DirEntry[str]) -> Path | None:
    if is_ignored(entry.name) or entry.name in folder.subfolders:
        return None
    path = parent / entry.name
    if is_folder(entry):
        if not is_link_loop(path):
            folder.subfolders[entry.name] = _Folder()
        return None
    # A file without an extension is told by its content, which it may not have yet.
    if (is_wanted := is_image(path)) or path.suffix[1:2].isalpha():
        folder.files.add(entry.name)
    return path if is_wanted else None


def _drop_out(folder: _Folder, cause: str) -> None:
    if not folder.is_away:
        log.warning(
            "%s If a network share is disconnected, watching resumes when it is back.", cause
        )
    folder.is_away = True
