"""The defects of a large image, from those of its tiles."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from partwise.core.boxes import moved
from partwise.core.results import Defect, Prediction
from partwise.decision.defects import DIGITS, strongest_first

P = TypeVar("P", bound=Prediction)


def with_defects_moved(result: P, x: int, y: int) -> P:
    """Shift the defects, from a tile's coordinates to the whole image's or back."""

    def shifted(defect: Defect) -> Defect:
        points = np.add(defect.outline, (x, y)).round(DIGITS).tolist()
        return replace(defect, box=moved(defect.box, x, y), outline=tuple(map(tuple, points)))

    return replace(result, defects=result.defects and tuple(map(shifted, result.defects)))


def whole_defects(regions: Sequence[Prediction]) -> tuple[Defect, ...]:
    """Of those that overlapping tiles saw in one place, only the largest, which is least cut."""
    found = [(defect, tile) for tile, x in enumerate(regions) for defect in x.defects or ()]
    found.sort(key=lambda pair: -pair[0].area)
    boxes, tiles = np.array([defect.box for defect, _ in found]), np.array([t for _, t in found])
    is_kept = np.ones(len(found), bool)
    for index, box in enumerate(boxes):
        overlaps = (np.maximum(boxes[:, :2], box[:2]) < np.minimum(boxes[:, 2:], box[2:])).all(1)
        is_kept[index] = not (is_kept & overlaps & (tiles != tiles[index]))[:index].any()
    return strongest_first(found[index][0] for index in np.flatnonzero(is_kept))
