"""JPEG, PNG, WebP and the other everyday formats, and images that Pillow already holds."""

import re
import sys
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from partwise.data.formats.compression import compression_of, webp_compression
from partwise.data.formats.samples import (
    copied,
    from_samples,
    implies_bit_depth,
    is_transparency,
    reduced_size,
    turns_sideways,
    upright,
    white_of,
    without_premultiplication,
)
from partwise.data.picture import ImageShape, Picture, check_size, refusal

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


def read_shape(stream: BinaryIO) -> ImageShape:
    return shape_of(_open_or_say_why(stream))


def _open_or_say_why(stream: BinaryIO) -> ImageFile.ImageFile:
    try:
        return open_image(stream)
    except UnidentifiedImageError:
        # Image.open hides the plugin's own error, which tells a 12-bit JPEG from a damaged one.
        stream.seek(0)
        start = stream.read(16)
        for factory, accepts in (Image.OPEN[name] for name in _PLUGINS if name in Image.OPEN):
            if isinstance(verdict := accepts and accepts(start), str):
                raise NotImplementedError(verdict) from None
            if verdict:
                stream.seek(0)
                factory(stream, "")
        raise


def shape_of(image: Image.Image) -> ImageShape:
    width, height = image.size
    # Pillow turns a TIFF by itself, and would decode a whole PNG to search it for EXIF data.
    if image.format != "TIFF" and "exif" in image.info and turns_sideways(_orientation(image)):
        width, height = height, width
    return ImageShape(height, width, 1 if _is_grey(image) else 3)


def read(stream: BinaryIO, reduce_above: int) -> Picture:
    image = _open_or_say_why(stream)
    has_more_frames = getattr(image, "is_animated", False)
    if _DEEP_COLOUR.fullmatch(_raw_mode(image)):
        key = image.info.get("transparency")
        samples = _with_key_as_alpha(_deep_colour(stream), key)
        has_alpha = image.format == "PNG" and samples.shape[2] in (2, 4)
        is_sure = key is not None or (has_alpha and _is_soft_cutout(samples[..., -1]))
        picture = from_samples(samples, reduce_above, surely_alpha=is_sure)
    else:
        size = image.size
        if (wanted := reduced_size(size, reduce_above)) != size:
            image.draft(None, (max(wanted[0] - 1, 1), max(wanted[1] - 1, 1)))
        picture = convert(image, reduce_above, drafted_from=size if image.size != size else None)
    compression = webp_compression(stream) if image.format == "WEBP" else compression_of(image)
    return replace(picture, has_more_frames=has_more_frames, compression=compression)


def convert(
    image: Image.Image, reduce_above: int, drafted_from: tuple[int, int] | None = None
) -> Picture:
    """Make a picture of an open image, which is loaded but otherwise left as it is."""
    check_size(*image.size)
    raw_mode = _raw_mode(image)
    _load(image)
    orientation, key = _orientation(image), image.info.get("transparency")
    width, height = drafted_from or image.size
    has_extra_band = _has_extra_band(image)
    if image.mode.startswith(("I", "F")):
        samples = _with_key_as_alpha(copied(image), key)
    elif raw_mode in ("L;2", "L;4") and key is not None:
        # Pillow scales these samples to 8 bits. Not every release scales the transparent one.
        levels = 2 ** int(raw_mode[-1]) - 1
        samples = _with_key_as_alpha(copied(image), (key & levels) * (255 // levels))
    else:
        has_alpha = image.has_transparency_data and not has_extra_band
        mode = ("L" if _is_grey(image) else "RGB") + ("A" if has_alpha else "")
        samples = copied(image, mode, reduced_size(image.size, reduce_above))
    # Pillow widens a 16-bit PGM to 32 bits.
    is_known = image.format == "PPM" or implies_bit_depth(samples.dtype, in_memory=not image.format)
    samples = upright(samples, orientation)
    picture = from_samples(samples, reduce_above, depth_is_known=is_known, surely_alpha=True)
    return replace(
        picture,
        size=(height, width) if turns_sideways(orientation) else (width, height),
        mode=_MODE_NAMES.get(image.mode, picture.mode),
        has_extra_band=has_extra_band,
        compression=compression_of(image),
    )


def _load(image: Image.Image) -> None:
    file = getattr(image, "fp", None)
    if getattr(image, "tile", None) and (file is None or getattr(file, "closed", False)):
        remedy = "Give the path, or call load() first."
        raise refusal(f"its file was closed before Pillow had loaded it. {remedy}", "not_an_image")
    image.load()


def _has_extra_band(image: Image.Image) -> bool:
    # HEIF and AVIF compress alpha with loss, which can leave no pixel quite opaque.
    if image.mode not in ("RGBA", "LA") or image.format in ("HEIF", "AVIF"):
        return False
    if is_transparency(np.array(image.getextrema()), white=255):
        return False
    # In a TIFF, a partly clear band may be infrared with a map's blank edge.
    return image.format == "TIFF" or not _is_soft_cutout(np.asarray(image.getchannel("A")))


def _is_soft_cutout(alpha: np.ndarray) -> bool:
    """Whether alpha is partly clear and partly near opaque, as around a cut-out object."""
    is_partly_clear = np.count_nonzero(alpha) <= 0.95 * alpha.size
    return bool(is_partly_clear and alpha.max() >= 0.9 * white_of(alpha.dtype))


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
    layout, order = _raw_mode(open_image(stream)).split(";16")
    if layout == "LA":  # Its four bytes fit the four 8-bit channels that Pillow has allotted.
        return np.ascontiguousarray(_unpack_as(stream, "RGBA")).view(">u2").astype(np.uint16)
    high, low = "BL" if order == "B" or (order == "N" and sys.byteorder == "big") else "LB"
    samples = _unpack_as(stream, f"{layout.upper()};16{high}").astype(np.uint16)
    samples <<= 8
    samples |= _unpack_as(stream, f"{layout.upper()};16{low}")
    return without_premultiplication(samples) if layout == "RGBa" else samples


def _unpack_as(stream: BinaryIO, raw_mode: str) -> np.ndarray:
    image = open_image(stream)
    image.tile = [
        tile._replace(args=(raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode)
        for tile in image.tile
    ]
    image.load()
    return upright(copied(image), _orientation(image))


def _with_key_as_alpha(samples: np.ndarray, key: object) -> np.ndarray:
    """Add an alpha channel for PNG's tRNS chunk, which names one colour as transparent."""
    if key is None:
        return samples
    opaque = (np.atleast_3d(samples) != key).any(axis=2)
    return np.dstack([samples, opaque * samples.dtype.type(white_of(samples.dtype))])
