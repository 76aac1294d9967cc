"""From a format's raw samples to a picture: orientation, number type, transparency and size."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from partwise.data.picture import Picture, refusal

_CHANNEL_NAMES = {1: "grey", 2: "grey with alpha", 3: "RGB", 4: "RGBA"}
_DEPTH_NAMES = {"uint8": "", "uint16": "16-bit ", "float32": "float "}

STRIP_PIXELS = 1 << 19

Size = tuple[int, int]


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
    """The same values as uint8, uint16 or float32.

    Saved models know their images by a hash of the result, so the choice of type must not change.
    """
    if samples.dtype.kind == "b":
        return samples.astype(np.uint8) * np.uint8(255)
    if samples.dtype.kind not in "uif":
        cause = f"it holds {samples.dtype} values. Convert them to integers or floats."
        raise refusal(cause, "not_an_image")
    if samples.dtype in (np.uint8, np.uint16, np.float32):
        return samples
    if samples.dtype.kind in "ui" and samples.min() >= 0:
        brightest = samples.max()
        if samples.dtype == np.int64 and brightest <= 255:
            return samples.astype(np.uint8)
        if brightest <= 65535:
            return samples.astype(np.uint16)
    with np.errstate(over="ignore"):  # An overflow is refused later, as an infinite value.
        return samples.astype(np.float32)


def implies_bit_depth(dtype: np.dtype, *, in_memory: bool = False) -> bool:
    """A 16-bit file has 16-bit values, but an array of any wide type may hold 8-bit values."""
    is_16_bit = dtype.kind in "ui" and dtype.itemsize == 2
    return dtype in (np.bool_, np.uint8) or (is_16_bit and not in_memory)


def from_samples(
    samples: np.ndarray,
    reduce_above: int,
    *,
    depth_is_known: bool | None = None,
    surely_alpha: bool = False,
) -> Picture:
    """Finish upright samples of any numeric type: H × W, or H × W × C with any alpha last.

    Args:
        depth_is_known: Whether the type tells the depth. By default, as for a file of this type.
        surely_alpha: Take a second or fourth band for transparency, whatever it holds.
    """
    if depth_is_known is None:
        depth_is_known = implies_bit_depth(samples.dtype)
    samples = with_known_type(np.atleast_3d(samples))
    height, width, channels = samples.shape
    if samples.dtype.kind == "f" and not np.isfinite([samples.min(), samples.max()]).all():
        raise refusal("it has NaN or infinite values. Replace them with numbers.", "not_finite")
    has_extra_band = is_composited = False
    if channels in (2, 4):
        may_be_8_bit = not depth_is_known and 1 < samples[..., -1].max() <= 255
        white = 255.0 if may_be_8_bit and samples.max() <= 255 else white_of(samples.dtype)
        has_extra_band = not (surely_alpha or is_transparency(extremes_of(samples), white))
        is_composited = not has_extra_band and bool(samples[..., -1].min() < white)
        samples = _on_white(samples, white) if is_composited else samples[..., :-1]
    if width * height > reduce_above:
        samples = _averaged_down(samples, reduced_size((width, height), reduce_above))
    return Picture(
        np.ascontiguousarray(samples),
        (width, height),
        _DEPTH_NAMES[samples.dtype.type.__name__] + _CHANNEL_NAMES[channels - has_extra_band],
        depth_is_unknown=not depth_is_known,
        has_extra_band=has_extra_band,
        is_composited=is_composited,
    )


def white_of(dtype: np.dtype) -> float:
    return 1.0 if dtype.kind == "f" else float(np.iinfo(dtype).max)


def extremes_of(samples: np.ndarray) -> np.ndarray:
    """Each band's least and greatest value, C × 2."""
    return np.array([(band.min(), band.max()) for band in samples.transpose(2, 0, 1)])


