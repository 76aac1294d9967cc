"""Taking each frame from its file once it is whole, and noticing those that were missed.

A file that is written again, or given a later time, is a new frame even with the same bytes. One
that is only renamed is not. A writer that closes one frame several times in quick succession looks
like one that overwrites frames, so its losses are counted too high.
"""

from collections import OrderedDict, deque
from collections.abc import Callable
from contextlib import suppress
from math import inf
from pathlib import Path
from zlib import crc32

from partwise.data.files import is_image
from partwise.inference.watching.buffer import CAPACITY, Buffer, Frame
from partwise.inference.watching.events import Events, FileEvent
from partwise.inference.watching.files import UNKNOWN, Answered, File, Files, Stamp, stamp_of
from partwise.inference.watching.listing import COARSEST_CLOCK
from partwise.inference.watching.losses import Losses
from partwise.inference.watching.versions import PATIENCE, STEADY, Version

LARGEST_COPIED = CAPACITY // 2  # A larger file, such as a slide, is read from disk in its turn.
OLD_AHEAD = 32  # A new frame waits behind at most this many of the images that were there before.
RECENT = 64  # The files that changed last are polled often, as a camera may reuse their names.
RENAME_SECONDS = 2.0  # How long a missing file has to turn up under another name.


class Capture:
    def __init__(self, events: Events, buffer: Buffer, losses: Losses) -> None:
        self.files, self.last_event = Files(), -inf
        self.recent: OrderedDict[File, None] = OrderedDict()
        self._events, self._buffer, self._losses = events, buffer, losses
        self._changing: dict[File, None] = {}  # a set that keeps its order
        self._unsorted: list[File] = []
        self._old: deque[File] = deque()
        self._waiting: OrderedDict[File, None] = OrderedDict()  # for room in the buffer
        self._missing_since: OrderedDict[File, float] = OrderedDict()

    def add_old(self, path: Path, now: float) -> None:
        """Note an image that was there at the start, without reading it."""
        if not self.files.get(path) and (stamp := stamp_of(path)):
            file = self.files.at(path)
            file.stamp, file.changed, file.has_frame = stamp, now - STEADY, True
            self.files.set_inode(file, stamp.inode)
            self._unsorted.append(file)

    def sort_old(self) -> None:
        old = sorted(self._unsorted, key=lambda file: file.stamp.modified if file.stamp else 0)
        self._old, self._unsorted = deque(old), []
        for file in old[-RECENT:]:
            self._set_recent(file)

    def look_at_changed(self, now: float) -> None:
        self._hear(now)
        for file in list(self._changing):
            if file in self.files:
                self.look_at(file.path, now)
            if file.due is None or self.files.present.get(file.path) is not file:
                self._changing.pop(file, None)

    def fill_buffer(self, now: float) -> None:
        """With the files that wait on disk: the new ones that fit, and then a few old ones."""
        while self._waiting:
            stamp = next(iter(self._waiting)).stamp
            if not self._buffer.fits(stamp.size if stamp and stamp.size <= LARGEST_COPIED else 0):
                return
            self._give_turn(self._waiting.popitem(last=False)[0], now)
        for _ in range(OLD_AHEAD - len(self._buffer)):
            if self._old and self._buffer.size < CAPACITY // 4:
                self._give_turn(self._old.popleft(), now)

    def count_missing(self, now: float, is_away: Callable[[Path], bool]) -> None:
        while self._missing_since:
            file, since = next(iter(self._missing_since.items()))
            if now < since + RENAME_SECONDS:
                return
            del self._missing_since[file]
            if is_away(file.path):
                self._missing_since[file] = now
            else:
                self._remove(file)

    def finish(self) -> int:
        """Count the last losses, and give the number of frames that are still unread on disk."""
        self._hear(0)
        for file in list(self._missing_since):
            self._remove(file)
        return sum(file.has_frame for file in self.files.present.values())

    def look_at(self, path: Path, now: float, *, has_turn: bool = False) -> None:
        if (stamp := stamp_of(path)) is None:
            self._set_missing(path, now)
            return
        file = self.files.present.get(path)
        if file is None or file.inode != stamp.inode:
            if path in self._hear(now):
                return  # An event says better than an inode where the file came from.
            file = self._identify(path, stamp)
        is_due = file.due is not None and now >= file.due
        # Where times are kept in whole seconds, the next frame may have the same stamp.
        is_coarse = stamp.modified % 10**9 == 0 and now < file.changed + COARSEST_CLOCK
        if stamp != file.stamp or is_due or (is_coarse and (file.untaken or not file.has_frame)):
            self._read(file, stamp, now, has_turn=has_turn)

    def _give_turn(self, file: File, now: float) -> None:
        if file.has_frame and self.files.present.get(file.path) is file:
            file.due = now
            self.look_at(file.path, now, has_turn=True)

    def _identify(self, path: Path, stamp: Stamp) -> File:
        if renamed := self.files.renamed_to(path, stamp):
            self._move(renamed, path)
            if renamed.stamp not in (stamp, None):
                renamed.answered = Answered()  # It may be a new file with a reused inode.
        file = self.files.at(path)
        self.files.set_inode(file, stamp.inode)
        self._missing_since.pop(file, None)
        if file.is_unread or renamed:
            self._read_soon(file)
        return file

    def _read(self, file: File, stamp: Stamp, now: float, *, has_turn: bool) -> None:
        path, content = file.path, None
        if stamp.size <= LARGEST_COPIED:
            with suppress(OSError), path.open("rb") as stream:
                content = stream.read(stamp.size)
        if stamp_of(path) != stamp or path in self._hear(now):
            self._read_soon(file)  # It changed while it was read.
            return
        version = self._examine(file, stamp, content, now)
        if version == file.taken and stamp.modified <= (file.taken_modified or 0):
            # It was only renamed, or given an earlier time, as a copy is given its source's.
            file.set_taken(version, stamp)
            return
        wait = version.seconds_to_wait(file.writer, file.taken)
        if stamp.size > LARGEST_COPIED and file.writer == "closed":
            wait = 0
        # A file is empty as soon as the next writer truncates it, and the event may come later.
        is_truncated = file.has_frame and file.writer == "closed" and stamp.size == 0
        file.has_frame = is_truncated or (version.is_complete and file.writer != "open")
        file.untaken = version
        if now < file.changed + wait:
            # Windows locks a file while it is written, and unlocking it changes no stamp.
            is_locked = content is None and stamp.size <= LARGEST_COPIED
            file.due, self._changing[file] = now if is_locked else file.changed + wait, None
        elif (self._waiting and not has_turn) or not self._buffer.fits(len(content or b"")):
            file.due, file.has_frame, self._waiting[file] = None, True, None
        else:
            is_repeat = content is not None and version == file.taken
            self._buffer.add(Frame(path, stamp, content, is_repeat, file.answered))
            file.set_taken(version, stamp)

    def _examine(self, file: File, stamp: Stamp, content: bytes | None, now: float) -> Version:
        """The content's version. If another frame was there before and is now lost, count it."""
        known = file.untaken or file.taken
        checksum = None if content is None else crc32(content)
        version = known if known.checksum == checksum else UNKNOWN
        if content is not None and version is UNKNOWN:
            version = Version.of(content)
        is_first_read = file.has_frame and file.untaken is None
        if stamp != file.stamp or (version is not known and not is_first_read):
            if file.writer == "open":
                self._note_open(file, version, now)
            elif file.stamp is not None and is_first_read:
                self._losses.add(file.path)
            else:
                file.fragment = file.fragment or file.untaken
            file.stamp, file.changed = stamp, now
            self._set_recent(file)
        if file.fragment and content is not None:
            if not file.fragment.grew_into(content):
                self._losses.add(file.last_read_at or file.path)
            file.fragment = None
        file.last_read_at = file.path
        return version

    def _note_open(self, file: File, version: Version, now: float) -> None:
        """A file that stays open is one slow frame or, if that goes on and on, many frames."""
        if now > file.opened + PATIENCE and file.versions_while_open:
            self._losses.add(file.path, file.versions_while_open)
            file.writer, file.versions_while_open = "never closes", 0
        else:
            file.versions_while_open += version.is_complete

    def _hear(self, now: float) -> set[Path]:
        """Apply the new events, and give the paths that they were about."""
        events = self._events.read()
        for event in events:
            self._apply(event, now)
            self.last_event = now
        return {event.path for event in events}

    def _apply(self, event: FileEvent, now: float) -> None:
        kind, path, source = event
        if kind == "overflow":
            for changing in self._changing:
                changing.writer, changing.due = "unknown", now
        elif kind == "moved away":
            self._set_missing(path, now)
        elif kind == "removed":
            if removed := self.files.get(path):
                self._remove(removed)
        elif self.files.get(path) or is_image(path):
            if source and (moved := self.files.get(source)):
                self._move(moved, path)
            else:
                self._follow_writer(self.files.at(path), event, now)
            self._read_soon(self.files.at(path))

    def _follow_writer(self, file: File, event: FileEvent, now: float) -> None:
        self._missing_since.pop(file, None)
        is_open = file.writer in ("open", "never closes")
        if event.kind == "moved here" or (event.kind == "written" and not is_open):
            if file.has_frame:
                self._losses.add(file.path)
            else:
                file.fragment = file.fragment or file.untaken
            file.has_frame, file.untaken, file.stamp = False, None, None
            file.writer, file.opened = "open", now
            file.is_taken_while_open, file.versions_while_open = False, 0
        if event.kind == "moved here" or (event.kind == "closed" and is_open):
            file.has_frame = file.writer == "open" and not file.is_taken_while_open
            file.writer, file.untaken, file.stamp = "closed", None, None

    def _move(self, file: File, path: Path) -> None:
        if replaced := self.files.get(path):
            self._remove(replaced)
        self.files.move(file, path)
        self._missing_since.pop(file, None)

    def _remove(self, file: File) -> None:
        if file.is_unread:
            self._losses.add(file.path)
        self._missing_since.pop(file, None)
        self._waiting.pop(file, None)
        if file in self.files:
            self.files.forget(file)

    def _set_missing(self, path: Path, now: float) -> None:
        if file := self.files.present.get(path):
            self.files.set_missing(file)
            if file.is_unread:
                self._missing_since[file] = now

    def _read_soon(self, file: File) -> None:
        file.due, self._changing[file] = -1, None

    def _set_recent(self, file: File) -> None:
        self.recent[file] = None
        self.recent.move_to_end(file)
        if len(self.recent) > RECENT:
            self.recent.popitem(last=False)
