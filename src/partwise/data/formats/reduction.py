"""Shrinking and copying large images a strip at a time, so that no second whole copy is made."""

from collections.abc import Callable

import numpy as np
from PIL import Image

STRIP_PIXELS = 1 << 19

Size = tuple[int, int]


def reduced_size(size: Size, reduce_above: int) -> Size:
    """Halve a size until it has few enough pixels. JPEG can decode straight to such halves."""
    width, height = size
    while width * height > reduce_above:
        width, height = (width + 1) // 2, (height + 1) // 2
    return width, height


def averaged(rows: Callable[[int, int], Image.Image], size: Size, new_size: Size) -> np.ndarray:
    """Box-filter an image to `new_size`. `rows(top, bottom)` gives a strip of it."""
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
