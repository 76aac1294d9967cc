"""DICOM, as a viewer shows it: rescaled, windowed, and with MONOCHROME1 inverted (PS3.3 C.11)."""

from dataclasses import replace
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from partwise.data.formats.extras import needing_extra
from partwise.data.picture import Picture, Shape, check_size, from_samples, refusal

if TYPE_CHECKING:
    from pydicom import Dataset


def recognises(start: bytes) -> bool:
    return start[128:132] == b"DICM"


def read_shape(stream: BinaryIO) -> Shape:
    header = _open(stream, stop_before_pixels=True)
    return Shape(header.Rows, header.Columns, 1 if _is_grey(header) else 3)


def read(stream: BinaryIO, reduce_above: int) -> Picture:
    file = _open(stream, stop_before_pixels=False)
    from pydicom.pixels.processing import apply_color_lut
    from pydicom.pixels.utils import pixel_array

    try:
        stored = pixel_array(file, index=0)
    except RuntimeError as error:  # pydicom's text names the plugins that can decompress it.
        raise refusal(" ".join(str(error).split()), "unsupported") from error
    windowed = False
    if _is_grey(file):
        samples, windowed = _grey(stored, file)
    elif file.PhotometricInterpretation == "PALETTE COLOR":
        samples = apply_color_lut(stored, file)
    else:
        samples = stored
    picture = from_samples(samples, reduce_above)
    return replace(
        picture,
        mode="windowed DICOM" if windowed else f"{picture.mode} DICOM",
        has_more_frames=int(file.get("NumberOfFrames") or 1) > 1,
        windowed=windowed,
    )


def _open(stream: BinaryIO, *, stop_before_pixels: bool) -> "Dataset":
    with needing_extra("dicom", "reading DICOM"):
        import pydicom
    file = pydicom.dcmread(stream, stop_before_pixels=stop_before_pixels)
    if "Rows" not in file:
        raise refusal("it is a DICOM file with no image in it. Remove it.", "not_an_image")
    check_size(file.Columns, file.Rows)
    return file


def _is_grey(file: "Dataset") -> bool:
    return file.PhotometricInterpretation in ("MONOCHROME1", "MONOCHROME2")


def _grey(stored: np.ndarray, file: "Dataset") -> tuple[np.ndarray, bool]:
    """The values to show, and whether a window has mapped them to [0, 1]."""
    from pydicom.pixels.processing import apply_modality_lut

    inverted = file.PhotometricInterpretation == "MONOCHROME1"
    rescaled = _is_rescaled(file)
    values = apply_modality_lut(stored, file) if rescaled else stored
    if (shown := _windowed(values, file)) is not None:
        return (1 - shown if inverted else shown), True
    if inverted:
        bits = file.get("BitsStored", 1)  # Floats have none, and are taken to span [0, 1].
        ends = np.array([0, 2**bits - 1]) - (2 ** (bits - 1) if stored.dtype.kind == "i" else 0)
        total = (apply_modality_lut(ends, file) if rescaled else ends).sum()
        values = (total - values).astype(values.dtype)
    return values, False


def _is_rescaled(file: "Dataset") -> bool:
    slope, intercept = file.get("RescaleSlope"), file.get("RescaleIntercept")
    linear = None not in (slope, intercept) and (slope, intercept) != (1, 0)
    return linear or bool(file.get("ModalityLUTSequence"))


def _windowed(values: np.ndarray, file: "Dataset") -> np.ndarray | None:
    from pydicom.pixels.processing import apply_voi, apply_windowing

    if file.get("VOILUTSequence"):
        bits = file.VOILUTSequence[0].LUTDescriptor[2]
        return np.asarray(apply_voi(np.rint(values).astype(np.int64), file) / (2**bits - 1))
    if file.get("WindowCenter") is None or not file.get("WindowWidth"):
        return None
    # pydicom's output range depends on several tags; the two infinities land on its ends.
    black, white = apply_windowing(np.array([-np.inf, np.inf]), file)
    return np.asarray((apply_windowing(values, file) - black) / (white - black))
