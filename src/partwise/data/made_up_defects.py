"""Scratches, stains and misplaced patches, drawn on pictures of good parts."""

import math
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from partwise.data.picture import Picture, ValueRange

SIDES = (0.04, 0.12)  # Of the square that holds a defect, as shares of the side of what is seen.
LEAST_SIDE = 5  # pixels
CONTRASTS = (0.15, 0.4)  # as shares of the range from black to white
PLACES_TRIED = 256


def with_defect(
    picture: Picture, inside: np.ndarray, levels: ValueRange, number: int, scale: float = 0
) -> Picture:
    """The picture with one defect. The kinds take turns, and a `number` always gives the same.

    Args:
        inside: H × W booleans. No other pixel changes.
        levels: The picture's values of black and white.
        scale: The pixels against which the defect is sized; by default, the side of what is seen.
    """
    generator, (black, white) = np.random.default_rng(number), levels
    shape = SHAPES[number % len(SHAPES)]
    side = round(generator.uniform(*SIDES) * (scale or math.sqrt(np.count_nonzero(inside))))
    side = min(max(side, LEAST_SIDE), *inside.shape)
    here, elsewhere = (_square_on_part(picture.pixels, inside, side, generator) for _ in range(2))
    old = picture.pixels[here].astype(np.float32)
    new = np.rot90(picture.pixels[elsewhere]).astype(np.float32) if shape is _patch else old
    # Towards the farther of black and white, or clipping could leave nothing to see.
    direction = 1 if old.mean() < (black + white) / 2 else -1
    new = new + direction * generator.uniform(*CONTRASTS) * (white - black)
    cover = (np.asarray(shape(side, generator)) / 255 * inside[here])[..., None]
    pixels = picture.pixels.copy()
    pixels[here] = old + cover * (new.clip(black, white) - old)
    return replace(picture, pixels=pixels)


def _square_on_part(
    pixels: np.ndarray, inside: np.ndarray, side: int, generator: np.random.Generator
) -> tuple[slice, slice]:
    """Likelier where the picture differs from its median, which is the background if it has one."""
    places = generator.choice(np.flatnonzero(inside), PLACES_TRIED)
    rows, columns = np.unravel_index(places, inside.shape)
    colours = pixels[rows, columns].astype(float)
    weights = np.square(colours - np.median(colours, axis=0)).sum(axis=1) + 1e-12
    chosen = generator.choice(PLACES_TRIED, p=weights / weights.sum())
    centre = np.array([rows[chosen], columns[chosen]])
    top, left = (centre - side // 2).clip(0, np.subtract(inside.shape, side))
    return slice(top, top + side), slice(left, left + side)


def _scratch(side: int, generator: np.random.Generator) -> Image.Image:
    """A thin line through the middle, with a slight bend there."""
    angles = generator.uniform(0, math.pi) + np.array([0, math.pi + generator.normal(0, 0.3)])
    start, end = (side / 2 * (1 + np.column_stack([np.cos(angles), np.sin(angles)]))).tolist()
    mask = Image.new("L", (side, side))
    ImageDraw.Draw(mask).line([*start, side / 2, side / 2, *end], 255, max(1, side // 12))
    return mask


def _stain(side: int, generator: np.random.Generator) -> Image.Image:
    """A blot with a soft edge."""
    return _patch(side, generator).filter(ImageFilter.GaussianBlur(side / 16))


def _patch(side: int, generator: np.random.Generator) -> Image.Image:
    """A shard with a hard edge, which is filled from elsewhere on the part."""
    angles, radii = np.linspace(0, 2 * math.pi, 8, endpoint=False), generator.uniform(0.4, 0.8, 8)
    corners = side / 2 * (1 + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]))
    mask = Image.new("L", (side, side))
    ImageDraw.Draw(mask).polygon(corners.ravel().tolist(), 255)
    return mask


SHAPES = (_scratch, _stain, _patch)  # Each draws a square mask, white where it covers.
