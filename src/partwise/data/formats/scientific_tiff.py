"""The TIFF layouts that need tifffile: deep colour, separate planes, volumes and rare codecs."""

from dataclasses import replace
from importlib import import_module
from itertools import chain
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
from PIL.ExifTags import Base as Tag

from partwise.data.formats.samples import (
    from_samples,
    turns_sideways,
    upright,
    white_of,
    without_premultiplication,
)
from partwise.data.picture import (
    ImageShape,
    Picture,
    check_size,
    needing_extra,
    refusal,
    unsupported,
)

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

WHITE_IS_ZERO, BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
PREMULTIPLIED_ALPHA, STRAIGHT_ALPHA = 1, 2
_JPEG = (6, 7)


def read_shape(stream: BinaryIO) -> ImageShape:
    with open_file(stream) as file:
        page = _whole_page(file)
        height, width = page.imagelength, page.imagewidth
        if turns_sideways(page.tags.valueof(Tag.Orientation)):
            height, width = width, height
        is_grey = len(_bands(page)[0]) == 1 and page.photometric != _PALETTE
        return ImageShape(height, width, 1 if is_grey else 3)


def read(stream: BinaryIO, reduce_above: int) -> Picture:
    with open_file(stream) as file:
        page = _whole_page(file)
        picture = as_picture(_first_slice(page), page, reduce_above)
        frames = len(file.pages) - file.pages.first.is_reduced
        return replace(picture, has_more_frames=page.imagedepth > 1 or frames > 1)


def as_picture(stored: np.ndarray, page: "TiffPage", reduce_above: int) -> Picture:
    """From all or a part of a page's samples, H × W × bands."""
    colours, alphas = _bands(page)
    if page.photometric != _PALETTE and np.max(page.bitspersample) < 8:
        stored = (stored * (255 / (2 ** np.max(page.bitspersample) - 1))).round().astype(np.uint8)
    bands = stored[..., colours] if len(colours) < stored.shape[2] else stored
    samples = _as_intensities(bands, page)
    if alphas:
        samples = np.dstack([samples, stored[..., alphas[0]]])
        if PREMULTIPLIED_ALPHA in page.extrasamples:
            samples = without_premultiplication(samples)
    picture = from_samples(upright(samples, page.tags.valueof(Tag.Orientation)), reduce_above)
    has_unused_bands = len(colours + alphas[:1]) < page.samplesperpixel
    return replace(picture, has_extra_band=picture.has_extra_band or has_unused_bands)


def open_file(
    stream: BinaryIO, what: str = "it is either damaged, or a kind of TIFF that"
) -> "TiffFile":
    with needing_extra("tiff", what):
        import tifffile
    stream.seek(0)
    return tifffile.TiffFile(stream)


def main_page(file: "TiffFile") -> "TiffPage":
    """The first image that isn't a preview of another."""
    first = file.pages.first
    pages = (page.aspage() for page in chain([first], first.pages or (), file.pages))
    return next((page for page in pages if not page.is_reduced), first)


def require_readable(page: "TiffPage") -> None:
    _bands(page)
    _require_codecs(page)
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
    if max(ends, default=0) > page.parent.filehandle.size:
        raise EOFError("its pixels go on past the end of the file")


def _whole_page(file: "TiffFile") -> "TiffPage":
    page = main_page(file)
    # Every slice and band is decoded, used or not.
    check_size(page.imagewidth, page.imagelength * page.imagedepth * -(-page.samplesperpixel // 4))
    return page


def _bands(page: "TiffPage") -> tuple[list[int], list[int]]:
    """Which bands hold colour, and which are marked as alpha."""
    count, photometric = page.samplesperpixel, page.photometric
    extras = enumerate(page.extrasamples, count - len(page.extrasamples))
    alphas = [band for band, kind in extras if kind in (PREMULTIPLIED_ALPHA, STRAIGHT_ALPHA)]
    others = [band for band in range(count) if band not in alphas]
    if photometric == _RGB or (photometric == _YCBCR and page.compression in _JPEG):
        return others[:3], alphas
    if photometric == _CMYK and len(others) == 4:
        return others, alphas
    if photometric not in (WHITE_IS_ZERO, BLACK_IS_ZERO, _PALETTE):
        raise unsupported(f"a TIFF in the colour space {_name(photometric)}")
    if len(others) > 3:
        raise refusal(
            f"it has {len(others)} channels that are neither grey nor RGB. "
            "Save the channels that matter as a grey or RGB image.",
            "unsupported",
        )
    # Scientific writers store RGB as three bands of grey.
    return (others if len(others) == 3 else others[:1]), alphas


def _first_slice(page: "TiffPage") -> np.ndarray:
    """H × W × bands."""
    require_readable(page)
    planes, _depth, height, width, interleaved = page.shaped
    first = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    return np.moveaxis(first, 0, -1).reshape(height, width, planes * interleaved)


def _require_codecs(page: "TiffPage") -> None:
    from tifffile import TIFF

    has_codecs = page.compression in TIFF.DECOMPRESSORS and page.predictor in TIFF.UNPREDICTORS
    if not has_codecs or page.bitspersample not in (1, 8, 16, 32, 64):
        with needing_extra("tiff", "this TIFF's compression"):
            import_module("imagecodecs")
    if not has_codecs:
        raise unsupported(f"a TIFF with the compression {_name(page.compression)}")
    if page.dtype is None:
        number_type = _name(page.sampleformat)
        raise unsupported(f"a TIFF with {page.bitspersample}-bit {number_type} samples")


def _as_intensities(colours: np.ndarray, page: "TiffPage") -> np.ndarray:
    """Grey or RGB, in which higher values are brighter."""
    if page.photometric == _PALETTE and page.colormap is not None:
        palette = (page.colormap.T >> 8).astype(np.uint8)
        return np.asarray(palette[colours[..., 0].astype(np.uint16)])
    white = white_of(colours.dtype)
    if colours.dtype.kind == "u" and np.max(page.bitspersample) > 8:
        white = 2 ** int(np.max(page.bitspersample)) - 1
    if page.photometric == WHITE_IS_ZERO:
        return np.asarray(white - colours, colours.dtype)
    if page.photometric == _CMYK:
        light = (white - colours[..., :3]) * (1 - colours[..., 3:] / np.float32(white))
        return np.asarray(light if colours.dtype.kind == "f" else light.round(), colours.dtype)
    return colours


def _name(code: int) -> str:
    """tifffile gives the codes that it knows as members of enumerations."""
    return str(getattr(code, "name", code))
