"""Counting the frames that got no row."""

from collections import Counter
from math import inf
from pathlib import Path
from threading import Lock

from partwise.core.console import log
from partwise.core.wording import counted, some

SECONDS_BETWEEN_WARNINGS = 1.0


class Losses:
    def __init__(self) -> None:
        self._frames: Counter[str] = Counter()
        self._lock, self._warned = Lock(), -inf

    def add(self, path: Path, frames: int = 1) -> None:
        with self._lock:
            self._frames[str(path)] += frames

    def warn(self, now: float = inf) -> None:
        """Of the losses since the last warning, unless that was only just now."""
        if not self._frames or now < self._warned + SECONDS_BETWEEN_WARNINGS:
            return
        with self._lock:
            frames, self._frames, self._warned = self._frames, Counter(), now
        log.warning(
            "Missed %s, overwritten or removed too soon: %s. Save each frame under a new name, "
            "and keep it until it has an answer.",
            *(counted(frames.total(), "frame"), some(frames)),
        )
