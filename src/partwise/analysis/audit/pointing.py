"""The pointing game: whether the top box lies on the object's mask."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter

from partwise.analysis.audit.boxes import Boxed
from partwise.analysis.audit.results import Pointing
from partwise.core.classifier import Region
from partwise.decision.metrics import count


class MaskMatch(NamedTuple):
    """One image's top box against its mask. An answer with no box misses."""

    boxed: Boxed
    chance: float
    centred: bool = False
    near: bool = False
    overlaps: bool = False
    overlap_chance: float = 0.0


def aim(boxed: Boxed, mask: np.ndarray, cells: Sequence[float]) -> MaskMatch:
    """Compare the top box with the mask. `cells` are the rows and columns of the model's input."""
    if not boxed.regions:
        return MaskMatch(boxed, float(mask.mean()))
    left, top, right, bottom = region = boxed.regions[0]
    x, y = (left + right) / 2, (top + bottom) / 2
    down, across = (0.5 / side for side in cells)
    box = _within(mask, region)
    # For the chance level: whether a box of this size would touch the mask, at every position.
    touched = maximum_filter(mask, box.shape, origin=[-(side // 2) for side in box.shape])
    places = touched[: len(mask) - len(box) + 1, : mask.shape[1] - box.shape[1] + 1]
    return MaskMatch(
        boxed,
        chance=float(mask.mean()),
        centred=bool(mask[int(y * mask.shape[0]), int(x * mask.shape[1])]),
        near=bool(_within(mask, (x - across, y - down, x + across, y + down)).any()),
        overlaps=bool(box.any()),
        overlap_chance=float(places.mean()),
    )


def measure_pointing(
    matches: Sequence[MaskMatch], classes: Sequence[str], groups: np.ndarray | None = None
) -> Pointing:
    """`groups` are indexed by the images' rows."""
    per_class = {
        name: _figures(of_class, groups)
        for label, name in enumerate(classes)
        if (of_class := [match for match in matches if match.boxed.counts_as == label])
    }
    return replace(_figures(matches, groups), per_class=per_class)


def _figures(matches: Sequence[MaskMatch], groups: np.ndarray | None) -> Pointing:
    if not matches:
        return Pointing(0, None, None)
    chance, centred, near, overlaps, overlap_chance = np.array([match[1:] for match in matches]).T
    groups = None if groups is None else groups[[match.boxed.row for match in matches]]
    return Pointing(
        images=len(matches),
        share=float(centred.mean()),
        chance=float(chance.mean()),
        near=count(near > 0, groups),
        overlap=count(overlaps > 0, groups),
        overlap_chance=float(overlap_chance.mean()),
    )


def _within(mask: np.ndarray, region: Region) -> np.ndarray:
    """Every pixel that the region touches."""
    left, top, right, bottom = (np.clip(region, 0, 1) * np.tile(mask.shape[::-1], 2)).round(2)
    return mask[int(top) : math.ceil(bottom), int(left) : math.ceil(right)]
