"""Finding the kinds of cell that are typical of each class."""

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.estimators import cluster_centres
from partwise.core.examples import Examples
from partwise.methods.icaps.probes import class_means

PATTERNS, FEWEST_PER_CLASS = 128, 4
IMAGES, FEWEST_IMAGES_PER_CLASS = 800, 10
WHITENING_IMAGES, WHITENING_CELLS = 200, 32
TELLING_SHARE = 1 / 16  # of an image's cells
CELLS_DRAWN = 12  # of those
BATCH = 16


def find_patterns(examples: Examples) -> Tensor:
    """Unit vectors (P × D) whose product with a cell is high if the cell is of their kind.

    They are the k-means centres of the cells that set each class's images apart from the others'.
    """
    classes = len(examples.classes())
    examples = examples.sample_per_class(max(FEWEST_IMAGES_PER_CLASS, IMAGES // classes))
    centre, whitening = _half_whitening(examples.sample(WHITENING_IMAGES))
    (mean_cells,) = examples.collect(BATCH, lambda batch: [batch.read().mean((2, 3))])
    means = class_means(mean_cells, examples.labels)
    contrasts = (means - means[examples.classes()].mean(0)) @ whitening @ whitening

    def telling_cells(batch: Examples) -> list[Tensor]:
        cells = batch.read().flatten(2).mT
        order = (cells @ contrasts[batch.labels, :, None])[..., 0].argsort(1, descending=True)
        best = order[:, : max(4, round(TELLING_SHARE * order.shape[1]))]
        drawn = best[:, torch.randperm(best.shape[1])[:CELLS_DRAWN], None]
        return [F.normalize((cells.take_along_dim(drawn, 1) - centre) @ whitening, dim=2)]

    (cells,) = examples.collect(BATCH, telling_cells, "Finding patterns")
    each = max(FEWEST_PER_CLASS, PATTERNS // classes)
    of_classes = (cells[examples.has(label)] for label in examples.classes())
    # A class of few images gets few patterns, which would otherwise each stand for one image.
    centres = [cluster_centres(own.flatten(0, 1), min(each, len(own))) for own in of_classes]
    return F.normalize(torch.cat(centres) @ whitening)


def _half_whitening(examples: Examples) -> tuple[Tensor, Tensor]:
    """The mean cell, and the covariance to the power of -¼. A full whitening magnifies noise."""

    def some_cells(batch: Examples) -> list[Tensor]:
        cells = batch.read().flatten(2).mT
        return [cells[:, torch.randperm(cells.shape[1])[:WHITENING_CELLS]]]

    cells = examples.collect(BATCH, some_cells)[0].flatten(0, 1)
    variances, axes = torch.linalg.eigh(cells.T.cov())
    floored = variances.clamp_min(0) + 0.1 * variances.mean() + 1e-12
    return cells.mean(0), axes * floored**-0.25 @ axes.T
