"""DICOM, as a viewer shows it: rescaled, windowed, and with MONOCHROME1 inverted (PS3.3 C.11)."""

import io
import re
from dataclasses import replace
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from partwise.data.formats import dicom_values, slides
from partwise.data.formats.samples import from_samples
from partwise.data.picture import ImageShape, Picture, check_size, needing_extra, refusal

if TYPE_CHECKING:
    from pydicom import Dataset

_PREAMBLE, _PREFIX = 128, b"DICM"
# Without a preamble, a file starts with an early tag of group 2 or 8, and its type or length.
_FIRST_ELEMENT = re.compile(
    rb"[\x02\x08]\0[\0-\x20]\0([A-Z]{2}|.\0\0\0)|\0\x08\0[\0-\x20][A-Z]{2}", re.DOTALL
)


def recognises(start: bytes) -> bool:
    return _PREFIX in (start[_PREAMBLE:][:4], start[:4]) or bool(_FIRST_ELEMENT.match(start))


def read_shape(stream: BinaryIO) -> ImageShape:
    header = _open(stream, stop_before_pixels=True)
    return ImageShape(header.Rows, header.Columns, 1 if _is_grey(header) else 3)


def read(stream: BinaryIO, reduce_above: int) -> Picture:
    read_shape(stream)  # Refuses a slide before its gigabytes are loaded.
    stream.seek(0)
    file = _open(stream, stop_before_pixels=False)
    stored = _first_frame(file)
    windowed, extremes = False, None
    if _is_grey(file):
        _adopt_functional_groups(file)
        samples, windowed = dicom_values.grey(stored, file)
        if (image := samples[~dicom_values.padding(stored, file)]).size not in (0, samples.size):
            extremes = float(image.min()), float(image.max())
    elif file.PhotometricInterpretation == "PALETTE COLOR":
        samples = dicom_values.palette_colours(stored, file)
    else:
        samples = stored
    picture = from_samples(samples, reduce_above, depth_is_known=True)
    return replace(
        picture,
        mode="windowed DICOM" if windowed else f"{picture.mode} DICOM",
        has_more_frames=int(file.get("NumberOfFrames") or 1) > 1,
        windowed=windowed,
        unpadded_extremes=extremes,
    )


def _open(stream: BinaryIO, *, stop_before_pixels: bool) -> "Dataset":
    with needing_extra("dicom", "reading DICOM"):
        import pydicom
    start = stream.read(_PREAMBLE + len(_PREFIX))
    stream.seek(0)
    if start.startswith(_PREFIX) and start[_PREAMBLE:] != _PREFIX:
        stream = io.BytesIO(bytes(_PREAMBLE) + stream.read())
    file = pydicom.dcmread(stream, stop_before_pixels=stop_before_pixels, force=True)
    if "Rows" not in file:
        raise refusal("it is a DICOM file with no image in it. Remove it.", "not_an_image")
    if slides.is_in_tiles(file):
        raise slides.needs_tiles("DICOM")
    check_size(file.Columns, file.Rows)
    return file


def _is_grey(file: "Dataset") -> bool:
    return file.PhotometricInterpretation in ("MONOCHROME1", "MONOCHROME2")


def _first_frame(file: "Dataset") -> np.ndarray:
    from pydicom import uid
    from pydicom.pixels.utils import pixel_array

    if not file.file_meta.get("TransferSyntaxUID"):
        is_implicit, is_little_endian = file.original_encoding
        explicit = uid.ExplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian
        file.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else explicit
    try:
        return pixel_array(file, index=0)
    except RuntimeError as error:  # pydicom's text names the plugins that can decompress it.
        raise refusal(" ".join(str(error).split()), "unsupported") from error


def _adopt_functional_groups(file: "Dataset") -> None:
    """Move the first frame's rescale and window to where a classic file has them (C.7.6.16)."""
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for macro in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
            if (frames := file.get(groups)) and (items := frames[0].get(macro)):
                file.update(items[0])
