"""JPEG, PNG, WebP and the other everyday formats, and images that Pillow already holds."""

import re
import sys
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile

from partwise.data.picture import (
    Picture,
    Shape,
    check_size,
    from_samples,
    reduced_size,
    turns_sideways,
    upright,
    white_of,
)

# Listed, because some of Pillow's other plugins run outside programs or accept almost any bytes.
_PLUGINS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "AVIF", "JPEG2000", "PPM")
_SIGNATURES = re.compile(
    rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP|BM|GIF8|....ftyp|\0\0\0\x0cjP|\xff\x4f\xff\x51|P[1-6f]\s",
    re.DOTALL,
)
_MODE_NAMES = {"1": "1-bit", "P": "palette", "PA": "palette", "CMYK": "CMYK", "LAB": "Lab"}
_DEEP_COLOUR = re.compile(r"(RGB[AaX]?|LA);16([BLN])")


def recognises(start: bytes) -> bool:
    return _SIGNATURES.match(start) is not None


def open_image(stream: BinaryIO) -> ImageFile.ImageFile:
    """Parse the header, and leave the pixels for later."""
    stream.seek(0)
    image = Image.open(stream, formats=_PLUGINS)
    check_size(*image.size)
    return image


def read_shape(stream: BinaryIO) -> Shape:
    return shape_of(open_image(stream))


def shape_of(image: Image.Image) -> Shape:
    width, height = image.size
    # Pillow turns a TIFF by itself, and would decode a whole PNG to search it for EXIF data.
    if image.format != "TIFF" and "exif" in image.info and turns_sideways(_orientation(image)):
        width, height = height, width
    return Shape(height, width, 1 if _is_grey(image) else 3)


def read(stream: BinaryIO, reduce_above: int) -> Picture:
    image = open_image(stream)
    has_more_frames = getattr(image, "is_animated", False)
    if _DEEP_COLOUR.fullmatch(_raw_mode(image)):
        picture = from_samples(_deep_colour(stream), reduce_above)
    else:
        size = image.size
        if (wanted := reduced_size(size, reduce_above)) != size:
            image.draft(None, (max(wanted[0] - 1, 1), max(wanted[1] - 1, 1)))
        picture = convert(image, reduce_above, drafted_from=size if image.size != size else None)
    return replace(picture, has_more_frames=has_more_frames)


def convert(
    image: Image.Image, reduce_above: int, drafted_from: tuple[int, int] | None = None
) -> Picture:
    """Make a picture of an open image, which is loaded but otherwise left as it is."""
    check_size(*image.size)
    raw_mode = _raw_mode(image)
    image.load()
    orientation, mode = _orientation(image), image.mode
    width, height = drafted_from or image.size
    if mode.startswith(("I", "F")):
        samples = _with_key_as_alpha(np.asarray(image), image.info.get("transparency"))
    elif raw_mode in ("L;2", "L;4") and "transparency" in image.info:
        # Pillow scales these samples to 8 bits. Not every release scales the transparent one.
        levels, key = 2 ** int(raw_mode[-1]) - 1, image.info["transparency"]
        samples = _with_key_as_alpha(np.asarray(image), (key & levels) * (255 // levels))
    else:
        samples = np.asarray(_in_8_bits(image, reduced_size(image.size, reduce_above)))
    picture = from_samples(upright(samples, orientation), reduce_above)
    size = (height, width) if turns_sideways(orientation) else (width, height)
    return replace(picture, size=size, mode=_MODE_NAMES.get(mode, picture.mode))


def _in_8_bits(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    mode = ("L" if _is_grey(image) else "RGB") + ("A" if image.has_transparency_data else "")
    if image.mode != mode:
        image = image.convert(mode)
    return image if image.size == size else image.resize(size, Image.Resampling.BOX)


def _is_grey(image: Image.Image) -> bool:
    return (image.mode[0] in "1LIF" and image.mode != "LAB") or _raw_mode(image) == "LA;16B"


def _orientation(image: Image.Image) -> object:
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError):  # Viewers also show such a file as it is stored.
        return None


def _raw_mode(image: Image.Image) -> str:
    """How a PNG or TIFF that isn't loaded yet stores its samples."""
    if image.format not in ("PNG", "TIFF") or not (tiles := getattr(image, "tile", None)):
        return ""
    arguments = tiles[0].args
    return str(arguments if isinstance(arguments, str) else arguments[0])


def _deep_colour(stream: BinaryIO) -> np.ndarray:
    """All 16 bits of each channel.

    Pillow keeps only the high byte, which leaves 12-bit data with 16 levels. Told the opposite
    byte order, it keeps the low byte instead, so two passes recover the whole.
    """
    image = open_image(stream)
    layout, order = _raw_mode(image).split(";16")
    if layout == "LA":  # Its four bytes fit the four 8-bit channels that Pillow has allotted.
        return _unpack_as(stream, "RGBA").view(">u2").astype(np.uint16)
    big_endian = order == "B" or (order == "N" and sys.byteorder == "big")
    high, low = (
        _unpack_as(stream, f"{layout.upper()};16{end}").astype(np.uint16)
        for end in ("BL" if big_endian else "LB")
    )
    samples = high << 8 | low
    if layout == "RGBa":
        return premultiplied_on_white(samples)
    return _with_key_as_alpha(samples, image.info.get("transparency"))


def _unpack_as(stream: BinaryIO, raw_mode: str) -> np.ndarray:
    image = open_image(stream)
    image.tile = [
        tile._replace(args=(raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode)
        for tile in image.tile
    ]
    image.load()
    return np.ascontiguousarray(upright(np.asarray(image), _orientation(image)))


def premultiplied_on_white(samples: np.ndarray) -> np.ndarray:
    white = white_of(samples.dtype)
    blended = samples[..., :-1] + (white - samples[..., -1:])
    return np.asarray(np.minimum(blended, white), samples.dtype)


def _with_key_as_alpha(samples: np.ndarray, key: object) -> np.ndarray:
    """Add an alpha channel for PNG's tRNS chunk, which names one colour as transparent."""
    if key is None:
        return samples
    opaque = (np.atleast_3d(samples) != key).any(axis=2)
    return np.dstack([samples, (opaque * white_of(samples.dtype)).astype(samples.dtype)])
