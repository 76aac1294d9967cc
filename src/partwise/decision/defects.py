"""Each separate defect of an image, named and measured in the user's own pixels."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from partwise.core.boxes import size_of
from partwise.core.outputs import Outputs, TileOutputs
from partwise.core.results import Defect
from partwise.data.duplicates import connected
from partwise.decision.outlines import HOT, WARM, area_of, find_outlines, united

DIGITS = 2  # of a coordinate


class _Found(NamedTuple):
    polygon: np.ndarray  # in the user's pixels
    strength: float
    label: int


def find_defects(
    outputs: Outputs, classes: Sequence[str], mm_per_pixel: float | None
) -> tuple[Defect, ...]:
    """At least one, for the `outputs` of one flagged image."""
    found = _of_image(outputs) if outputs.tiles is None else _of_tiles(outputs.tiles[0])
    defects = []
    for polygon, strength, label in found:
        points = polygon.round(DIGITS)
        box = np.r_[np.floor(points.min(axis=0)), np.ceil(points.max(axis=0))]
        area = area_of(points)
        defects.append(
            Defect(
                label=classes[label],
                box=tuple(box.astype(int).tolist()),
                outline=tuple(map(tuple, points.tolist())),
                area=area,
                area_mm2=None if mm_per_pixel is None else area * mm_per_pixel**2,
                strength=strength,
            )
        )
    return strongest_first(defects)


def _of_image(outputs: Outputs) -> Iterator[_Found]:
    columns = (outputs.heat, outputs.heat_labels, outputs.pixels, outputs.sizes)
    heat, labels, pixels, size = (np.asarray(column)[0] for column in columns)
    inside = np.ones(pixels.shape[1:], bool) if outputs.inside is None else outputs.inside[0]
    for polygon, cell in find_outlines(heat, pixels, inside):
        yield _Found(polygon * size / pixels.shape[:0:-1], float(heat[cell]), int(labels[cell]))


def _of_tiles(tiles: Sequence[TileOutputs]) -> Iterator[_Found]:
    """The hot ones, each with its warm pieces beyond a tile's edge."""
    coolest = min(WARM, max(tile.peak for tile in tiles))
    warm = [tile for tile in tiles if tile.peak >= coolest and tile.outputs.pixels is not None]
    pieces = [
        (piece._replace(polygon=piece.polygon + tile.box[:2]), index)
        for index, tile in enumerate(warm)
        for piece in _of_image(tile.outputs)
    ]
    low, high = (np.array([end(x.polygon, axis=0) for x, _ in pieces]) for end in (np.min, np.max))
    cell = size_of(warm[0].box)[0] / np.asarray(warm[0].outputs.heat).shape[-1]
    touches = (np.maximum(low[:, None], low) <= np.minimum(high[:, None], high) + cell).all(axis=2)
    sources = np.array([index for _, index in pieces])
    groups = connected(len(pieces), np.argwhere(touches & (sources[:, None] != sources)))
    least = min(HOT, max(piece.strength for piece, _ in pieces))
    for group in np.unique(groups):
        members = [pieces[at][0] for at in np.flatnonzero(groups == group)]
        if (strongest := max(members, key=lambda piece: piece.strength)).strength >= least:
            for polygon in united([piece.polygon for piece in members]):
                yield strongest._replace(polygon=polygon)


def strongest_first(defects: Iterable[Defect]) -> tuple[Defect, ...]:
    """Plain defects all have a strength of nearly 1, and then the larger comes first."""
    return tuple(sorted(defects, key=lambda defect: (-round(defect.strength, 3), -defect.area)))
