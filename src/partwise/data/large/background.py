"""A first pass over a large image, to find its blank tiles and the range of its values.

Values run from 0 (black) to 1 (white). Skipping a tile of the subject may hide a defect, while
answering a tile of glass only costs time, so a tile is kept whenever the image leaves a doubt.
"""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from partwise.core.console import track
from partwise.core.notices import warn
from partwise.core.results import Box
from partwise.data.large.slides import Slide
from partwise.data.large.source import LargeImage, Windowed
from partwise.data.picture import Picture, ValueRange
from partwise.data.roi import Roi
from partwise.data.value_range import Levels

BLOCK = 4  # Means of this many pixels a side are compared, so that noise doesn't count.
VISIBLE = 0.05  # the least difference between blocks that isn't grain
DARK, BRIGHT = 0.05, 0.75  # A plain tile between these is content, such as paint.
PURE = 1.5 / 255  # Padding is white or black, but for a JPEG's rounding.
DUST = 0.01  # the share of a plain tile's blocks that may stand out
GRIT = 20  # µm². On a slide, a smaller speck is no cell: a lymphocyte's nucleus has about 30.
TEXTURE = 0.25  # the share of a specimen's blocks that differ from the next. An edge has fewer.
TINT = 0.08  # how far uneven light moves the background's colour
SPREAD = 3  # how many times the background's median contrast its other tiles reach
QUIET_UP_TO = 200_000_000  # pixels, which take a second or two


class BlankTiles(NamedTuple):
    source: LargeImage  # with one value range for all its tiles
    is_blank: np.ndarray


class TileStatistics(NamedTuple):
    """Of each tile's blocks, as N × channels for the first three, and N for the others."""

    low: np.ndarray
    high: np.ndarray
    colour: np.ndarray  # the median
    deviation: np.ndarray  # from that colour, which only DUST of the blocks exceed
    roughness: np.ndarray  # the step to the next block, which TEXTURE of them exceed

    @classmethod
    def of(cls, rows: np.ndarray, black: float, white: float) -> Self:
        """From N rows of `_measure`."""
        levels = ((rows[:, :3] - black) / (white - black)).clip(0, 1)
        differences = rows[:, 3:, 0] / (white - black)
        return cls(*levels.swapaxes(0, 1), *differences.T)

    @property
    def contrast(self) -> np.ndarray:
        return np.asarray((self.high - self.low).max(axis=1))

    @property
    def is_specimen(self) -> np.ndarray:
        return self.roughness > VISIBLE


def find_blank(
    source: LargeImage, boxes: Sequence[Box], chosen: ValueRange | None, roi: Roi | None = None
) -> BlankTiles:
    """`chosen` is the model's range for images deeper than 8 bits, and `roi` is that of a tile."""
    rows, levels = np.empty((len(boxes), 5, 3), np.float32), []
    is_slide, grit = isinstance(source, Slide), 0
    if is_slide and source.microns_per_pixel:
        grit = int(GRIT / (BLOCK * source.microns_per_pixel) ** 2)
    for index, box in enumerate(tracked(boxes, source, "Looking for background")):
        picture = source.read(box, shrink=BLOCK)
        rows[index] = _measure(_blocks(picture, roi), grit)
        if picture.fixed_range is None:
            levels.append(Levels.of(picture, roi))
    if (value_range := picture.fixed_range) is None:
        whole = max(levels, key=lambda tile: tile.brightest)
        whole = whole._replace(darkest=min(tile.darkest for tile in levels))
        if effect := whole.misfit(chosen):
            warn("out_of_range", f"In {picture.name}, {effect}")
        source = Windowed(source, value_range := whole.range(chosen))
    tiles, corners = TileStatistics.of(rows, *value_range), np.array(boxes)[:, :2]
    at_edge = ((corners == corners.min(axis=0)) | (corners == corners.max(axis=0))).any(axis=1)
    is_padding = (tiles.low >= 1 - PURE).all(axis=1) | (tiles.high <= PURE).all(axis=1)
    is_blank = np.array(is_padding)
    for has_shade in (tiles.colour >= BRIGHT, tiles.colour <= DARK):
        is_plain = has_shade.all(axis=1) & (tiles.deviation <= VISIBLE)
        if not (is_bare := is_plain & ~is_padding).any():
            continue
        if is_slide or _surrounds_specimen(tiles, is_plain, at_edge):
            limit = _contrast_limit(tiles, is_plain, is_slide=is_slide)
            tint = np.abs(tiles.colour - np.median(tiles.colour[is_bare], axis=0)).max(axis=1)
            is_blank |= is_bare & (tiles.contrast <= limit) & (tint <= TINT)
    return BlankTiles(source, is_blank)


def tracked(boxes: Sequence[Box], source: LargeImage, description: str) -> Iterable[Box]:
    """For a quick pass over an image, which needs a progress bar only if that is huge."""
    return boxes if prod(source.size) <= QUIET_UP_TO else track(boxes, description, len(boxes))


def _surrounds_specimen(tiles: TileStatistics, is_plain: np.ndarray, at_edge: np.ndarray) -> bool:
    """Otherwise the plain tiles are a part: it fills the image, or lies on something else."""
    return bool(tiles.is_specimen.any() and is_plain[at_edge].any())


def _contrast_limit(tiles: TileStatistics, is_plain: np.ndarray, *, is_slide: bool) -> float:
    """The strongest speck that is dust. One as strong as the specimen may be a lone cell."""
    contrast, limits = tiles.contrast, []
    if tiles.is_specimen.any():
        limits.append(np.median(contrast[tiles.is_specimen]) / 2)
    if not (is_slide and limits):  # A speck that is unusual for its surface may be a defect.
        limits.append(SPREAD * np.quantile(contrast[is_plain], 0.5, method="lower"))
    return max(float(min(limits)), VISIBLE)


def _blocks(picture: Picture, roi: Roi | None) -> np.ndarray:
    """The means of a tile's blocks, C × H × W. A pyramid's level may be those already."""
    pixels = picture.pixels
    block = max(round(BLOCK * pixels.shape[1] / picture.size[0]), 1)
    if roi and (inside := roi.interior(*pixels.shape[:2])).any():
        pixels = np.where(inside[..., None], pixels, pixels[inside].mean(axis=0))
    planes = pixels.transpose(2, 0, 1)
    planes = np.ascontiguousarray(planes, np.uint8 if pixels.dtype == np.uint8 else np.float32)
    return np.array([Image.fromarray(plane).reduce(block) for plane in planes], np.float32)


def _measure(blocks: np.ndarray, grit: int) -> np.ndarray:
    """One tile's TileStatistics in its raw values, 5 × C. The `grit` darkest blocks don't count."""
    ordered = np.sort(blocks.reshape(len(blocks), -1))
    middle = ordered.shape[1] // 2
    low, high, colour = ordered.T[[min(grit, middle), -1, middle]]
    deviations = np.abs(blocks - colour[:, None, None]).max(axis=0)
    steps = np.abs(np.diff(blocks, append=blocks[..., -1:])).max(axis=0)
    differences = _exceeded_by(deviations, DUST), _exceeded_by(steps, TEXTURE)
    return np.array(np.broadcast_arrays(low, high, colour, *differences))


def _exceeded_by(values: np.ndarray, share: float) -> float:
    return float(np.sort(values, axis=None)[-1 - int(share * values.size)])
