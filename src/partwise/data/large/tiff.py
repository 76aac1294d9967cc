"""A TIFF read by its own segments, which are tiles or strips, with any pyramid that it has."""

from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from itertools import product, takewhile
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL.ExifTags import Base as Tag

from partwise.core.boxes import scaled, size_of
from partwise.core.errors import ImageError
from partwise.core.results import Box
from partwise.data.decoding import naming_errors, read_shape, warn_of_frames
from partwise.data.formats import SIGNATURE_BYTES, format_of, scientific_tiff, tiff
from partwise.data.large import scale
from partwise.data.large.source import SHRINK_SLACK
from partwise.data.picture import REDUCE_ABOVE, Picture, check_size

if TYPE_CHECKING:
    from tifffile import TiffPage

WHOLE_UP_TO = REDUCE_ABOVE  # pixels. Smaller files are decoded whole, which needs no extra.
CACHE_BYTES = 256 << 20  # A row of segments, so that none is decoded again for the next tiles.


class SegmentedTiff:
    def __init__(self, page: "TiffPage", name: str) -> None:
        self._name, self._levels = name, _pyramid(page)
        self.size = _size(page)
        self.microns_per_pixel = scale.of_tags(page.tags.valueof)
        segment_bytes = prod(page.chunks) * np.dtype(page.dtype).itemsize
        self._segment = lru_cache(max(CACHE_BYTES // segment_bytes, 4))(self._decoded)

    def read(self, box: Box, shrink: float = 1) -> Picture:
        widths = [page.imagewidth * shrink * SHRINK_SLACK for page in self._levels]
        level = max(index for index, width in enumerate(widths) if width >= self.size[0])
        page = self._levels[level]
        with naming_errors(self._name):
            stored = self._stored(level, scaled(box, self.size, _size(page)))
            picture = scientific_tiff.as_picture(stored, page, stored.size)
        return replace(picture, size=size_of(box), name=self._name)

    def _stored(self, level: int, box: Box) -> np.ndarray:
        """H × W × bands."""
        page, (left, top, right, bottom) = self._levels[level], box
        check_size(*size_of(box))
        planes, *_, interleaved = page.shaped
        width, height = _segment_size(page)
        across, down = -(-page.imagewidth // width), -(-page.imagelength // height)
        stored = np.full((bottom - top, right - left, planes, interleaved), page.nodata, page.dtype)
        rows = range(top // height, -(-bottom // height))
        columns = range(left // width, -(-right // width))
        for plane, row, column in product(range(planes), rows, columns):
            segment = self._segment(level, (plane * down + row) * across + column)
            if segment is not None:  # A sparse file leaves its empty segments out.
                x, y = column * width - left, row * height - top
                part = segment[0, max(-y, 0) : bottom - top - y, max(-x, 0) : right - left - x]
                stored[max(y, 0) : y + height, max(x, 0) : x + width, plane] = part
        return stored.reshape(*stored.shape[:2], -1)

    def _decoded(self, level: int, index: int) -> np.ndarray | None:
        page = self._levels[level]
        if not (page.dataoffsets[index] and page.databytecounts[index]):
            return None
        page.parent.filehandle.seek(page.dataoffsets[index])
        data = page.parent.filehandle.read(page.databytecounts[index])
        return page.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]


def open_tiff(path: Path, files: ExitStack) -> SegmentedTiff | None:
    """None for any other file, and for a TIFF that is small, turned or stored in one piece."""
    stream = files.enter_context(path.open("rb"))
    if format_of(stream.read(SIGNATURE_BYTES)) is not tiff or _is_small(path):
        return None
    file = files.enter_context(scientific_tiff.open_file(stream, "a TIFF of this size"))
    page = scientific_tiff.main_page(file)
    is_upright = page.tags.valueof(Tag.Orientation, 1) == 1
    if not is_upright or page.imagedepth > 1 or prod(_segment_size(page)) > REDUCE_ABOVE:
        return None
    scientific_tiff.require_readable(page)
    source = SegmentedTiff(page, str(path))
    frames = sum(not (other.is_reduced or other.is_mask) for other in _pages(page))
    warn_of_frames(replace(source.read((0, 0, 1, 1)), has_more_frames=frames > 1))
    return source


def _is_small(path: Path) -> bool:
    try:
        height, width, _ = read_shape(path, str(path))
    except ImageError as error:
        return error.kind != "too_large"  # The decoder words the other refusals.
    return height * width <= WHOLE_UP_TO


def _pyramid(page: "TiffPage") -> list["TiffPage"]:
    """The page and its reductions, largest first. They lie below it, or follow it in the file."""
    pages = [other for other in _pages(page) if not other.is_mask]
    later = (other for other in pages if other.treeindex > page.treeindex)
    below = [other.aspage() for other in page.pages or ()]

    def is_level(other: "TiffPage") -> bool:
        """Not a label or an overview of the whole glass, which are marked as reduced too."""
        skew = abs(other.imagewidth * page.imagelength - other.imagelength * page.imagewidth)
        is_alike = (other.dtype, other.samplesperpixel) == (page.dtype, page.samplesperpixel)
        return is_alike and other.is_tiled and other.is_reduced and skew <= sum(_size(page))

    levels = filter(is_level, [*below, *takewhile(lambda other: other.is_reduced, later)])
    return [page, *sorted(levels, key=_size, reverse=True)]


def _pages(page: "TiffPage") -> list["TiffPage"]:
    return [frame.aspage() for frame in page.parent.pages]


def _size(page: "TiffPage") -> tuple[int, int]:
    return page.imagewidth, page.imagelength


def _segment_size(page: "TiffPage") -> tuple[int, int]:
    if page.is_tiled:
        return page.tilewidth, page.tilelength
    return page.imagewidth, page.rowsperstrip
