"""Crops around a box, in the image's own proportions, and the strips in which they are stored."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

CROPS = 4
# A strip of any size has the proportions of 96 px cells that lie 4 px apart.
CELL, GUTTER = 96, 4
CELL_SIDES = (96, 144, 192, 288)
CONTEXT = 2.0  # A crop is this many times as long as the box that it shows,
LEAST_CONTEXT = 0.3  # or this share of the image's shorter side, if that is more.
CORNER = 0.2  # of the box's shorter side

Rectangle = tuple[float, float, float, float]  # left, top, right, bottom


def window(
    box: Rectangle, size: tuple[int, int], view: tuple[int, int] | None = None
) -> tuple[int, int, int, int]:
    """A box with its surroundings, in whole pixels: a square, unless the image is too narrow.

    `view` is how much of the image a model sees at once, if not all.
    """
    low, high = np.array(box[:2]), np.array(box[2:])
    wanted = max((high - low).max() * CONTEXT, min(view or size) * LEAST_CONTEXT, 1)
    side = np.minimum(np.ceil(wanted), size)
    corner = np.clip((low + high - side) / 2, 0, size - side).round()
    left, top, right, bottom = np.concatenate([corner, corner + side]).astype(int).tolist()
    return left, top, right, bottom


def corners(box: Rectangle) -> list[list[tuple[float, float]]]:
    """Four corner brackets around a box. A whole frame could hide a crack that runs along it."""
    left, top, right, bottom = box
    arm = CORNER * min(right - left, bottom - top)
    return [
        [(x + across, y), (x, y), (x, y + down)]
        for x, across in ((left, arm), (right, -arm))
        for y, down in ((top, arm), (bottom, -arm))
    ]


def fitted(image: Image.Image, side: int, box: Rectangle | None = None) -> Image.Image:
    """Resize so that the longer side is `side`, and mark `box`, whose edges run from 0 to 1."""
    scale = side / max(image.size)
    width, height = (max(1, round(length * scale)) for length in image.size)
    image = image.resize((width, height), Image.Resampling.BICUBIC)
    if box is not None:
        draw, stroke = ImageDraw.Draw(image), max(1, side // 144)
        angles = np.round(corners(tuple(np.multiply(box, (width - 1, height - 1) * 2).tolist())))
        arms = np.concatenate([angles[:, :2], angles[:, 1:]])
        # White within black shows on anything. Pillow's wide lines would lie off their centre.
        for colour, reach in (("black", stroke + 1), ("white", stroke)):
            for arm in arms:
                draw.rectangle([*(arm.min(0) - reach), *(arm.max(0) + reach)], colour)
    return image


def strip(crops: Sequence[Image.Image], side: int) -> bytes:
    """A JPEG of crops side by side, each in the middle of a square cell."""
    step = side + side * GUTTER // CELL
    joined = Image.new("RGB", ((CROPS - 1) * step + side, side), "white")
    for place, crop in enumerate(crops):
        joined.paste(crop, (place * step + (side - crop.width) // 2, (side - crop.height) // 2))
    joined.save(encoded := io.BytesIO(), "JPEG", quality=80)
    return encoded.getvalue()


def cells(stored: bytes) -> list[Image.Image]:
    """The reverse of `strip`."""
    joined = Image.open(io.BytesIO(stored), formats=["JPEG"])
    side = joined.height
    step = side + side * GUTTER // CELL
    return [joined.crop((place * step, 0, place * step + side, side)) for place in range(CROPS)]
