"""From DICOM's stored values to what a viewer shows (PS3.3 C.11).

pydicom has functions for these steps, but they index a table with the type of its entries, so an
8-bit table wraps around after 256 of them, and its window fails on empty tags and on floats.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from partwise.data.picture import unsupported

if TYPE_CHECKING:
    from pydicom import Dataset


def grey(stored: np.ndarray, file: "Dataset") -> tuple[np.ndarray, bool]:
    """The values to show, and whether a window has mapped them to [0, 1]."""
    inverted = file.PhotometricInterpretation == "MONOCHROME1"
    values = _rescaled(stored, file)
    bits = file.get("BitsStored") or 1  # Floats have none, and are taken to span [0, 1].
    lowest = -(2 ** (bits - 1)) if stored.dtype.kind == "i" else 0
    ends = _rescaled(np.array([lowest, lowest + 2**bits - 1]), file)
    if (shown := _windowed(values, file, is_signed=ends.min() < 0)) is not None:
        return (1 - shown if inverted else shown), True
    if inverted:
        values = (ends.sum() - values).astype(values.dtype)
    return (values.astype(bool) if file.BitsAllocated == 1 else values), False


def padding(stored: np.ndarray, file: "Dataset") -> np.ndarray:
    """Which pixels only fill out the rectangle, as around a CT's circle (C.7.5.1.1.2)."""
    prefix = {"float32": "Float", "float64": "DoubleFloat"}.get(stored.dtype.name, "")
    if (value := file.get(f"{prefix}PixelPaddingValue")) is None:
        return np.zeros(stored.shape, bool)
    limit = file.get(f"{prefix}PixelPaddingRangeLimit")
    ends = [value, value if limit is None else limit]
    if stored.dtype.kind == "i":
        ends = [_signed(end) for end in ends]
    return np.asarray((stored >= min(ends)) & (stored <= max(ends)))


def palette_colours(stored: np.ndarray, file: "Dataset") -> np.ndarray:
    from pydicom.pixels.processing import apply_color_lut

    tables = [f"{band}PaletteColorLookupTableData" for band in ("Red", "Green", "Blue", "Alpha")]
    if tables[0] not in file:  # The tables are segmented.
        return apply_color_lut(stored, file)
    descriptor, is_signed = file.RedPaletteColorLookupTableDescriptor, stored.dtype.kind == "i"
    entries = (_entries(descriptor, file[name].value, file) for name in tables if file.get(name))
    return np.dstack([_looked_up(stored, table, descriptor[1], is_signed) for table in entries])


def _rescaled(stored: np.ndarray, file: "Dataset") -> np.ndarray:
    if tables := file.get("ModalityLUTSequence"):
        descriptor = tables[0].LUTDescriptor
        entries = _entries(descriptor, tables[0].LUTData, file)
        return _looked_up(stored, entries, descriptor[1], bool(file.get("PixelRepresentation")))
    slope, intercept = _first(file, "RescaleSlope"), _first(file, "RescaleIntercept")
    if slope is None or intercept is None or (slope, intercept) == (1, 0):
        return stored
    return stored.astype(np.float64) * slope + intercept


def _windowed(values: np.ndarray, file: "Dataset", *, is_signed: bool) -> np.ndarray | None:
    if tables := file.get("VOILUTSequence"):
        descriptor = tables[0].LUTDescriptor
        entries = _entries(descriptor, tables[0].LUTData, file)
        white = max(2 ** descriptor[2] - 1, int(entries.max()))
        return np.asarray(_looked_up(np.rint(values), entries, descriptor[1], is_signed) / white)
    centre, width = _first(file, "WindowCenter"), _first(file, "WindowWidth")
    if centre is None or width is None or width <= 0:
        return None
    offsets = values.astype(np.float64) - centre
    function = (file.get("VOILUTFunction") or "LINEAR").upper()
    if function == "SIGMOID":
        return np.asarray((1 + np.tanh(2 * offsets / width)) / 2)
    if function not in ("LINEAR", "LINEAR_EXACT"):
        raise unsupported(f"DICOM with the VOI LUT function '{function}'")
    if function == "LINEAR" and width >= 1:  # A narrower window can only be meant exactly.
        offsets, width = offsets + 0.5, width - 1
    return np.clip(offsets / width + 0.5, 0, 1) if width else (offsets > 0).astype(np.float64)


def _entries(descriptor: Sequence[int], data: Any, file: "Dataset") -> np.ndarray:
    count, bits = descriptor[0] % 2**16 or 2**16, descriptor[2]
    if not isinstance(data, bytes):
        entries = np.array(data, np.uint16, ndmin=1)
    elif len(data) < 2 * count:  # 8-bit entries come packed, or one to a word.
        return np.frombuffer(data, np.uint8, count)
    else:
        entries = np.frombuffer(data, "<u2" if file.original_encoding[1] else ">u2", count)
    return entries.astype(np.uint8 if bits <= 8 and entries.max() <= 255 else np.uint16)


def _looked_up(values: np.ndarray, entries: np.ndarray, first: int, is_signed: bool) -> np.ndarray:
    places = values.astype(np.int64) - (_signed(first) if is_signed else first)
    return np.asarray(entries.take(places, mode="clip"))


def _signed(word: int) -> int:
    """Tags whose sign follows the pixels' are often written, or read back, as unsigned."""
    return word - 2**16 if word >= 2**15 else word


def _first(file: "Dataset", keyword: str) -> float | None:
    """A tag's first number, or None if it is absent or empty."""
    if keyword not in file or file[keyword].is_empty:
        return None
    value = file[keyword].value[0] if file[keyword].VM > 1 else file[keyword].value
    return None if value in (None, "") else float(value)
