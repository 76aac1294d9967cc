"""Telling a scanner's whole slide by its header, which takes no OpenSlide."""

from collections.abc import Mapping
from typing import Any

from PIL.ExifTags import Base as Tag

from partwise.core.errors import ImageError
from partwise.core.wording import argument
from partwise.data.picture import refusal

DICOM_CLASS = b"1.2.840.10008.5.1.4.1.1.77.1.6"  # VL Whole Slide Microscopy Image Storage
DICOM_META_BYTES = 512  # The class is the third element after the preamble.
APERIO = "Aperio"
_XMP, _NDPI_FLAG = 700, 65420


def vendor_of(tags: Mapping[int, Any]) -> str | None:
    """From a TIFF's first directory, by the marks that OpenSlide looks for."""
    software, description = (str(tags.get(tag)) for tag in (Tag.Software, Tag.ImageDescription))
    is_tiled = Tag.TileWidth in tags
    marks = {
        APERIO: is_tiled and description.startswith("Aperio"),
        "Hamamatsu": _NDPI_FLAG in tags,
        "Leica": is_tiled and "leica-microsystems.com/scn" in description,
        "Philips": software.startswith("Philips") and "DPUfsImport" in description,
        "Trestle": is_tiled and software.startswith("MedScan"),
        "Ventana": "<iScan" in str(tags.get(_XMP)),
    }
    return next(filter(marks.get, marks), None)


def needs_tiles(vendor: str) -> ImageError:
    """For a slide whose first picture is only one tile of it, or its label, or has gaps."""
    return refusal(
        f"it is a whole slide ({vendor}), which is only read a region at a time. "
        f"Give its path, with {argument('tile')}.",
        "too_large",
    )
