"""The way in which each class of known defects differs from normal.

Novelty counts for more along it. Otherwise a known defect's region would lose to any stray oddity,
such as the edge of another roll of fabric.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.examples import Examples
from partwise.methods.anomaly import bank
from partwise.training.normality.residuals import Residuals

IMAGES = 64  # of each class
NOVEL_CELLS = 5  # of an image without marks
EMPHASIS = 5.0  # on a squared length. A good part has little in any one direction.


class DefectDirections:
    def __init__(self, defects: Examples, residuals: Residuals, clusters: np.ndarray) -> None:
        """`clusters` has one for each row."""
        self._depth, self._of_classes = residuals.depth, []
        for members in map(defects.of_class, defects.classes()):
            sample = (members.marked() or members).sample(IMAGES)
            of_images = torch.stack([_direction(image, residuals) for image in sample.chunks(1)])
            self._of_classes.append((of_images, torch.from_numpy(clusters[sample.rows])))

    def __call__(self, without: int = -1) -> Tensor:
        """One for each class (C × D), from all images but those of the cluster `without`."""
        sums = [of_images[clusters != without].sum(0) for of_images, clusters in self._of_classes]
        return math.sqrt(EMPHASIS) * F.normalize(torch.stack(sums or [torch.zeros(self._depth)]))


def _direction(image: Examples, residuals: Residuals) -> Tensor:
    cells = residuals.of_image(image.rows[0])
    if image.marks is not None and image.marked():
        chosen = cells[image.marks[image.rows].flatten()]
    else:
        chosen = cells[bank.cell_novelty(cells).argsort(descending=True)[:NOVEL_CELLS]]
    return F.normalize(chosen.mean(0), dim=0)
