"""From the heat of coarse cells to the outline of each defect.

A cell is wider than a scratch, and a backbone spreads a defect over the cells around it, so a hot
spot only says where to look. A defect is a blob within the spot that contrasts with the rest of
it, and its edge is where that contrast has fallen to half. Where no blob stands out, as in a torn
texture, at a notched edge or among a circuit board's pads, the outline is where the spot's own
strength has fallen to half.

A polygon is P × 2, as x and y in the model's pixels, where the first pixel's centre is at ½.
"""

from typing import Any, NamedTuple

import numpy as np
from contourpy import contour_generator
from PIL import Image, ImageDraw

WARM = 0.5  # the heat that bounds a spot
HOT = 0.95  # Good parts have warm cells too, so each spot but the hottest must reach this.
HOTTEST = 1 - 1e-6  # Above it, float32 no longer tells one heat from another.
LEAST_CONTRAST = 3  # of a blob's edge, in multiples of the median contrast around it
LEAST_LEVELS = 4  # and in levels of 255, for a surface without any noise
SMALLEST_BLOB = 0.02  # of its spot's core. Smaller ones are the specks of a texture.
SMALLEST_PIECE = 0.25  # of the largest outline in its spot
PEER_RATIO = 4  # Blobs whose areas are within this factor could be of one kind.
IN_CORE, IN_SPOT = 0.5, 0.8  # the least shares of a blob that lie there
LONGEST_UNION = 1024  # pixels. A longer one is drawn more coarsely.


class Outline(NamedTuple):
    polygon: np.ndarray
    cell: tuple[int, int]  # the row and column of the hottest under it


def find_outlines(heat: np.ndarray, pixels: np.ndarray, inside: np.ndarray) -> list[Outline]:
    """At least one, from an image's heat (rows × columns) and its bytes (C × H × W).

    They keep to the pixels that are `inside` the region of interest (H × W).
    """
    shape = pixels.shape[1:]
    # The heat is a sigmoid, which flattens the peaks that this restores.
    surprise = -np.log1p(-heat.clip(1 - HOTTEST, HOTTEST))
    surprise = _stretched(surprise, shape, Image.Resampling.BILINEAR) * inside
    numbers = np.arange(heat.size).reshape(heat.shape)
    cells = _stretched(numbers, shape, Image.Resampling.NEAREST).astype(int)

    def hottest(polygon: np.ndarray) -> tuple[int, int]:
        under = cells[_filled(polygon, shape)]
        row, column = np.unravel_index(under[heat.flat[under].argmax()], heat.shape)
        return int(row), int(column)

    spots = _regions(surprise, min(-np.log1p(-WARM), surprise.max() / 2))
    peaks = [heat[hottest(spot)] for spot in spots]
    hot = [spot for spot, peak in zip(spots, peaks, strict=True) if peak >= min(HOT, max(peaks))]
    margin = np.divide(shape, heat.shape).max()
    polygons = (piece for spot in hot for piece in _refined(spot, surprise, pixels, margin))
    return [Outline(polygon, hottest(polygon)) for polygon in polygons]


def area_of(polygon: np.ndarray) -> float:
    """The shoelace formula."""
    x, y = polygon.T
    return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)


def united(polygons: list[np.ndarray]) -> list[np.ndarray]:
    """The outer boundaries of what they cover together."""
    if len(polygons) == 1:
        return polygons
    points = np.concatenate(polygons)
    low, high = points.min(axis=0), points.max(axis=0)
    step = max(1.0, (high - low).max() / LONGEST_UNION)
    covered = np.zeros(np.ceil((high - low)[::-1] / step).astype(int), bool)
    for polygon in polygons:
        covered |= _filled((polygon - low) / step, covered.shape)
    return [
        (_corners(x) * step + low).clip(low, high) for x in _regions(covered.astype(float), 0.5)
    ]


def _corners(polygon: np.ndarray) -> np.ndarray:
    """Without the points that lie on a straight edge."""
    (x, y), (u, v) = ((np.roll(polygon, shift, axis=0) - polygon).T for shift in (1, -1))
    return np.asarray(polygon[x * v != y * u])


def _refined(
    spot: np.ndarray, surprise: np.ndarray, pixels: np.ndarray, margin: float
) -> list[np.ndarray]:
    """The defects in one spot. The `margin` around it shows which blobs go on outside."""
    left, top = corner = (spot.min(axis=0) - margin).clip(0).astype(int)
    right, bottom = np.ceil(spot.max(axis=0) + margin).astype(int)
    window = np.s_[..., top:bottom, left:right]
    strength = surprise[window] * _filled(spot - corner, surprise[window].shape)
    half, is_seen = strength.max() / 2, surprise[window] > 0
    blobs = _blobs(pixels[window], is_seen, strength > 0, strength > half)
    pieces = blobs or _regions(strength, half)
    least = SMALLEST_PIECE * max(map(area_of, pieces))
    return [piece + corner for piece in pieces if area_of(piece) >= least]


def _blobs(
    pixels: np.ndarray, is_seen: np.ndarray, spot: np.ndarray, core: np.ndarray
) -> list[np.ndarray]:
    """What contrasts with a spot's rim, lies mostly in its `core`, and ends within the spot.

    There are none if a similar blob lies beside the core: both are then the part's own pattern.
    """
    if not (rim := spot & ~core).any():
        return []
    usual = np.median(pixels[:, rim], axis=1)
    contrast = np.linalg.norm(pixels - usual[:, None, None], axis=0) * is_seen

    def is_defect(blob: np.ndarray) -> bool:
        if area_of(blob) < SMALLEST_BLOB * core.sum():
            return False
        covered = _filled(blob, spot.shape)
        return bool(core[covered].mean() >= IN_CORE and spot[covered].mean() >= IN_SPOT)

    def is_enclosed(blob: np.ndarray) -> bool:
        return bool(((blob > 0) & (blob < spot.shape[::-1])).all())

    level = contrast[core].max() / 2
    while level > max(LEAST_CONTRAST * np.median(contrast[rim]), LEAST_LEVELS):
        regions = _regions(contrast, level)
        if blobs := list(filter(is_defect, regions)):
            size = max(map(area_of, blobs))
            peers = (x for x in regions if size / PEER_RATIO <= area_of(x) <= size * PEER_RATIO)
            return [] if any(is_enclosed(x) and not is_defect(x) for x in peers) else blobs
        level /= 2  # The greatest contrast was a glint's or the background's.
    return []


def _regions(values: np.ndarray, level: float) -> list[np.ndarray]:
    """The outer boundary of each connected region above a level."""
    # Padded, so that a region reaches the image's edge and not only its last pixel's centre.
    y, x = (np.r_[0, np.arange(count) + 0.5, count] for count in values.shape)
    contours = contour_generator(x, y, np.pad(values, 1, "edge"), fill_type="OuterOffset")
    boundaries: Any = contours.filled(level, np.inf)
    # The last point of a boundary repeats its first.
    return [points[: ends[1] - 1] for points, ends in zip(*boundaries, strict=True)]


def _filled(polygon: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels that a polygon touches."""
    mask = Image.new("1", (shape[1], shape[0]))
    ImageDraw.Draw(mask).polygon(polygon.ravel().tolist(), fill=1)
    return np.asarray(mask)


def _stretched(values: np.ndarray, shape: tuple[int, ...], how: Image.Resampling) -> np.ndarray:
    return np.asarray(Image.fromarray(values.astype(np.float32)).resize((shape[1], shape[0]), how))
