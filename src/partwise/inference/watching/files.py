"""What is known of each file, through renames and while it is missing."""

from collections import OrderedDict
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from partwise.inference.watching.versions import Version, Writer

FEWEST_REMEMBERED = 10_000
UNKNOWN = Version()


class Stamp(NamedTuple):
    """Writing to a file changes its stamp, and renaming it doesn't."""

    inode: int
    size: int
    modified: int  # in nanoseconds


def stamp_of(path: Path) -> Stamp | None:
    try:
        status = path.stat()
    except OSError:
        return None
    is_file = S_ISREG(status.st_mode)  # Opening a named pipe would wait for ever.
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns) if is_file else None


@dataclass(slots=True)
class Answered:
    """The digest of a file's last answered picture. Only the model's thread uses it."""

    picture: bytes | None = None


@dataclass(slots=True, eq=False)
class File:
    path: Path
    inode: int | None = None
    stamp: Stamp | None = None  # None if an event has said that the file changed
    changed: float = 0  # when that stamp was first seen
    due: float | None = None  # when to read it again, even if its stamp is the same

    has_frame: bool = False  # It holds a finished frame that has not been taken.
    untaken: Version | None = None  # what it held when it was last read, unless that was taken
    fragment: Version | None = None  # an untaken version that has since grown or been replaced
    last_read_at: Path | None = None
    taken: Version = UNKNOWN
    taken_modified: int | None = None
    answered: Answered = field(default_factory=Answered)

    writer: Writer = "unknown"
    opened: float = 0
    is_taken_while_open: bool = False
    versions_while_open: int = 0

    @property
    def is_unread(self) -> bool:
        return bool(self.has_frame or self.untaken or self.fragment) or self.taken_modified is None

    def set_taken(self, version: Version, stamp: Stamp) -> None:
        self.taken, self.taken_modified = version, stamp.modified
        self.has_frame, self.untaken, self.due = False, None, None
        self.is_taken_while_open, self.versions_while_open = self.writer == "open", 0
        if self.writer == "closed":
            self.writer = "unknown"  # The next writer may be another machine.


class Files:
    """Missing files are remembered, so that a share which drops out and returns repeats no row."""

    def __init__(self) -> None:
        self.present: dict[Path, File] = {}
        self._missing: OrderedDict[Path, File] = OrderedDict()
        self._by_inode: dict[int | None, File] = {}
        self._most_present = FEWEST_REMEMBERED

    def __contains__(self, file: File) -> bool:
        return self.get(file.path) is file

    def get(self, path: Path) -> File | None:
        return self.present.get(path) or self._missing.get(path)

    def at(self, path: Path) -> File:
        file = self.present[path] = self.get(path) or File(path)
        self._missing.pop(path, None)
        return file

    def renamed_to(self, path: Path, stamp: Stamp) -> File | None:
        """The file that had this inode under a name which no longer has it.

        A new file may have been given the inode of a removed one. Only the content can tell.
        """
        file, here = self._by_inode.get(stamp.inode), self.get(path)
        if file is None or file is here:
            return None
        if here and here.stamp == stamp._replace(inode=here.inode or 0):
            return None  # A share that is mounted again may number its files afresh.
        there = stamp_of(file.path)
        return None if there and there.inode == stamp.inode else file

    def set_inode(self, file: File, inode: int | None) -> None:
        if self._by_inode.get(file.inode) is file:
            del self._by_inode[file.inode]
        file.inode = inode
        if inode:  # Some file systems give every file 0.
            self._by_inode[inode] = file

    def move(self, file: File, path: Path) -> None:
        self._unlist(file)
        file.path, self.present[path] = path, file

    def set_missing(self, file: File) -> None:
        self._most_present = max(self._most_present, len(self.present))
        self._missing[file.path] = self.present.pop(file.path)
        if len(self._missing) > self._most_present:
            self.forget(next(iter(self._missing.values())))

    def forget(self, file: File) -> None:
        self._unlist(file)
        self.set_inode(file, None)

    def _unlist(self, file: File) -> None:
        self.present.pop(file.path, None)
        self._missing.pop(file.path, None)
