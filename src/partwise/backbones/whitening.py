"""Whitening of a backbone's features.

Cosines of raw features are dominated by a few broad directions (object or background, head or
body), while similar classes differ in the directions of low variance.
"""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SHRINKAGE = 0.1  # Keeps directions that hold only noise from blowing up.


class Whitening(nn.Module):
    """Centres and decorrelates features (N × D × H × W), each cell separately.

    With `smoothing`, each cell is then the mean of a square of that side around it. A texture is
    told better by such an area than by one cell.
    """

    mean: Tensor
    matrix: Tensor

    def __init__(self, mean: Tensor, matrix: Tensor, smoothing: int = 1) -> None:
        super().__init__()
        self.smoothing = smoothing
        self.register_buffer("mean", mean.contiguous())
        self.register_buffer("matrix", matrix.contiguous())

    def forward(self, features: Tensor) -> Tensor:
        white = ((features.movedim(1, -1) - self.mean) @ self.matrix).movedim(-1, 1)
        if (side := self.smoothing) == 1:
            return white
        return F.avg_pool2d(white, side, 1, side // 2, count_include_pad=False)


def fit_whitening(batches: Iterable[Tensor], smoothing: int = 1) -> Whitening:
    count, sums, products = 0, torch.zeros(()).double(), torch.zeros(()).double()
    for features in batches:
        cells = features.movedim(1, -1).flatten(0, 2).double()
        count, sums, products = count + len(cells), sums + cells.sum(0), products + cells.T @ cells
    mean = sums / count
    variances, axes = torch.linalg.eigh(products / count - mean.outer(mean))
    spreads = (variances + SHRINKAGE * variances.mean()).clamp_min(1e-12).sqrt()
    return Whitening(mean.float(), (axes / spreads).float(), smoothing)
