"""Decoded images in a scratch file, so that training decodes once and needs little memory."""

import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from partwise.console import log
from partwise.data.dataset import Dataset
from partwise.data.picture import ValueRange
from partwise.data.preprocessing import Preprocessing
from partwise.data.scanning import Scan
from partwise.data.surveying import Survey, conclude
from partwise.data.value_range import own_range
from partwise.errors import InputError
from partwise.files import require_space

_UNREADABLE = -1


@dataclass(frozen=True)
class _Layout:
    shape: tuple[int, ...]
    dtype: np.dtype
    size: int


class _Spool:
    """Appends images from any thread, and remembers where each went and how it is laid out."""

    def __init__(self, file: BinaryIO, count: int, preprocessing: Preprocessing) -> None:
        self.path = Path(file.name)
        self.offsets = np.zeros(count, np.int64)
        self.layout_of = np.full(count, _UNREADABLE, np.int32)
        self.layouts: dict[_Layout, int] = {}
        self._file, self._preprocessing, self._lock = file, preprocessing, threading.Lock()

    def add(self, rows: list[int], pixels: np.ndarray) -> None:
        _, height, width, _ = pixels.shape
        # An enlargement adds bytes and no information, so it is left until the image is read.
        if height * width > self._preprocessing.height * self._preprocessing.width:
            pixels = self._preprocessing.stretch(pixels).permute(0, 2, 3, 1).numpy()
        layout = _Layout(pixels.shape[1:], pixels.dtype, pixels[0].nbytes)
        with self._lock:
            if not self.layouts:
                self._check_room(layout.size * len(self.offsets))
            self.layout_of[rows] = self.layouts.setdefault(layout, len(self.layouts))
            self.offsets[rows] = self._file.tell() + layout.size * np.arange(len(rows))
            # Not through a map, where a full disk kills the process instead of raising OSError.
            self._file.write(pixels.tobytes())

    def _check_room(self, needed: int) -> None:
        remedy = "Make room, or use a smaller --image-size."
        require_space(self.path.parent, needed, "A copy of the decoded images", remedy)


class Pixels:
    """Indexed by an array of rows, gives what `Preprocessing` would: B × C × H × W in [0, 1]."""

    def __init__(self, spool: _Spool, preprocessing: Preprocessing, ranges: np.ndarray) -> None:
        self._offsets, self._layout_of = spool.offsets, spool.layout_of
        self._layouts = list(spool.layouts)
        self._preprocessing, self._ranges = preprocessing, ranges
        self._bytes = np.asarray(np.memmap(spool.path, mode="r")) if self._layouts else None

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
        to = self._preprocessing
        images = torch.empty(len(rows), to.channels, to.height, to.width, dtype=torch.float32)
        for layout in layouts:
            places = np.flatnonzero(layout_of == layout)
            images[torch.from_numpy(places)] = self._read(rows[places], self._layouts[layout])
        return images

    def close(self) -> None:
        """Release the file, which Windows can't delete while it is mapped."""
        self._bytes = None

    def _read(self, rows: np.ndarray, layout: _Layout) -> torch.Tensor:
        if self._bytes is None:
            raise ValueError("the pixels have been closed")
        stored = sliding_window_view(self._bytes, layout.size)[self._offsets[rows]]
        stretched = self._preprocessing.stretch(
            stored.view(layout.dtype).reshape(-1, *layout.shape)
        )
        return self._preprocessing.scale(stretched, torch.from_numpy(self._ranges[rows]))


def load_pixels(
    dataset: Dataset,
    *,
    height: int,
    width: int,
    channels: int,
    value_range: ValueRange | None = None,
    choose_range: bool = True,
    folder: Path,
) -> tuple[Survey, Preprocessing, Pixels]:
    """Survey a data set and, in the same pass, spool its pixels to a file in `folder`."""
    try:
        preprocessing = Preprocessing(height, width, channels, value_range)
    except ValueError as error:
        raise InputError(f"Can't prepare the images: {error}.", kind="bad_setting") from error
    with (folder / "pixels.bin").open("wb") as file:
        spool = _Spool(file, len(dataset), preprocessing)
        scan = Scan(dataset.images, spool.add)
        scan.run()
    found = conclude(dataset, scan, value_range)
    if not choose_range:  # A trained model's range stands, even if it is None.
        found = replace(found, value_range=value_range)
    if found.value_range and value_range is None:
        log.info(
            "Images deeper than 8 bits are read with %g as black and %g as white "
            "(change this with --range LO HI).",
            *found.value_range,
        )
    # The range is known only now. Resizing is linear, so it can be applied on reading.
    ranges = scan.fixed_ranges.copy()
    for is_float in (False, True):
        deep = scan.is_deep & (scan.is_float == is_float)
        ranges[deep] = found.value_range or own_range(is_float)
    preprocessing = replace(preprocessing, value_range=found.value_range)
    return found, preprocessing, Pixels(spool, preprocessing, ranges)
