"""Training images' residuals, each as it would be had the model never seen that image."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from partwise.backbones.features import Grids
from partwise.core.console import track
from partwise.core.examples import Examples
from partwise.core.processes import ProcessGroup, Workspace
from partwise.methods.anomaly import bank

SCALING_IMAGES = 256
NOVEL_SHARE = 0.25  # of an image's cells. The rest are too plain to raise a false alarm.


class Residuals(Grids):
    _scale = 1.0

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        return self._scale * super().__getitem__(rows)

    def normalise_(self, normal: Examples) -> float:
        """Scale them so that these good parts' longer ones have a length of about 1, whatever the
        backbone and the data. Returns the factor."""
        squares = (
            self[row].square().sum(1).flatten()
            for row in normal.sample(SCALING_IMAGES).rows[:, None]
        )
        longer = [
            cells.topk(math.ceil(NOVEL_SHARE * len(cells))).values.mean() for cells in squares
        ]
        # Identical images have no residuals at all.
        self._scale = float(torch.stack(longer).mean().clamp_min(1e-6).rsqrt())
        return self._scale


@torch.no_grad()
def unseen_residuals(
    examples: Examples, cells: bank.Bank, clusters: np.ndarray, space: Workspace
) -> Residuals:
    """`clusters` has one for each row."""
    shape, precision = examples[:1].read().shape[1:], search_precision(space.processes)
    stored = Residuals(space, examples.rows, shape, "The images' residuals")
    without = lru_cache(maxsize=1)(cells.without)  # An image's tiles follow each other.
    for image in track(examples.chunks(1), "Comparing with good parts", len(examples)):
        (row,) = image.rows
        others = without(clusters[row])
        stored.put(row, bank.residuals(image.read(), others, cells.weights, precision)[0])
    return stored


def search_precision(processes: ProcessGroup) -> torch.dtype:
    """The fastest for finding nearest cells, which is done on the CPU."""
    return torch.bfloat16 if processes.bfloat16_on_cpu else torch.float32
