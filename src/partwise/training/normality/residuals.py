"""Training images' residuals, each as it would be had the model never seen that image.

Residuals are whitened: directions in which good parts often stray from the bank count for less.
"""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from partwise.core.console import track
from partwise.core.examples import Examples
from partwise.core.files import require_space
from partwise.core.processes import ProcessGroup, Workspace
from partwise.core.wording import argument
from partwise.methods.anomaly import bank

WHITENING_IMAGES = 256
NOVEL_SHARE = 0.25  # of an image's cells. The rest are too plain to raise a false alarm.
SHRINKAGE = 0.5  # Keeps directions that hold only noise from blowing up.


class Residuals:
    """A scratch file with a grid of residuals for each row, read as N × D × H × W."""

    def __init__(self, path: Path, images: int, shape: tuple[int, ...]) -> None:
        self.depth, *self.cells = shape
        self._grids = np.memmap(
            path, np.float16, "w+", shape=(images, math.prod(self.cells), self.depth)
        )

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        grids = torch.from_numpy(self._grids[rows]).float()
        return grids.view(len(rows), *self.cells, -1).movedim(-1, 1)

    def of_image(self, row: int) -> Tensor:
        """H·W × D."""
        return torch.from_numpy(self._grids[row]).float()

    def put(self, row: int, residuals: Tensor) -> None:
        self._grids[row] = residuals.numpy()

    def close(self) -> None:
        """Release the file, which Windows can't delete while it is mapped."""
        del self._grids


@torch.no_grad()
def unseen_residuals(
    examples: Examples, normal: Examples, cells: bank.Bank, clusters: np.ndarray, space: Workspace
) -> tuple[Residuals, Tensor]:
    """The whitened residuals of `examples`, and the whitening (D × D) for new images.

    It is fitted to `normal`, which are among them. Each image's own cluster is left out of both
    the bank and the whitening, or the image would seem more normal than a new one.
    """
    rows, folder, precision = examples.rows, space.new_folder(), search_precision(space.processes)
    shape = tuple(examples[:1].read().shape[1:])
    remedy = f"Free some space, or choose an {argument('out')} on another disk."
    require_space(folder, 2 * len(rows) * math.prod(shape), "The images' residuals", remedy)
    stored = space.keep(Residuals(folder / "residuals", int(rows.max()) + 1, shape))
    for image in track(examples.chunks(1), "Comparing with good parts", len(examples)):
        (row,) = image.rows
        others = cells.without(clusters[row])
        stored.put(row, bank.residuals(image.read(), others, cells.weights, precision)[0])

    sample = normal.sample(WHITENING_IMAGES).rows
    scatter = _scatter(stored, sample)
    whitening = _whitening(scatter, len(sample))
    for cluster in np.unique(clusters[rows]):
        own, matrix = sample[clusters[sample] == cluster], whitening
        if 0 < len(own) < len(sample):
            matrix = _whitening(scatter - _scatter(stored, own), len(sample) - len(own))
        for row in rows[clusters[rows] == cluster]:
            stored.put(row, stored.of_image(row) @ matrix)
    return stored, whitening


def search_precision(processes: ProcessGroup) -> torch.dtype:
    """The fastest for finding nearest cells, which is done on the CPU."""
    return (
        torch.bfloat16 if processes.bfloat16 and processes.device.type == "cpu" else torch.float32
    )


def _scatter(stored: Residuals, rows: np.ndarray) -> Tensor:
    """The sum over these images of the second moment of their most novel residuals."""
    total = torch.zeros((), dtype=torch.float64)
    for residuals in map(stored.of_image, rows):
        count = math.ceil(NOVEL_SHARE * len(residuals))
        novel = residuals[bank.cell_novelty(residuals).topk(count).indices].double()
        total = total + novel.T @ novel / count
    return total


def _whitening(scatter: Tensor, images: int) -> Tensor:
    """It gives the residuals in `scatter` a mean squared length of 1.

    It is symmetric, so that whitenings of nearly the same images share their axes.
    """
    variances, axes = torch.linalg.eigh(scatter / images)
    variances = variances.clamp_min(1e-9)  # Identical images have no residuals at all.
    shrunk = variances + SHRINKAGE * variances.mean()
    spreads = (shrunk * (variances / shrunk).sum()).sqrt()
    return torch.mm(axes / spreads, axes.T).float()
