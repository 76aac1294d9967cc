"""TIFF: through Pillow where that is right, and through tifffile for the scientific layouts."""

from dataclasses import replace
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
from PIL import ExifTags, TiffImagePlugin, UnidentifiedImageError

from partwise.data.formats import pillow
from partwise.data.formats.extras import needing_extra
from partwise.data.picture import (
    Picture,
    Shape,
    check_size,
    from_samples,
    refusal,
    turns_sideways,
    upright,
    white_of,
)

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA = 1, 2
_UNSIGNED, _SIGNED = 1, 2
_SEPARATE_PLANES = 2


def recognises(start: bytes) -> bool:
    return start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))


def read_shape(stream: BinaryIO) -> Shape:
    if _suits_pillow(stream):
        return pillow.read_shape(stream)
    with _open(stream) as file:
        page = file.pages.first
        height, width = page.imagelength, page.imagewidth
        if turns_sideways(_orientation(page)):
            height, width = width, height
        return Shape(height, width, 1 if page.samplesperpixel < 3 else 3)


def read(stream: BinaryIO, reduce_above: int) -> Picture:
    if _suits_pillow(stream):
        return pillow.read(stream, reduce_above)
    with _open(stream) as file:
        picture = from_samples(_samples(file.pages.first), reduce_above)
        return replace(picture, has_more_frames=len(file.pages) > 1)


def _suits_pillow(stream: BinaryIO) -> bool:
    """False for the files that Pillow can't open, and for those that it opens and misreads."""
    try:
        image = pillow.open_image(stream)
    except UnidentifiedImageError:
        return False
    assert isinstance(image, TiffImagePlugin.TiffImageFile)
    tags, tag = image.tag_v2, ExifTags.Base
    bits = tags.get(tag.BitsPerSample, (1,))[0]
    number = tags.get(tag.SampleFormat, (_UNSIGNED,))[0]
    planar = tags.get(tag.PlanarConfiguration) == _SEPARATE_PLANES and len(image.getbands()) > 1
    misread = (
        (bits, number) in ((8, _SIGNED), (32, _UNSIGNED))
        or (bits > 8 and tags.get(tag.PhotometricInterpretation) == _WHITE_IS_ZERO)
        or (bits > 8 and planar)
        # libtiff swaps the bytes of a compressed file, and Pillow swaps them back.
        or (image.mode in ("I", "F") and tags.prefix == b"MM" and image.use_load_libtiff)
    )
    return not misread


def _open(stream: BinaryIO) -> "TiffFile":
    with needing_extra("tiff", "unless it is damaged, this kind of TIFF"):
        import tifffile
    stream.seek(0)
    return tifffile.TiffFile(stream)


def _orientation(page: "TiffPage") -> object:
    return page.tags.valueof(ExifTags.Base.Orientation)


def _samples(page: "TiffPage") -> np.ndarray:
    check_size(page.imagewidth, page.imagelength * page.imagedepth)
    alpha = page.extrasamples[-1] if page.extrasamples else None
    has_alpha = alpha in (_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA)
    colours = page.samplesperpixel - has_alpha
    if colours not in (1, 3) or page.photometric not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB):
        raise refusal(
            f"it has {colours} channels that are neither grey nor RGB. "
            "Save the channels that matter as a grey or RGB image.",
            "unsupported",
        )
    planes, _depth, height, width, interleaved = page.shaped
    first_slice = page.asarray(squeeze=False)[:, 0]
    samples = np.moveaxis(first_slice, 0, -1).reshape(height, width, planes * interleaved)
    if page.photometric == _WHITE_IS_ZERO:
        samples[..., :colours] = white_of(samples.dtype) - samples[..., :colours]
    if alpha == _PREMULTIPLIED_ALPHA:
        samples = pillow.premultiplied_on_white(samples)
    return upright(samples, _orientation(page))
