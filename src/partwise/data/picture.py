"""A decoded image, and the steps that every format shares on the way to one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from partwise.data.limits import Limits
from partwise.errors import ImageError

REDUCE_ABOVE = 4096 * 4096
LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601, as in Pillow and OpenCV

ValueRange = tuple[float, float]

_CHANNEL_NAMES = {1: "grey", 2: "grey with alpha", 3: "RGB", 4: "RGBA"}
_DEPTH_NAMES = {"uint8": "", "uint16": "16-bit ", "float32": "float "}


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

    @property
    def fixed_range(self) -> ValueRange | None:
        """The values of black and white, or None if only the data set can tell."""
        if self.windowed:
            return 0.0, 1.0
        return (0.0, 255.0) if self.pixels.dtype == np.uint8 else None


class Shape(NamedTuple):
    """What a header tells of the upright picture."""

    height: int
    width: int
    channels: int


def refusal(cause: str, kind: str) -> ImageError:
    """An error from a format's reader. The decoder puts the image's name before `cause`."""
    return ImageError(cause, kind=kind)


def check_size(width: int, height: int) -> None:
    if width * height > Limits.from_environment().max_pixels:
        raise too_large(f"{width:,} × {height:,} pixels")


def too_large(how_large: str) -> ImageError:
    limit = Limits.from_environment().describe("max_pixels")
    return refusal(
        f"it is too large, with {how_large}; {limit}. Cut it into tiles and label those.",
        "too_large",
    )


def reduced_size(size: tuple[int, int], reduce_above: int) -> tuple[int, int]:
    """Halve a size until it has few enough pixels. JPEG can decode straight to such halves."""
    width, height = size
    while width * height > reduce_above:
        width, height = (width + 1) // 2, (height + 1) // 2
    return width, height


def turns_sideways(orientation: object) -> bool:
    return orientation in (5, 6, 7, 8)


def upright(samples: np.ndarray, orientation: object) -> np.ndarray:
    """Undo an EXIF orientation."""
    if turns_sideways(orientation):
        samples = samples.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    if orientation in (3, 4, 7, 8):
        samples = samples[::-1]
    return samples


def with_known_type(samples: np.ndarray) -> np.ndarray:
    """The same values as uint8, uint16 or float32."""
    if samples.dtype.kind == "b":
        return samples.astype(np.uint8) * np.uint8(255)
    if samples.dtype.kind not in "uif":
        raise refusal(f"it holds {samples.dtype} values, not real numbers.", "not_an_image")
    if samples.dtype in (np.uint8, np.uint16, np.float32):
        return samples
    if samples.dtype.kind in "ui" and samples.min() >= 0:
        brightest = samples.max()
        # No camera writes int64: it is what NumPy and torch make of plain 8-bit numbers.
        if samples.dtype == np.int64 and brightest <= 255:
            return samples.astype(np.uint8)
        if brightest <= 65535:
            return samples.astype(np.uint16)
    with np.errstate(over="ignore"):  # An overflow is refused later, as an infinite value.
        return samples.astype(np.float32)


def from_samples(samples: np.ndarray, reduce_above: int) -> Picture:
    """Finish upright samples of any numeric type: H × W, or H × W × C with any alpha last."""
    samples = with_known_type(np.atleast_3d(samples))
    height, width, channels = samples.shape
    mode = _DEPTH_NAMES[samples.dtype.type.__name__] + _CHANNEL_NAMES[channels]
    if samples.dtype.kind == "f" and not np.isfinite(samples).all():
        raise refusal("it has NaN or infinite values. Replace them with numbers.", "not_finite")
    if channels in (2, 4):
        samples = _on_white(samples)
    if width * height > reduce_above:
        samples = _averaged_down(samples, reduced_size((width, height), reduce_above))
    return Picture(np.ascontiguousarray(samples), (width, height), mode)


def white_of(dtype: np.dtype) -> float:
    return 1.0 if dtype.kind == "f" else float(np.iinfo(dtype).max)


def _on_white(samples: np.ndarray) -> np.ndarray:
    colour, alpha, white = samples[..., :-1], samples[..., -1:], white_of(samples.dtype)
    if alpha.min() >= white:
        return colour
    opacity = np.clip(alpha / np.float32(white), 0, 1)
    return _cast(colour * opacity + white * (1 - opacity), samples.dtype)


def _averaged_down(samples: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in samples.transpose(2, 0, 1))
    reduced = [np.asarray(plane.resize(size, Image.Resampling.BOX)) for plane in planes]
    return _cast(np.dstack(reduced), samples.dtype)


def _cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (values if dtype.kind == "f" else values.round()).astype(dtype)
