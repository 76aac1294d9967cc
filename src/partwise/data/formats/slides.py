"""Telling a scanner's whole slide by its header, which takes no OpenSlide."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL.ExifTags import Base as Tag

from partwise.core.errors import ImageError
from partwise.data.picture import refusal, tiles_advice

if TYPE_CHECKING:
    from pydicom import Dataset

DICOM_CLASS = b"1.2.840.10008.5.1.4.1.1.77.1.6"  # VL Whole Slide Microscopy Image Storage
DICOM_META_BYTES = 512  # The class is the third element after the preamble.
_DICOM_SUFFIXES = (".dcm", ".dicom")
_DICOM_TAGS = (
    "SeriesInstanceUID",
    "Rows",
    "Columns",
    "TotalPixelMatrixRows",
    "TotalPixelMatrixColumns",
)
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


def one_file_per_slide(images: list[Path]) -> list[Path]:
    """A DICOM slide has a file for each level and its label, and any of them opens all of it."""
    series = defaultdict(list)
    for path in images:
        if header := _dicom_slide_header(path):
            series[header.SeriesInstanceUID].append((header.TotalPixelMatrixColumns, header, path))
    repeats = set()
    for files in series.values():
        _, header, largest = max(files, key=itemgetter(0))
        if is_in_tiles(header):
            repeats |= {path for *_, path in files} - {largest}
    return [path for path in images if path not in repeats]


def is_in_tiles(header: "Dataset") -> bool:
    width, height = (header.get(f"TotalPixelMatrix{axis}") or 0 for axis in ("Columns", "Rows"))
    return bool(width > header.Columns or height > header.Rows)


def _dicom_slide_header(path: Path) -> "Dataset | None":
    is_named_otherwise = path.suffix[1:2].isalpha() and path.suffix.lower() not in _DICOM_SUFFIXES
    with suppress(Exception):  # Reading the image will name the damage, or the missing extra.
        if not is_named_otherwise and path.is_file():
            with path.open("rb") as stream:
                if DICOM_CLASS not in stream.read(DICOM_META_BYTES):
                    return None
            from pydicom import dcmread

            header = dcmread(path, stop_before_pixels=True, specific_tags=[*_DICOM_TAGS])
            return header if all(map(header.get, _DICOM_TAGS)) else None
    return None


def needs_tiles(vendor: str) -> ImageError:
    """For a slide whose first picture is only one tile of it, or its label, or has gaps."""
    return refusal(
        f"it is a whole slide ({vendor}), which must be given by its path and read in tiles. "
        f"{tiles_advice()}",
        "too_large",
    )
