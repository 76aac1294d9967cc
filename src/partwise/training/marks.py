"""The user's masks and boxes, as cells of a backbone's grid."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from partwise.backbones.grid import Size
from partwise.core.console import log
from partwise.core.errors import bad_setting
from partwise.core.method import Recipe
from partwise.core.tiles import Tiles
from partwise.core.wording import argument, counted
from partwise.data.dataset import Dataset
from partwise.data.marks import coverage

OF_FULLEST = 0.5  # A cell is marked if it is at least so full, against the image's fullest.


def marked_rows(dataset: Dataset) -> list[int]:
    """The training images that have marks."""
    marks = dataset.marks
    return [row for row in dataset.rows("train").tolist() if marks and marks[row]]


def learns_from_marks(recipe: Recipe) -> bool:
    return getattr(recipe, "learns_from_marks", False)


def announce_marks(dataset: Dataset, recipe: Recipe) -> None:
    """Refuse masks that the user gave and the recipe can't use."""
    if not (rows := marked_rows(dataset)):
        return
    needs = "Only the recipe `patches`, without fine-tuning, can learn from masks"
    if learns_from_marks(recipe):
        log.info("The model will learn from the masks or boxes on %s.", counted(len(rows), "image"))
    elif dataset.masks_given:
        raise bad_setting(
            f"{needs}. Leave out either {argument('masks')} or what asks for another model, such "
            f"as {argument('method')}, {argument('backbone')} or {argument('finetune')}."
        )
    else:
        log.warning("%s, so this model learns from the labels alone.", needs)


@dataclass(frozen=True)
class MarkedCells:
    """For each row, a mask of its grid. Each is drawn once, when it is first needed."""

    dataset: Dataset
    cells: Size
    tiles: Tiles | None = None
    _drawn: dict[int, Tensor] = field(default_factory=dict)

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        missing = list(set(rows.tolist()) - self._drawn.keys())
        for image in set(self.tiles.images[missing].tolist() if self.tiles else missing):
            own = self.tiles.of(image).tolist() if self.tiles else [image]
            places = self.tiles.places[own] if self.tiles else np.array([[0, 0, 1, 1]])
            self._drawn.update(zip(own, self._draw(image, places), strict=True))
        return torch.stack([self._drawn[row] for row in rows.tolist()])

    def _draw(self, row: int, places: np.ndarray) -> Tensor:
        """A grid for each of these regions of an image."""
        dataset = self.dataset
        mark = dataset.marks[row] if dataset.marks else None
        if mark and dataset.multi_label:  # A label that isn't marked may lie anywhere.
            labels = np.array(dataset.classes)[dataset.labels[row]]
            mark = mark if all(map(mark.of, labels)) else None
        if mark is None:
            return torch.zeros(len(places), *self.cells, dtype=torch.bool)
        mask = mark.draw()
        edges = places * (mask.shape[::-1] * 2)
        boxes = np.hstack([np.floor(edges[:, :2]), np.ceil(edges[:, 2:])]).astype(int)
        parts = (mask[top:bottom, left:right] for left, top, right, bottom in boxes)
        shares = torch.from_numpy(np.stack([coverage(part, self.cells) for part in parts]))
        return (shares >= OF_FULLEST * shares.max()) & (shares > 0)