def is_transparency(extremes: np.ndarray, white: float) -> bool:
    """Whether the last of the bands with these extremes (C × 2) is alpha.

    Cameras and GIS tools store infrared in alpha's place. No pixel of it is exactly opaque, unless
    by chance. A drawing in one colour has its whole shape in alpha, however faint it is.
    """
    varies = extremes[:, 0] < extremes[:, 1]
    return bool(extremes[-1, 1] == white or (varies[-1] and not varies[:-1].any()))


def without_premultiplication(samples: np.ndarray) -> np.ndarray:
    """Composite premultiplied alpha on white. A band that is no alpha stays, to be left out."""
    white = white_of(samples.dtype)
    is_within_alpha = (samples[..., :-1] <= samples[..., -1:]).all()
    if not (is_within_alpha or is_transparency(extremes_of(samples), white)):
        return samples
    blended = samples[..., :-1] + (white - samples[..., -1:])
    return np.asarray(np.minimum(blended, white), samples.dtype)


def _on_white(samples: np.ndarray, white: float) -> np.ndarray:
    height, width, channels = samples.shape
    blended = np.empty((height, width, channels - 1), samples.dtype)
    step = max(STRIP_PIXELS // width, 1)
    for top in range(0, height, step):
        strip = samples[top : top + step]
        opacity = np.clip(strip[..., -1:] / np.float32(white), 0, 1)
        colour = strip[..., :-1] * opacity + white * (1 - opacity)
        blended[top : top + step] = _rounded_for(samples.dtype, colour)
    return blended


def _averaged_down(samples: np.ndarray, size: Size) -> np.ndarray:
    def rows_of(plane: np.ndarray) -> Callable[[int, int], Image.Image]:
        return lambda top, bottom: Image.fromarray(plane[top:bottom].astype(np.float32))

    height, width, channels = samples.shape
    reduced = np.empty((size[1], size[0], channels), samples.dtype)
    for channel in range(channels):
        plane = averaged(rows_of(samples[..., channel]), (width, height), size)
        reduced[..., channel] = _rounded_for(samples.dtype, plane)
    return reduced


def _rounded_for(dtype: np.dtype, values: np.ndarray) -> np.ndarray:
    return values if dtype.kind == "f" else values.round()


def reduced_size(size: Size, reduce_above: int) -> Size:
    """Halve a size until it has few enough pixels. JPEG can decode straight to such halves."""
    width, height = size
    while width * height > reduce_above:
        width, height = (width + 1) // 2, (height + 1) // 2
    return width, height


def averaged(rows: Callable[[int, int], Image.Image], size: Size, new_size: Size) -> np.ndarray:
    """Box-filter an image a strip at a time, to avoid a whole copy. `rows` gives a strip."""
    (width, height), (new_width, new_height) = size, new_size
    step = max(STRIP_PIXELS * new_height // (width * height), 1)

    def strip(start: int) -> np.ndarray:
        stop = min(start + step, new_height)
        upper, lower = start * height / new_height, stop * height / new_height
        top = int(upper)
        image = rows(top, int(np.ceil(lower)))
        if new_size != size:
            box = (0, upper - top, width, lower - top)
            image = image.resize((new_width, stop - start), Image.Resampling.BOX, box)
        return np.asarray(image)

    first = strip(0)
    if step >= new_height:
        return first
    whole = np.empty((new_height, *first.shape[1:]), first.dtype)
    for start in range(0, new_height, step):
        whole[start : start + step] = strip(start) if start else first
    return whole


def copied(image: Image.Image, mode: str | None = None, size: Size | None = None) -> np.ndarray:
    """A Pillow image's pixels, converted to `mode` and averaged down to `size` on the way."""

    def rows(top: int, bottom: int) -> Image.Image:
        is_whole = bottom - top == image.height
        strip = image if is_whole else image.crop((0, top, image.width, bottom))
        return strip if mode in (None, strip.mode) else strip.convert(mode)

    return averaged(rows, image.size, size or image.size)
