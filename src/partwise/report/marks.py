"""Where an image, its outlines, boxes and labels go. Pages, overlays and figures all draw this.

Lengths are a page's pixels at the usual size. A drawing scales them all alike, so labels that are
apart here are apart at any size.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rich.cells import cell_len

from partwise.core.results import Defect, Evidence
from partwise.report.crops import Rectangle

WIDEST, TALLEST = 420, 840
NARROWEST = 240  # These two leave room for every label, however thin the image.
LOWEST = 110
LABEL_HEIGHT, LETTER_WIDTH, FONT_SIZE = 20, 9, 13
LONGEST_LABEL = 8
SPACING = 3
# Covering a box hides what is in it, and costs a label as much as being this far from its own.
COVERING_COST = 60
PULL_TO_CORNER = 0.05
PILED_FROM = 0.3  # Two boxes' intersection over their union.


@dataclass(frozen=True)
class Mark:
    item: Evidence
    box: Rectangle
    label: Rectangle
    is_piled: bool = False  # on a stronger box of its colour, so that a page shows it as a dot

    @property
    def text(self) -> str:
        return number_of(self.item)

    @property
    def leader(self) -> Rectangle:
        """The shortest line from the label to its box's outline, as two points."""
        middle = np.add(self.label[:2], self.label[2:]) / 2
        end = middle.clip(self.box[:2], self.box[2:])
        if (end == middle).all():
            edge = int(np.abs(np.subtract(self.box, np.tile(middle, 2))).argmin())
            end[edge % 2] = self.box[edge]
        return self._line_to(end)

    @property
    def pointer(self) -> Rectangle:
        """The line from the label to its box's middle."""
        return self._line_to(np.add(self.box[:2], self.box[2:]) / 2)

    def _line_to(self, end: np.ndarray) -> Rectangle:
        return tuple(np.concatenate([end.clip(self.label[:2], self.label[2:]), end]).tolist())


@dataclass(frozen=True)
class Layout:
    width: float
    height: float
    image: Rectangle
    marks: list[Mark]  # weakest first, so that the strongest is drawn on top
    outlines: list[np.ndarray]  # of the defects, each P × 2


def number_of(item: Evidence) -> str:
    """A component's id, as `edit` takes it, or a shared part's letter or name.

    Other evidence gets "!" if it has a box, or nothing.
    """
    if item.part:
        name = re.sub(r"^part (?=[A-Z]$)", "", item.part)
        return name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 1]}…"
    return f"#{item.id}" if item.id >= 0 else "!" * (item.box is not None)


def lay_out(
    size: tuple[int, int], items: Sequence[Evidence], defects: Sequence[Defect] = ()
) -> Layout:
    """For an image of this width and height. The first items get the best places."""
    boxed = [item for item in items if item.box is not None]
    scale = min(WIDEST / size[0], TALLEST / size[1])
    shown = frame = np.maximum(np.multiply(size, scale), 1)
    if boxed:
        frame = np.maximum(np.add(shown, (0, 2 * (LABEL_HEIGHT + SPACING))), (NARROWEST, LOWEST))
    corner = (frame - shown) / 2
    boxes = np.array([item.box for item in boxed]).reshape(-1, 4) * scale + np.tile(corner, 2)
    marks: list[Mark] = []
    for item, box in zip(boxed, boxes, strict=True):
        extent = np.array([LETTER_WIDTH * cell_len(number_of(item)) + 8, LABEL_HEIGHT])
        taken = np.reshape([mark.label for mark in marks], (-1, 4))
        label = _best_place(extent, box, boxes, taken, frame)
        marks.append(Mark(item, _rectangle(box), _rectangle(label), _is_piled(item, box, marks)))
    image = _rectangle(np.concatenate([corner, corner + shown]))
    outlines = [np.multiply(defect.outline, scale) + corner for defect in defects]
    return Layout(float(frame[0]), float(frame[1]), image, marks[::-1], outlines)


def _is_piled(item: Evidence, box: np.ndarray, stronger: Sequence[Mark]) -> bool:
    alike = (x for x in stronger if (x.item.contribution >= 0) == (item.contribution >= 0))
    boxes = np.array([box, *(mark.box for mark in alike if not mark.is_piled)])
    shared, areas = _overlaps(boxes[:1], boxes)[0], (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    return bool((shared > PILED_FROM * (areas[0] + areas - shared))[1:].any())


def _best_place(
    extent: np.ndarray, box: np.ndarray, boxes: np.ndarray, taken: np.ndarray, frame: np.ndarray
) -> np.ndarray:
    """Place a label of size `extent` near its `box`, off the `taken` places, hiding little."""
    room = frame - extent
    across, down = (
        np.r_[box[axis] - extent[axis], box[axis::2], 0 : room[axis] : 8].clip(0, room[axis])
        for axis in (0, 1)
    )
    starts = np.stack(np.meshgrid(across, down), axis=-1).reshape(-1, 2)
    places = np.hstack([starts, starts + extent])
    spaced = taken + np.array([-1, -1, 1, 1]) * SPACING
    places = places[~_overlaps(places, spaced).any(axis=1)]
    apart = np.maximum(box[:2] - places[:, 2:], places[:, :2] - box[2:]).clip(0)
    from_corner = np.hypot(places[:, 0] - box[0], places[:, 3] - box[1])
    covering = _overlaps(places, boxes).sum(axis=1) / extent.prod()
    cost = np.hypot(*apart.T) + PULL_TO_CORNER * from_corner + COVERING_COST * covering
    return np.asarray(places[cost.argmin()])


def _overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The area that each of N rectangles shares with each of M: N × M."""
    low = np.maximum(first[:, None, :2], second[:, :2])
    high = np.minimum(first[:, None, 2:], second[:, 2:])
    return np.asarray((high - low).clip(0).prod(axis=2))


def _rectangle(edges: np.ndarray) -> Rectangle:
    return tuple(edges.round(2).tolist())
