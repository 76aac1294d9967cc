"""HEIC, as phones write it. pillow-heif is called directly, so no plugin gets registered."""

from dataclasses import replace
from typing import TYPE_CHECKING, BinaryIO

from partwise.data.formats import pillow
from partwise.data.picture import ImageShape, Picture, check_size, needing_extra

if TYPE_CHECKING:
    from pillow_heif import HeifFile

_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")


def recognises(start: bytes) -> bool:
    # AVIF shares the container and its generic brands, and Pillow reads that by itself.
    return start[4:8] == b"ftyp" and start[8:12] in _BRANDS and b"avif" not in start[:40]


def read_shape(stream: BinaryIO) -> ImageShape:
    file = _open(stream)
    width, height = file.size
    return ImageShape(height, width, 3 if file.mode.startswith("RGB") else 1)


def read(stream: BinaryIO, reduce_above: int) -> Picture:
    file = _open(stream)
    # libheif has turned the image, and to_pillow() clears the EXIF orientation to match.
    image = file.to_pillow()
    image.format = "HEIF"
    picture = pillow.convert(image, reduce_above)
    return replace(picture, has_more_frames=len(file) > 1)


def _open(stream: BinaryIO) -> "HeifFile":
    with needing_extra("heif", "reading HEIC"):
        import pillow_heif
    file = pillow_heif.open_heif(stream)
    check_size(*file.size)
    return file
