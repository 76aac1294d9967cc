"""A first pass over a large image, to find its blank tiles and the range of its values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from partwise.core.console import log, track
from partwise.core.results import Box
from partwise.data.large.source import LargeImage, Windowed
from partwise.data.picture import ValueRange
from partwise.data.roi import Roi
from partwise.data.value_range import Levels

BLOCK = 4  # Means of this many pixels a side are compared, so that noise doesn't count.
# From 0 (black) to 1 (white). A flat tile between DARK and BRIGHT is content, such as paint.
FLAT, DARK, BRIGHT = 0.05, 0.05, 0.75


class BlankTiles(NamedTuple):
    source: LargeImage  # with one value range for all its tiles
    is_blank: np.ndarray


def find_blank(
    source: LargeImage, boxes: Sequence[Box], chosen: ValueRange | None, roi: Roi | None = None
) -> BlankTiles:
    """`chosen` is the model's range for images deeper than 8 bits, and `roi` is that of a tile."""
    extremes, levels = np.empty((len(boxes), 2, 3), np.float32), []
    for index, box in enumerate(track(boxes, "Looking for background", len(boxes))):
        picture = source.read(box, shrink=BLOCK)
        block = max(round(BLOCK * picture.pixels.shape[1] / picture.size[0]), 1)
        pixels = picture.pixels
        if roi and (inside := roi.interior(*pixels.shape[:2])).any():
            pixels = np.where(inside[..., None], pixels, pixels[inside].mean(axis=0))
        extremes[index] = _extremes(pixels, block)
        if picture.fixed_range is None:
            levels.append(Levels.of(picture, roi))
    if (value_range := picture.fixed_range) is None:
        whole = max(levels, key=lambda tile: tile.brightest)
        whole = whole._replace(darkest=min(tile.darkest for tile in levels))
        if effect := whole.misfit(chosen):
            log.warning("%s %s", picture.name, effect)
        source = Windowed(source, value_range := whole.range(chosen))
    black, white = value_range
    low, high = ((extremes - black) / (white - black)).clip(0, 1).transpose(1, 0, 2)
    is_flat = (high - low <= FLAT).all(axis=1)
    return BlankTiles(source, is_flat & ((high <= DARK).all(axis=1) | (low >= BRIGHT).all(axis=1)))


def _extremes(pixels: np.ndarray, block: int) -> np.ndarray:
    """Each channel's least and greatest mean of a block, 2 × C."""
    for _axis in range(2):
        if missing := -len(pixels) % block:
            pixels = np.concatenate([pixels, pixels[np.arange(-missing, 0) % len(pixels)]])
        blocks = pixels.reshape(-1, block, *pixels.shape[1:])
        pixels = np.ascontiguousarray(blocks.mean(axis=1, dtype=np.float32).swapaxes(0, 1))
    return np.array([pixels.min(axis=0).min(axis=0), pixels.max(axis=0).max(axis=0)])
