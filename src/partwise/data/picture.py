"""A decoded image, and the refusals that every format shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from partwise.core.errors import ImageError, missing_extra
from partwise.core.wording import argument
from partwise.data.limits import Limits

REDUCE_ABOVE = 4096 * 4096
LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601, as in Pillow and OpenCV

ValueRange = tuple[float, float]


class Compression(NamedTuple):
    codec: str
    quality: int | None = None  # a JPEG's, from 1 to 100


LOSSLESS = Compression("lossless")


@dataclass(frozen=True, eq=False)
class Picture:
    """One upright image, with any transparency composited on white."""

    pixels: np.ndarray
    """H × W × C, with C 1 or 3: uint8, or the raw values of deeper data as uint16 or float32."""
    size: tuple[int, int]
    """Width and height of the user's upright image, which `pixels` may be a reduction of."""
    mode: str
    name: str = "the image"
    has_more_frames: bool = False
    windowed: bool = False
    """Whether the file's own display window has already mapped the values to [0, 1]."""
    depth_is_unknown: bool = False
    """Whether the values came in a type that is used for any depth, such as int32 or float."""
    has_extra_band: bool = False
    """Whether a band that is neither colour nor transparency, such as infrared, was left out."""
    is_composited: bool = False
    """Whether any pixel was transparent."""
    unpadded_extremes: ValueRange | None = None
    """The darkest and brightest value, if some pixels are padding, or are an overview's means."""
    is_overview: bool = False
    """Whether it stands for a file that is read a region at a time. `name` is then its path."""
    microns_per_pixel: float | None = None
    """Known only if the image was read for tiles."""
    compression: Compression | None = None
    """None where it can't be known, as for an array."""

    @property
    def fixed_range(self) -> ValueRange | None:
        """The values of black and white, or None if only the data set can tell."""
        if self.windowed:
            return 0.0, 1.0
        is_8_bit = self.pixels.dtype == np.uint8 and not self.depth_is_unknown
        return (0.0, 255.0) if is_8_bit else None


class ImageShape(NamedTuple):
    """What a header tells of the upright picture."""

    height: int
    width: int
    channels: int


def refusal(cause: str, kind: str) -> ImageError:
    """An error from a format's reader. The decoder puts the image's name before `cause`."""
    return ImageError(cause, kind=kind)


def unsupported(what: str) -> ImageError:
    """For a file that may well be valid. `what` goes after 'it is', as in 'a 12-bit JPEG'."""
    return refusal(f"it is {what}, which isn't supported. Export it as PNG or TIFF.", "unsupported")


def check_size(width: int, height: int) -> None:
    if width * height > Limits.from_environment().max_pixels:
        raise too_large(f"{width:,} × {height:,} pixels")
    if not width * height:
        raise refusal("it has no pixels. Replace or remove it.", "empty")


def too_large(how_large: str) -> ImageError:
    limit = Limits.from_environment().describe("max_pixels")
    return refusal(
        f"it is too large, with {how_large}; {limit}. Only a tiled TIFF or a whole slide may be "
        f"larger, since it can be read in tiles. {tiles_advice()}",
        "too_large",
    )


def tiles_advice() -> str:
    return (
        "`train` does that by itself. For a model that was trained on small images, pass "
        f"{argument('tile')} to `predict`, `explain` or `evaluate`."
    )


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import into the message that says what to install."""
    try:
        yield
    except ImportError:
        raise refusal(missing_extra(extra, purpose), "missing_extra") from None
