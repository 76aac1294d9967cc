"""Choosing which files to look at, so that a large folder delays no new frame."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from partwise.core.console import log
from partwise.core.wording import counted
from partwise.inference.watching.buffer import Buffer
from partwise.inference.watching.capture import Capture
from partwise.inference.watching.events import Events
from partwise.inference.watching.listing import RELIST, Listing
from partwise.inference.watching.losses import Losses

# The seconds that one look may spend on each kind of polling. The next look goes on from there.
FIRST_LISTING, LISTING, RECENT_FILES, ALL_FILES = 0.05, 0.01, 0.001, 0.0002
LISTING_WITH_EVENTS = 0.001  # While events tell of the new files, a listing is in no hurry.


class Watcher:
    """Each `look` adds the frames that have become whole to the `buffer`."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.buffer, self.losses, self._events = Buffer(), Losses(), Events()
        self._listing = Listing(folders, self._events)
        self._capture = capture = Capture(self._events, self.buffer, self.losses)
        self._is_listed = False
        self._names = _Round(self._listing.changes)
        self._recent = _Round(lambda _: iter([file.path for file in capture.recent]))
        self._all = _Round(lambda _: iter(list(capture.files.present)))

    def look(self, now: float) -> None:
        capture = self._capture
        capture.look_at_changed(now)
        if self._is_listed:
            self._recent.advance(capture.look_at, now, RECENT_FILES)
            has_events = now < capture.last_event + RELIST
            self._names.advance(
                capture.look_at, now, LISTING_WITH_EVENTS if has_events else LISTING
            )
            self._all.advance(capture.look_at, now, ALL_FILES)
        elif self._names.advance(capture.add_old, now, FIRST_LISTING):
            self._is_listed = True
            capture.sort_old()
        capture.fill_buffer(now)
        capture.count_missing(now, self._listing.is_away)
        self.losses.warn(now)

    def close(self) -> None:
        unanswered = len(self.buffer) + self._capture.finish()
        self._events.close()
        self.losses.warn()
        if unanswered:
            log.warning("Watching stopped with %s not yet answered.", counted(unanswered, "frame"))


class _Round:
    """A pass over some paths that may take several looks, and then starts again."""

    def __init__(self, start: Callable[[float], Iterator[Path | None]]) -> None:
        self._start = start
        self._paths: Iterator[Path | None] | None = None

    def advance(self, visit: Callable[[Path, float], None], now: float, seconds: float) -> bool:
        """Whether the pass came to its end."""
        deadline = time.perf_counter() + seconds
        self._paths = self._paths or self._start(now)
        for path in self._paths:
            if path is not None:
                visit(path, now)
            if time.perf_counter() > deadline:
                return False
        self._paths = None
        return True
