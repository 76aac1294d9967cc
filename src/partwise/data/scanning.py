"""The single pass that decodes every image of a data set and notes what the checks need."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from partwise.core.console import progress
from partwise.core.errors import ImageError
from partwise.data.camera import Camera
from partwise.data.duplicates import Thumbnails, digest
from partwise.data.images import Images
from partwise.data.picture import REDUCE_ABOVE, Picture, ValueRange
from partwise.data.roi import Roi
from partwise.data.value_range import Levels

_MOST_THREADS = 4
_MOST_ROWS_PER_TASK = 256
_BATCH_BYTES = 1 << 20

OnBatch = Callable[[list[int], np.ndarray], None]
"""Receives rows and their B × H × W × C pixels, from any thread."""


class ScanResults(NamedTuple):
    by_row: list[np.ndarray]
    errors: dict[int, str]
    sizes: Counter[tuple[int, int]]
    modes: Counter[str]


class Scan:
    """What is known about each image, by row. Threads write to different rows."""

    def __init__(
        self,
        images: Images,
        on_batch: OnBatch | None = None,
        roi: Roi | None = None,
        reduce_above: int = REDUCE_ABOVE,
    ) -> None:
        count = len(images)
        self.errors: dict[int, str] = {}
        self.digests = np.zeros((count, 16), np.uint8)
        self.thumbnails = Thumbnails(count)
        self.fixed_ranges = np.full((count, 2), np.nan, np.float32)
        self.levels = np.full((count, len(Levels._fields)), np.nan)  # Where no range is fixed.
        self.has_more_frames = np.zeros(count, bool)
        self.has_extra_band = np.zeros(count, bool)
        self.is_composited = np.zeros(count, bool)
        self.microns_per_pixel = np.full(count, np.nan)
        self.cameras = np.empty(count, object)
        self.sizes: Counter[tuple[int, int]] = Counter()
        self.modes: Counter[str] = Counter()
        self._images, self._on_batch, self._roi = images, on_batch, roi
        self._reduce_above, self._abandoned = reduce_above, threading.Event()

    @property
    def readable(self) -> np.ndarray:
        mask = np.ones(len(self._images), bool)
        mask[list(self.errors)] = False
        return mask

    @property
    def is_deep(self) -> np.ndarray:
        return np.asarray(~np.isnan(self.levels[:, 0]))

    def deep_levels(self) -> Iterator[tuple[int, Levels]]:
        for row in np.flatnonzero(self.is_deep).tolist():
            yield row, Levels(*self.levels[row].tolist())

    def ranges(self, chosen: ValueRange | None) -> np.ndarray:
        """Each image's black and white (N × 2), given the range chosen in training."""
        ranges = self.fixed_ranges.copy()
        for row, levels in self.deep_levels():
            ranges[row] = levels.range(chosen)
        return ranges

    def results(self, rows: slice) -> ScanResults:
        """All that this scan has found, if it ran on these rows alone."""
        by_row = [array[rows] for array in self._by_row()]
        return ScanResults(by_row, self.errors, self.sizes, self.modes)

    def merge(self, rows: slice, results: ScanResults) -> None:
        """Add the results of another process's scan of these rows."""
        for array, found in zip(self._by_row(), results.by_row, strict=True):
            array[rows] = found
        self.errors = dict(sorted((self.errors | results.errors).items()))
        self.sizes, self.modes = self.sizes + results.sizes, self.modes + results.modes

    def _by_row(self) -> list[np.ndarray]:
        attributes = (*vars(self).values(), *vars(self.thumbnails).values())
        return [array for array in attributes if isinstance(array, np.ndarray)]

    def read(self, row: int) -> Picture:
        return self._images.read(row, self._reduce_above)

    def run(self, share: slice = slice(None)) -> None:
        rows = range(len(self._images))[share]
        step = min(len(rows) // 100 + 1, _MOST_ROWS_PER_TASK)
        tasks = [rows[start : start + step] for start in range(0, len(rows), step)]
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
            self._record(list(batch), list(batch.values()))
            sizes += [picture.size for picture in batch.values()]
            modes += [picture.mode for picture in batch.values()]
        return sizes, modes

    def _batches(self, rows: range) -> Iterator[dict[int, Picture]]:
        """Consecutive pictures of one shape and type. Small ones are far cheaper in batches."""
        batch: dict[int, Picture] = {}
        batch_kind = None
        for row in rows:
            if self._abandoned.is_set():
                return
            try:
                picture = self.read(row)
            except ImageError as error:
                self.errors[row] = str(error)
                continue
            kind = picture.pixels.shape, picture.pixels.dtype, picture.fixed_range
            if batch and (kind != batch_kind or len(batch) * picture.pixels.nbytes > _BATCH_BYTES):
                yield batch
                batch = {}
            batch[row], batch_kind = picture, kind
        if batch:
            yield batch

    def _record(self, rows: list[int], pictures: list[Picture]) -> None:
        pixels = np.stack([picture.pixels for picture in pictures])
        digests = np.frombuffer(b"".join(map(digest, pictures)), np.uint8)
        self.digests[rows] = digests.reshape(len(rows), -1)
        self.thumbnails.add(rows, pixels)
        self.has_more_frames[rows] = [picture.has_more_frames for picture in pictures]
        self.has_extra_band[rows] = [picture.has_extra_band for picture in pictures]
        self.is_composited[rows] = [picture.is_composited for picture in pictures]
        self.microns_per_pixel[rows] = [x.microns_per_pixel or np.nan for x in pictures]
        self.cameras[rows] = list(map(Camera.of, pictures))
        if fixed_range := pictures[0].fixed_range:
            self.fixed_ranges[rows] = fixed_range
        else:
            self.levels[rows] = [Levels.of(picture, self._roi) for picture in pictures]
        if self._on_batch:
            self._on_batch(rows, pixels)
