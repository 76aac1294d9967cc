"""The side of a pixel in microns, where a file states one that can be believed."""

import re
from collections.abc import Callable
from math import isfinite
from typing import Any, BinaryIO

from PIL.ExifTags import Base as Tag

from partwise.data.formats import SIGNATURE_BYTES, format_of, tiff

# In microns. Writers put a printer's dots per inch, from 72 to 2,400, in the same tags.
FINEST_PRINT = 10
_MICRONS_IN_RESOLUTION_UNIT = {None: 25_400, 2: 25_400, 3: 10_000}  # inch by default, or cm
_MICRONS_IN = {"nm": 1e-3, "mm": 1e3, "cm": 1e4} | dict.fromkeys(
    ("µm", "μm", "um", "micron", "microns", r"\u00B5m", "&#181;m", "Âµm"), 1.0
)


def of_file(stream: BinaryIO) -> float | None:
    """For a file that is decoded whole. Only a TIFF's tags are trusted with a scale."""
    if format_of(stream.read(SIGNATURE_BYTES)) is not tiff:
        return None
    tags = tiff.first_directory(stream)
    is_preview = tags.get(Tag.NewSubfileType, 0) & 1
    return None if is_preview else of_tags(tags.get)


def of_tags(value_of: Callable[[int], Any]) -> float | None:
    """From Aperio's, OME's or ImageJ's description, or else a resolution too fine for paper."""
    description = str(value_of(Tag.ImageDescription))
    if description.startswith("Aperio") and (size := re.search(r"MPP = ([\d.]+)", description)):
        return positive(size[1])
    if size := re.search(r'PhysicalSizeX="([^"]+)"', description):
        unit = re.search(r'PhysicalSizeXUnit="([^"]+)"', description)
        return positive(size[1], _MICRONS_IN.get(unit[1] if unit else "µm", 0))
    stored = value_of(Tag.XResolution)
    pixels, units = stored if isinstance(stored, tuple) else (stored, 1)
    if (per_unit := positive(pixels)) is None:
        return None
    if description.startswith("ImageJ") and (unit := re.search(r"\nunit=(.+)", description)):
        return positive(units / per_unit, _MICRONS_IN.get(unit[1], 0))
    microns = positive(
        units / per_unit, _MICRONS_IN_RESOLUTION_UNIT.get(value_of(Tag.ResolutionUnit), 0)
    )
    return microns if microns and microns < FINEST_PRINT else None


def positive(value: Any, factor: float = 1) -> float | None:
    """A header's number times `factor`, or None if that is no length."""
    try:
        length = float(value) * factor
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    return length if length > 0 and isfinite(length) else None
