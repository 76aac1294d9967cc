"""A large image as a `Picture`: all of it, or else an overview of what is read by regions."""

import io
import math
import sys
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from partwise.core.boxes import scaled, size_of
from partwise.core.errors import ImageError
from partwise.data.decoding import name_of, naming_errors, read_picture, warn_of_frames
from partwise.data.formats.open_files import contents_of, is_open_file
from partwise.data.large import opened, scale, slides, tiff
from partwise.data.large.source import Decoded, LargeImage
from partwise.data.limits import Limits
from partwise.data.picture import ImageShape, Picture

IN_TILES = sys.maxsize  # as the `reduce_above` of an image that will be cut into tiles
NEVER_SLIDES = (".png", ".jpg", ".jpeg")  # A large folder of them then takes no longer to list.
OVERVIEW_SIDE = 2048
READ_SIDE = 4096  # at full resolution, which is all that a file without a pyramid has


def read_image(image: object, name: str, reduce_above: int) -> Picture:
    """`read_picture`, which for tiles also takes slides and gives their scale."""
    decode = partial(read_picture, image, name, reduce_above)
    if reduce_above != IN_TILES:
        return decode()
    if is_open_file(image):
        with naming_errors(name):
            return read_image(contents_of(image), name, reduce_above)
    if isinstance(image, bytes | bytearray | memoryview):
        return replace(decode(), microns_per_pixel=scale.of_file(io.BytesIO(image)))
    with opened(name_of(image), decode) as source:
        picture = source.picture if isinstance(source, Decoded) else _overview(source)
        return replace(picture, microns_per_pixel=source.microns_per_pixel)


def read_input(image: object, reduce_above: int) -> Picture:
    """`read_image` for an image that the user gave by itself, outside a data set."""
    return warn_of_frames(read_image(image, name_of(image) or "the image", reduce_above))


def regions_of(picture: Picture) -> AbstractContextManager[LargeImage]:
    """The image at its own resolution, from what `read_image` gave."""
    if picture.is_overview:
        return opened(picture.name, lambda: picture)
    return nullcontext(Decoded(picture, picture.microns_per_pixel))


def slide_shape(name: str) -> ImageShape | None:
    """None unless this is the path of a slide, or of a TIFF that is too large to decode whole."""
    if (path := Path(name)).suffix.lower() in NEVER_SLIDES:
        return None
    with suppress(ImageError, OSError), ExitStack() as files, naming_errors(name):
        slide = path.is_file() and slides.open_slide(path, files)
        source = slide or (path.is_file() and tiff.open_tiff(path, files))
        if source and (slide or math.prod(source.size) > Limits.from_environment().max_pixels):
            return ImageShape(*source.size[::-1], source.read((0, 0, 1, 1)).pixels.shape[2])
    return None  # If it is damaged, the decoder says so.


def _overview(source: LargeImage) -> Picture:
    shrink = math.ceil(max(source.size) / OVERVIEW_SIDE)
    size = width, height = -(-source.size[0] // shrink), -(-source.size[1] // shrink)
    corner, step = source.read((0, 0, 1, 1)), max(1, READ_SIDE // shrink)
    pixels = np.empty((height, width, corner.pixels.shape[2]), corner.pixels.dtype)
    # Averaging would dim a deep image's small bright spots, and its range would then clip them.
    coarsest, extremes = shrink if corner.fixed_range else 1, []
    for top, left in product(range(0, height, step), range(0, width, step)):
        box = left, top, min(left + step, width), min(top + step, height)
        part = source.read(scaled(box, size, source.size), coarsest).pixels
        extremes += [float(part.min()), float(part.max())]
        for channel, plane in enumerate(part.transpose(2, 0, 1)):
            small = Image.fromarray(plane).convert("F").resize(size_of(box), Image.Resampling.BOX)
            pixels[top : box[3], left : box[2], channel] = small
    overview = replace(corner, pixels=pixels, size=source.size, is_overview=True)
    return replace(overview, unpadded_extremes=(min(extremes), max(extremes)))
