"""Scanners' whole-slide formats, through OpenSlide."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from partwise.core.boxes import size_of
from partwise.core.results import Box
from partwise.data.decoding import naming_errors
from partwise.data.formats import SIGNATURE_BYTES, dicom, format_of, tiff
from partwise.data.formats.slides import DICOM_CLASS, DICOM_META_BYTES, vendor_of
from partwise.data.large import scale
from partwise.data.large.source import SHRINK_SLACK
from partwise.data.picture import Picture, check_size, needing_extra, refusal

if TYPE_CHECKING:
    from openslide import OpenSlide

# These files are a JPEG preview, a list of other files, or a database.
_WITHOUT_MARKS = (".mrxs", ".vms", ".vmu", ".svslide")


class Slide:
    """Its origin is the corner of the scanned area, as in QuPath."""

    def __init__(self, slide: "OpenSlide", name: str) -> None:
        self._slide, self._name = slide, name
        whole = zip(("x", "y", "width", "height"), (0, 0, *slide.dimensions), strict=True)
        self._left, self._top, width, height = (
            int(slide.properties.get(f"openslide.bounds-{key}", default)) for key, default in whole
        )
        self.size = width, height
        self.microns_per_pixel = scale.positive(slide.properties.get("openslide.mpp-x"))

    def read(self, box: Box, shrink: float = 1) -> Picture:
        with naming_errors(self._name):
            level = self._slide.get_best_level_for_downsample(shrink * SHRINK_SLACK)
            step = self._slide.level_downsamples[level]
            width, height = (max(round(side / step), 1) for side in size_of(box))
            check_size(width, height)
            corner = self._left + box[0], self._top + box[1]
            region = self._slide.read_region(corner, level, (width, height))
        glass = Image.new("RGB", region.size, "white")  # What wasn't scanned is transparent.
        glass.paste(region, mask=region)
        return Picture(np.asarray(glass), size_of(box), "RGB", self._name)


def open_slide(path: Path, files: ExitStack) -> Slide | None:
    """None for other files, and for a tiled TIFF of no vendor, which may be deeper than 8 bits."""
    if not (_is_detected(path) or _looks_like_slide(path)):
        return None
    with needing_extra("slides", "a whole slide"):
        from openslide import OpenSlide, OpenSlideError
    try:
        return Slide(files.enter_context(OpenSlide(path)), str(path))
    except OpenSlideError as error:
        raise refusal(
            f"it is a whole slide that OpenSlide can't open ({error}). Check that it is complete, "
            "with any files that belong beside it, or export it as a tiled TIFF.",
            "unsupported",
        ) from error


def _is_detected(path: Path) -> bool:
    try:
        from openslide import OpenSlide
    except ImportError:
        return False
    return OpenSlide.detect_format(path) not in (None, "generic-tiff")


def _looks_like_slide(path: Path) -> bool:
    """So that no other reader misreads a slide when OpenSlide is missing, or rejects it."""
    if path.suffix.lower() in _WITHOUT_MARKS:
        return True
    with path.open("rb") as stream:
        start = stream.read(DICOM_META_BYTES)
        if (reader := format_of(start[:SIGNATURE_BYTES])) is tiff:
            return vendor_of(tiff.first_directory(stream)) is not None
    return reader is dicom and DICOM_CLASS in start
