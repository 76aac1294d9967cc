"""The single pass that decodes every image of a data set and notes what the checks need."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from partwise.console import progress
from partwise.data.duplicates import Thumbnails, digest
from partwise.data.images import Images
from partwise.data.picture import Picture
from partwise.errors import ImageError

_MOST_THREADS = 4
_MOST_ROWS_PER_TASK = 256
_BATCH_BYTES = 1 << 20

OnBatch = Callable[[list[int], np.ndarray], None]
"""Receives rows and their B × H × W × C pixels, from any thread."""


class Scan:
    """Facts about each image, by row. Threads write to different rows."""

    def __init__(self, images: Images, on_batch: OnBatch | None = None) -> None:
        count = len(images)
        self.errors: dict[int, str] = {}
        self.digests = np.zeros((count, 16), np.uint8)
        self.thumbnails = Thumbnails(count)
        self.fixed_ranges = np.full((count, 2), np.nan, np.float32)
        self.extremes = np.full((count, 2), np.nan)  # Of the images that have no fixed range.
        self.is_float = np.zeros(count, bool)
        self.has_more_frames = np.zeros(count, bool)
        self.sizes: Counter[tuple[int, int]] = Counter()
        self.modes: Counter[str] = Counter()
        self._images, self._on_batch = images, on_batch
        self._abandoned = threading.Event()

    @property
    def readable(self) -> np.ndarray:
        mask = np.ones(len(self._images), bool)
        mask[list(self.errors)] = False
        return mask

    @property
    def is_deep(self) -> np.ndarray:
        return np.asarray(~np.isnan(self.extremes[:, 0]))

    def run(self) -> None:
        rows = range(len(self._images))
        step = min(len(rows) // 100 + 1, _MOST_ROWS_PER_TASK)
        tasks = [rows[start : start + step] for start in rows[::step]]
        with (
            progress("Reading images", len(rows)) as advance,
            ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool,
        ):
            try:
                for task, (sizes, modes) in zip(tasks, pool.map(self._scan, tasks), strict=True):
                    self.sizes.update(sizes)
                    self.modes.update(modes)
                    advance(len(task))
            finally:
                self._abandoned.set()  # After Ctrl-C or an error, don't wait for the rest.

    def _scan(self, rows: range) -> tuple[list[tuple[int, int]], list[str]]:
        sizes, modes = [], []
        for batch in self._batches(rows):
            self._note(list(batch), list(batch.values()))
            sizes += [picture.size for picture in batch.values()]
            modes += [picture.mode for picture in batch.values()]
        return sizes, modes

    def _batches(self, rows: range) -> Iterator[dict[int, Picture]]:
        """Runs of like pictures: small ones are far cheaper to process many at a time."""
        batch: dict[int, Picture] = {}
        batch_kind = None
        for row in rows:
            if self._abandoned.is_set():
                return
            try:
                picture = self._images.read(row)
            except ImageError as error:
                self.errors[row] = str(error)
                continue
            kind = picture.pixels.shape, picture.pixels.dtype, picture.windowed
            if batch and (kind != batch_kind or len(batch) * picture.pixels.nbytes > _BATCH_BYTES):
                yield batch
                batch = {}
            batch[row], batch_kind = picture, kind
        if batch:
            yield batch

    def _note(self, rows: list[int], pictures: list[Picture]) -> None:
        pixels = np.stack([picture.pixels for picture in pictures])
        digests = np.frombuffer(b"".join(map(digest, pictures)), np.uint8)
        self.digests[rows] = digests.reshape(len(rows), -1)
        self.thumbnails.add(rows, pixels)
        self.has_more_frames[rows] = [picture.has_more_frames for picture in pictures]
        self.is_float[rows] = pixels.dtype.kind == "f"
        if fixed_range := pictures[0].fixed_range:
            self.fixed_ranges[rows] = fixed_range
        else:
            self.extremes[rows] = np.column_stack([pixels.min((1, 2, 3)), pixels.max((1, 2, 3))])
        if self._on_batch:
            self._on_batch(rows, pixels)
