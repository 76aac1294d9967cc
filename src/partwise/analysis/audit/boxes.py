"""The boxes that contribute most to each label that an image gets."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from partwise.backbones.grid import Grid
from partwise.core.classifier import Classifier, Region, Terms, best_two
from partwise.core.examples import Examples
from partwise.decision.base import Decision
from partwise.decision.outlines import HOT
from partwise.methods.anomaly.classifier import Inspector

BOXES, MOST_DEFECTS = 3, 12
LARGEST_LOCAL_BOX = 0.5  # Of the image's area. A random box so large would hide the evidence too.


class Boxed(NamedTuple):
    """One label of one image, and its strongest distinct boxes, the top one first."""

    row: int
    label: int
    rival: int
    scores: np.ndarray  # C
    regions: list[Region]
    in_tiles: Sequence[tuple[int, Region]] = ()  # the same, as `Examples.in_tile` gives them
    truth: int | None = None  # for a defect that was caught under another name

    @property
    def counts_as(self) -> int:
        """The class among whose answers this one is judged."""
        return self.label if self.truth is None else self.truth


@torch.no_grad()
def top_boxes(classifier: Classifier, decision: Decision, examples: Examples) -> Iterator[Boxed]:
    choose = partial(best_two, against=decision.normal)
    for batch in examples.chunks(16):
        terms = classifier.explain(batch.read(), choose, torch.float64)
        scores, rivals = terms.scores.numpy(), choose(terms.scores)[1].tolist()
        labels = batch.labels.numpy()
        is_renamed = decision.is_right(scores, labels) & ~decision.is_exact(scores, labels)
        for index, label in np.argwhere(decision.answers(scores)).tolist():
            shares = terms.contributions[index]  # With several labels, a row for each.
            boxes = _boxes(terms, index, shares[label] if shares.ndim == 2 else shares)
            row = int(batch.rows[index])
            boxes = [box for box in boxes if area(batch.in_image(row, box)) <= LARGEST_LOCAL_BOX]
            boxes = boxes[:BOXES]
            if boxes and isinstance(classifier, Inspector) and terms.heat is not None:
                boxes += other_defects(terms.heat[index].numpy(), classifier.grid, boxes)
            regions = [batch.in_image(row, box) for box in boxes]
            in_tiles = [batch.in_tile(row, box) for box in boxes]
            truth = int(labels[index]) if is_renamed[index] else None
            yield Boxed(row, label, rivals[index], scores[index], regions, in_tiles, truth)


def _boxes(terms: Terms, index: int, shares: Tensor) -> list[Region]:
    order = shares.argsort(descending=True, stable=True)[: int((shares > 0).sum())]
    regions = [] if terms.regions is None else terms.regions[index, order].tolist()
    return list(dict.fromkeys(tuple(box) for box in regions if area(box) > 0))


def other_defects(heat: np.ndarray, grid: Grid, boxes: Sequence[Region]) -> list[Region]:
    """A box on each further defect that the model outlines, the strongest first.

    Any one defect keeps a part flagged, so hiding only the strongest would cost nothing. If the
    top box lies on none of them, there are no others: they would pass the test in its place.
    """

    def around(cell: np.ndarray) -> Region:
        return tuple(grid.regions(torch.tensor(cell).float()).tolist())

    if not any(_holds(boxes[0], around(cell)) for cell in np.argwhere(heat >= HOT)):
        return []
    spots, count = ndimage.label(heat >= HOT, np.ones((3, 3)))
    cells = [np.argwhere(spots == spot) for spot in range(1, count + 1)]
    cells.sort(key=lambda spot: -heat[tuple(spot.T)].sum())
    regions = (around(spot.mean(0)) for spot in cells)
    found = [region for region in regions if not any(_holds(box, region) for box in boxes)]
    return found[: MOST_DEFECTS - len(boxes)]


def _holds(box: Region, region: Region) -> bool:
    """Whether the region's centre is in the box."""
    x, y = (region[0] + region[2]) / 2, (region[1] + region[3]) / 2
    return box[0] <= x <= box[2] and box[1] <= y <= box[3]


def area(region: Region) -> float:
    return (region[2] - region[0]) * (region[3] - region[1])
