"""One reader per family of image files, chosen by a file's first bytes and never by its name."""

from typing import BinaryIO, Protocol

from partwise.data.formats import dicom, foreign, heif, pillow, tiff
from partwise.data.picture import ImageShape, Picture

SIGNATURE_BYTES = 132


class Format(Protocol):
    """What each reader provides."""

    def recognises(self, start: bytes) -> bool: ...

    def read_shape(self, stream: BinaryIO) -> ImageShape: ...

    def read(self, stream: BinaryIO, reduce_above: int) -> Picture: ...


# DICOM comes first, because its preamble may also be a valid TIFF header.
_FORMATS: tuple[Format, ...] = (dicom, heif, tiff, pillow)


def format_of(start: bytes) -> Format | None:
    # Some foreign formats start as a known one does: Canon's raw as TIFF, and video as AVIF.
    if foreign.recognises(start) and not dicom.recognises(start):
        return None
    return next((candidate for candidate in _FORMATS if candidate.recognises(start)), None)
