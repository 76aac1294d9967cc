"""Decoded images in a scratch file, so that training decodes once and needs little memory."""

import math
import threading
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from partwise.backbones.preprocessing import Preprocessing
from partwise.core.console import log
from partwise.core.errors import bad_setting
from partwise.core.files import mapped, require_space
from partwise.core.processes import SINGLE_PROCESS, ProcessGroup
from partwise.core.wording import argument
from partwise.data.dataset import Dataset
from partwise.data.scanning import Scan
from partwise.data.surveying import Survey, survey_from_scan

_UNREADABLE = -1
_EXCHANGED_VALUES = 1 << 22  # at a time, from each process


@dataclass(frozen=True)
class _Layout:
    shape: tuple[int, ...]
    dtype: np.dtype
    size: int


class PixelWriter:
    """Appends images from any thread, and remembers where each went and how it is laid out."""

    def __init__(self, file: BinaryIO, count: int, preprocessing: Preprocessing) -> None:
        self.path = Path(file.name)
        self.offsets = np.zeros(count, np.int64)
        self.layout_of = np.full(count, _UNREADABLE, np.int32)
        self.layouts: dict[_Layout, int] = {}
        self._file, self._preprocessing, self._lock = file, preprocessing, threading.Lock()

    def add(self, rows: list[int], pixels: np.ndarray) -> None:
        to = self._preprocessing
        # An enlargement adds bytes and no information, so it is left until the image is read. So is
        # a tile's slight reduction, which would turn its bytes into floats.
        if math.prod(pixels.shape[1:3]) > to.height * to.width * (2 if to.tiles else 1):
            pixels = to.stretch(pixels).transpose(0, 2, 3, 1)
        layout = _Layout(pixels.shape[1:], pixels.dtype, pixels[0].nbytes)
        with self._lock:
            if not self.layouts:
                needed = layout.size * len(self.offsets)
                remedy = f"Free some space, or train with a smaller {argument('image_size')}."
                require_space(self.path.parent, needed, "A copy of the decoded images", remedy)
            self.layout_of[rows] = self.layouts.setdefault(layout, len(self.layouts))
            self.offsets[rows] = self._file.tell() + layout.size * np.arange(len(rows))
            # Not memory-mapped: a full disk would kill the process instead of raising OSError.
            self._file.write(pixels.tobytes())

    def append(self, pixels: np.ndarray) -> None:
        """Add one image in a new row."""
        self.offsets = np.append(self.offsets, 0)
        self.layout_of = np.append(self.layout_of, _UNREADABLE)
        self.add([len(self.offsets) - 1], pixels[None])

    def exchange(self, processes: ProcessGroup) -> None:
        """Send the other processes the images that were added here, and add theirs."""
        self._file.flush()
        added, target = np.flatnonzero(self.layout_of != _UNREADABLE).tolist(), self._preprocessing
        step = max(1, _EXCHANGED_VALUES // (3 * target.height * target.width))
        with self.path.open("rb") as file:
            for start in range(0, max(processes.from_all(len(added))), step):
                stored_here = [self._stored(file, row) for row in added[start : start + step]]
                shares = processes.from_all(stored_here)
                del shares[processes.rank]
                for row, pixels in chain.from_iterable(shares):
                    self.add([row], pixels)

    def _stored(self, file: BinaryIO, row: int) -> tuple[int, np.ndarray]:
        layout = list(self.layouts)[self.layout_of[row]]
        file.seek(self.offsets[row])
        return row, np.frombuffer(file.read(layout.size), layout.dtype).reshape(1, *layout.shape)


class Pixels:
    """Indexed by an array of rows, gives what `Preprocessing` would: B × C × H × W in [0, 1]."""

    def __init__(
        self, writer: PixelWriter, preprocessing: Preprocessing, ranges: np.ndarray
    ) -> None:
        self._offsets, self._layout_of = writer.offsets, writer.layout_of
        self._layouts = list(writer.layouts)
        self._path, self._preprocessing, self._ranges = writer.path, preprocessing, ranges

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, rows: np.ndarray) -> torch.Tensor:
        rows = np.asarray(rows, np.int64)
        layout_of = self._layout_of[rows]
        layouts = np.unique(layout_of)
        if _UNREADABLE in layouts:
            raise IndexError(f"row {rows[layout_of.argmin()]} is an unreadable image")
        if len(layouts) == 1:
            return self._read(rows, self._layouts[layouts[0]])
        shape = self._preprocessing.channels, self._preprocessing.height, self._preprocessing.width
        images = torch.empty(len(rows), *shape, dtype=torch.float32)
        for layout in layouts:
            places = np.flatnonzero(layout_of == layout)
            images[torch.from_numpy(places)] = self._read(rows[places], self._layouts[layout])
        return images

    def _read(self, rows: np.ndarray, layout: _Layout) -> torch.Tensor:
        stored = sliding_window_view(mapped(self._path, np.uint8), layout.size)[self._offsets[rows]]
        pixels = stored.view(layout.dtype).reshape(-1, *layout.shape)
        stretched = self._preprocessing.stretch(pixels)
        return torch.from_numpy(self._preprocessing.scale(stretched, self._ranges[rows]))


def load_pixels(
    dataset: Dataset,
    preprocessing: Preprocessing,
    folder: Path,
    processes: ProcessGroup = SINGLE_PROCESS,
    *,
    choose_range: bool = True,
) -> tuple[Survey, Preprocessing, Pixels]:
    """Survey a data set and, in the same pass, write its pixels to a file in `folder`."""
    value_range, whole = preprocessing.value_range, replace(preprocessing, tiles=None)
    with (folder / "pixels.bin").open("wb") as file:
        writer = PixelWriter(file, len(dataset), whole)
        scan = Scan(dataset.images, writer.add, preprocessing.roi, preprocessing.reduce_above)
        if processes.size == 1:
            scan.run()
        else:
            _scan_together(scan, len(dataset), processes)
            writer.exchange(processes)
    found = survey_from_scan(dataset, scan, value_range)
    if not choose_range:  # A trained model's range stands, even if it is None.
        found = replace(found, value_range=value_range)
    if found.value_range and value_range is None:
        log.info(
            "Images deeper than 8 bits are read with %g as black and %g as white. "
            f"To change that, train with {argument('value_range')}.",
            *found.value_range,
        )
    # The range is known only now. Resizing is linear, so it can be applied on reading.
    ranges = scan.ranges(found.value_range)
    preprocessing = replace(preprocessing, value_range=found.value_range)
    return found, preprocessing, Pixels(writer, whole, ranges)


def _scan_together(scan: Scan, images: int, processes: ProcessGroup) -> None:
    """Each process decodes a share of the images, and learns what the others found in theirs."""
    if len(set(processes.from_all(images))) > 1:
        raise bad_setting(
            "The processes of this run found different numbers of images. Give each the same data."
        )
    shares = [slice(rank, None, processes.size) for rank in range(processes.size)]
    scan.run(shares[processes.rank])
    for rank, results in enumerate(processes.from_all(scan.results(shares[processes.rank]))):
        if rank != processes.rank:
            scan.merge(shares[rank], results)
