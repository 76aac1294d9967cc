"""Each separate defect of an image, named and measured in the user's own pixels."""

from collections.abc import Iterable, Sequence

import numpy as np

from partwise.core.outputs import Outputs
from partwise.core.results import Defect
from partwise.decision.outlines import area_of, find_outlines

DIGITS = 2  # of a coordinate


def find_defects(
    outputs: Outputs, classes: Sequence[str], mm_per_pixel: float | None
) -> tuple[Defect, ...]:
    """At least one, for the `outputs` of one flagged image."""
    columns = (outputs.heat, outputs.heat_labels, outputs.pixels, outputs.sizes)
    heat, labels, pixels, size = (np.asarray(column)[0] for column in columns)
    inside = np.ones(pixels.shape[1:], bool) if outputs.inside is None else outputs.inside[0]
    defects = []
    for polygon, cell in find_outlines(heat, pixels, inside):
        points = (polygon * size / pixels.shape[:0:-1]).round(DIGITS)
        box = np.r_[np.floor(points.min(axis=0)), np.ceil(points.max(axis=0))]
        area = area_of(points)
        defects.append(
            Defect(
                label=classes[labels[cell]],
                box=tuple(box.astype(int).tolist()),
                outline=tuple(map(tuple, points.tolist())),
                area=area,
                area_mm2=None if mm_per_pixel is None else area * mm_per_pixel**2,
                strength=float(heat[cell]),
            )
        )
    return strongest_first(defects)


def strongest_first(defects: Iterable[Defect]) -> tuple[Defect, ...]:
    """Plain defects all have a strength of nearly 1, and then the larger comes first."""
    return tuple(sorted(defects, key=lambda defect: (-round(defect.strength, 3), -defect.area)))
