"""Linux's file events, which say when a writer has finished and miss no frame.

Other systems' events don't say that, and a network share sends none, so nothing relies on these.
"""

from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from partwise.core.console import log
from partwise.data.files import is_ignored

Kind = Literal["written", "closed", "moved here", "moved away", "removed", "overflow"]


class FileEvent(NamedTuple):
    kind: Kind
    path: Path
    source: Path | None = None  # of a file that was moved here from a watched folder


class Events:
    """Gives no events where there is no inotify."""

    def __init__(self) -> None:
        self._folders: dict[int, Path] = {}
        self._watches: dict[Path, int] = {}
        self._last_move: tuple[int, Path | None] = (0, None)
        self._inotify = None
        with suppress(ImportError, OSError):
            from inotify_simple import INotify, flags

            self._inotify, self._overflow = INotify(), flags.Q_OVERFLOW
            self._kinds: dict[int, Kind] = {
                flags.MODIFY: "written",
                flags.CLOSE_WRITE: "closed",
                flags.MOVED_TO: "moved here",
                flags.MOVED_FROM: "moved away",
                flags.DELETE: "removed",
            }
            self._mask = sum(self._kinds) | flags.EXCL_UNLINK

    def follow(self, folder: Path) -> None:
        if self._inotify is None:
            return
        with suppress(OSError):  # Past the system's limit on watches, the folder is only polled.
            watch = self._inotify.add_watch(folder, self._mask)
            if self._watches.get(folder) != watch:  # Another folder has taken its name.
                self.leave(folder)
            self._folders[watch], self._watches[folder] = folder, watch

    def leave(self, folder: Path) -> None:
        watch = self._watches.pop(folder, -1)
        if self._inotify and self._folders.get(watch) == folder:
            del self._folders[watch]
            with suppress(OSError):  # A removed folder's watch went with it.
                self._inotify.rm_watch(watch)

    def read(self) -> list[FileEvent]:
        """Those since the last call, in order, without waiting."""
        events = []
        for watch, mask, cookie, name in self._inotify.read(timeout=0) if self._inotify else ():
            if mask & self._overflow:
                log.warning(
                    "Files changed too fast to follow, so some frames may have been missed without "
                    "being counted. Save frames less often, each under a new name."
                )
                events.append(FileEvent("overflow", Path()))
            elif mask in self._kinds and watch in self._folders and not is_ignored(name):
                kind, path = self._kinds[mask], self._folders[watch] / name
                if kind == "moved away":
                    self._last_move = cookie, path
                is_paired = kind == "moved here" and cookie == self._last_move[0]
                events.append(FileEvent(kind, path, self._last_move[1] if is_paired else None))
        return events

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()
        self._inotify = None
