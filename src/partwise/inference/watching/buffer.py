"""The frames that have been read from disk and wait for the model."""

from collections import deque
from pathlib import Path
from threading import Condition
from typing import NamedTuple

from partwise.inference.watching.files import Answered, Stamp

CAPACITY = 256_000_000  # bytes
OVERHEAD = 1000  # The bytes counted for a frame besides its file's, so that tiny ones add up too.


class Frame(NamedTuple):
    path: Path
    stamp: Stamp
    content: bytes | None  # None if the file is too large to copy, or can't be opened
    is_repeat: bool  # The same bytes as the frame before it, written again.
    answered: Answered

    @property
    def size(self) -> int:
        return len(self.content or b"") + OVERHEAD


class Buffer:
    """One thread adds frames, after asking whether they fit, and another takes them."""

    def __init__(self) -> None:
        self.size = 0
        self._frames: deque[Frame] = deque()
        self._changed = Condition()

    def __len__(self) -> int:
        return len(self._frames)

    def fits(self, size: int) -> bool:
        return not self._frames or self.size + size + OVERHEAD <= CAPACITY

    def add(self, frame: Frame) -> None:
        with self._changed:
            self._frames.append(frame)
            self.size += frame.size
            self._changed.notify()

    def pop(self, timeout: float) -> Frame | None:
        with self._changed:
            if not self._changed.wait_for(self.__len__, timeout):
                return None
            frame = self._frames.popleft()
            self.size -= frame.size
            return frame
