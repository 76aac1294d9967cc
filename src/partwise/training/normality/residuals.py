"""Training images' residuals, each as it would be had the model never seen that image."""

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

SCALING_IMAGES = 256
NOVEL_SHARE = 0.25  # of an image's cells. The rest are too plain to raise a false alarm.


class Residuals:
    """A scratch file with a grid of residuals for each row, read as N × D × H × W."""

    def __init__(self, path: Path, images: int, shape: tuple[int, ...]) -> None:
        self.depth, *self.cells = shape
        self._scale = 1.0
        self._grids = np.memmap(
            path, np.float16, "w+", shape=(images, math.prod(self.cells), self.depth)
        )

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        grids = self._scale * torch.from_numpy(self._grids[rows]).float()
        return grids.view(len(rows), *self.cells, -1).movedim(-1, 1)

    def of_image(self, row: int) -> Tensor:
        """H·W × D."""
        return self._scale * torch.from_numpy(self._grids[row]).float()

    def put(self, row: int, residuals: Tensor) -> None:
        self._grids[row] = residuals.numpy()

    def normalise_(self, normal: Examples) -> float:
        """Scale them so that these good parts' longer ones have a length of about 1, whatever the
        backbone and the data. Returns the factor."""
        count, rows = (
            math.ceil(NOVEL_SHARE * math.prod(self.cells)),
            normal.sample(SCALING_IMAGES).rows,
        )
        squares = [self.of_image(row).square().sum(1).topk(count).values.mean() for row in rows]
        # Identical images have no residuals at all.
        self._scale = float(torch.stack(squares).mean().clamp_min(1e-6).rsqrt())
        return self._scale

    def close(self) -> None:
        """Release the file, which Windows can't delete while it is mapped."""
        del self._grids


@torch.no_grad()
def unseen_residuals(
    examples: Examples, cells: bank.Bank, clusters: np.ndarray, space: Workspace
) -> Residuals:
    """`clusters` has one for each row."""
    rows, folder, precision = examples.rows, space.new_folder(), search_precision(space.processes)
    shape = tuple(examples[:1].read().shape[1:])
    remedy = f"Free some space, or choose an {argument('out')} on another disk."
    require_space(folder, 2 * len(rows) * math.prod(shape), "The images' residuals", remedy)
    stored = space.keep(Residuals(folder / "residuals", int(rows.max()) + 1, shape))
    for image in track(examples.chunks(1), "Comparing with good parts", len(examples)):
        (row,) = image.rows
        others = cells.without(clusters[row])
        stored.put(row, bank.residuals(image.read(), others, cells.weights, precision)[0])
    return stored


def search_precision(processes: ProcessGroup) -> torch.dtype:
    """The fastest for finding nearest cells, which is done on the CPU."""
    return torch.bfloat16 if processes.bfloat16_on_cpu else torch.float32
