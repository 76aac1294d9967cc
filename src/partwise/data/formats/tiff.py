"""TIFF: through Pillow where it reads correctly, and otherwise through tifffile."""

import re
from dataclasses import replace
from typing import BinaryIO

from PIL import UnidentifiedImageError
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Tags
from PIL.TiffImagePlugin import TiffImageFile

from partwise.data.formats import foreign, pillow, scientific_tiff, slides
from partwise.data.formats.scientific_tiff import BLACK_IS_ZERO, STRAIGHT_ALPHA, WHITE_IS_ZERO
from partwise.data.picture import ImageShape, Picture

_UNSIGNED, _SIGNED = 1, 2
_SEPARATE_PLANES = 2
_SENSOR_DATA = (32803, 34892)  # A colour filter array, and DNG's linear raw.
_IMAGE_DEPTH = 32997
_MOST_SUBDIRECTORIES = 16
_NOT_IN_PILLOWS_LIBTIFF = ("webp", "tiff_sgilog", "tiff_sgilog24")
# ImageJ and tifffile may describe a whole stack in its first directory, and write no other.
_HIDDEN_STACK = re.compile(r'^images=(?!1$)\d+$|"truncated": true', re.MULTILINE)


def recognises(start: bytes) -> bool:
    return start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))


def read_shape(stream: BinaryIO) -> ImageShape:
    _checked_directory(stream)
    image = _open_with_pillow(stream)
    return scientific_tiff.read_shape(stream) if image is None else pillow.shape_of(image)


def read(stream: BinaryIO, reduce_above: int) -> Picture:
    tags = _checked_directory(stream)
    if (image := _open_with_pillow(stream)) is None:
        picture = scientific_tiff.read(stream, reduce_above)
    else:
        picture = pillow.read(stream, reduce_above)
        is_premultiplied = scientific_tiff.PREMULTIPLIED_ALPHA in tags.get(Tag.ExtraSamples, ())
        if picture.has_extra_band and is_premultiplied:
            # Pillow has divided the colours by a band that may not be alpha.
            picture = scientific_tiff.read(stream, reduce_above)
        elif tags.get(Tag.SamplesPerPixel, 1) > len(image.getbands()):
            picture = replace(picture, has_extra_band=True)
    is_stack = _HIDDEN_STACK.search(str(tags.get(Tag.ImageDescription))) is not None
    return replace(picture, has_more_frames=picture.has_more_frames or is_stack)


def first_directory(stream: BinaryIO) -> Tags:
    """The first directory's tags. Refuses camera raw, whose first image is only a preview."""
    stream.seek(0)
    header = stream.read(16)
    if header.startswith(b"MM\0+"):  # Pillow can't parse big-endian BigTIFF. No camera writes it.
        return Tags()
    header = header if header.startswith(b"II+") else header[:8]

    def directory(offset: int) -> Tags:
        tags = Tags(header)
        stream.seek(offset)
        tags.load(stream)
        return tags

    first = directory(Tags(header).next)
    if Tag.DNGVersion in first:
        raise foreign.camera_raw("DNG")
    offsets = first.get(Tag.SubIFDs, ())
    offsets = offsets if isinstance(offsets, tuple) else (offsets,)
    for tags in (first, *map(directory, offsets[:_MOST_SUBDIRECTORIES])):
        if tags.get(Tag.PhotometricInterpretation) in _SENSOR_DATA:
            raise foreign.camera_raw(str(first.get(Tag.Make, "a sensor's mosaic")).strip())
    return first


def _checked_directory(stream: BinaryIO) -> Tags:
    """Refuses a slide, but for Aperio's, whose first image is all of it."""
    tags = first_directory(stream)
    if (vendor := slides.vendor_of(tags)) and vendor != slides.APERIO:
        raise slides.needs_tiles(vendor)
    return tags


def _open_with_pillow(stream: BinaryIO) -> TiffImageFile | None:
    """None for the files that Pillow can't open, and for those that it opens and misreads."""
    try:
        image = pillow.open_image(stream)
    except UnidentifiedImageError:
        return None
    assert isinstance(image, TiffImageFile)
    tags = image.tag_v2
    bits = tags.get(Tag.BitsPerSample, (1,))[0]
    number = tags.get(Tag.SampleFormat, (_UNSIGNED,))[0]
    photometric = tags.get(Tag.PhotometricInterpretation)
    bands = tags.get(Tag.SamplesPerPixel, 1)
    is_preview = tags.get(Tag.NewSubfileType, 0) & 1 and (tags.next or Tag.SubIFDs in tags)
    misread = (
        (bits, number) in ((8, _SIGNED), (32, _UNSIGNED))
        or (bits > 8 and photometric == WHITE_IS_ZERO)
        or image.mode == "La"
        or (bands > 2 and photometric in (WHITE_IS_ZERO, BLACK_IS_ZERO))
        or (tags.get(Tag.PlanarConfiguration) == _SEPARATE_PLANES and _misreads_planes(image))
        # libtiff swaps the bytes of a compressed file, and Pillow swaps them back.
        or (image.mode in ("I", "F") and tags.prefix == b"MM" and image.use_load_libtiff)
        or image.info["compression"] in _NOT_IN_PILLOWS_LIBTIFF
        or (image.info["compression"] == "jpeg" and bits > 8)
        or tags.get(Tag.Predictor, 1) > 3
        or tags.get(_IMAGE_DEPTH, 1) > 1
        or is_preview
    )
    return None if misread else image


def _misreads_planes(image: TiffImageFile) -> bool:
    """Pillow unpacks a plane by one letter of its raw mode, which is right for plain bytes only."""
    tags = image.tag_v2
    bits = tags.get(Tag.BitsPerSample, (1,))[0]
    if tags.get(Tag.SamplesPerPixel, 1) == 1:
        is_plain = bits in (1, 8) and tags.get(Tag.PhotometricInterpretation) != WHITE_IS_ZERO
        return not (is_plain or image.use_load_libtiff)
    extras = tags.get(Tag.ExtraSamples, ())
    return bits != 8 or image.mode[0] in "LP" or extras not in ((), (STRAIGHT_ALPHA,))
