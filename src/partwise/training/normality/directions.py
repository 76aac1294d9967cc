"""The way in which each class of defects differs from normal.

Novelty counts for more along it. Otherwise a known defect's region would lose to any stray oddity,
such as the edge of another roll of fabric. A large image has so many of those that it needs a
direction even with no defect to learn from, and gets one from small made-up defects.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.backbones.preparation import PreparedData
from partwise.core.console import combined_progress
from partwise.core.examples import Examples
from partwise.data.made_up_defects import with_defect
from partwise.data.picture import Picture
from partwise.methods.anomaly import bank

IMAGES = 64  # of each class
NOVEL_CELLS = 5  # of an image without marks
EMPHASIS = 5.0  # on a squared length. A good part has little in any one direction.
MADE_UP, MADE_UP_EMPHASIS = 96, 20.0
MADE_UP_SCALE = 180  # pixels as the backbone reads them, for defects of about a cell
FIRST_NUMBER = 1000  # Those that test a model have lower numbers.


class _Source(NamedTuple):
    of_images: Tensor  # N × D
    clusters: Tensor
    emphasis: float


class DefectDirections:
    def __init__(self, defects: Examples, depth: int, clusters: np.ndarray) -> None:
        """The inputs of `defects` are residuals. `clusters` has one for each row."""
        self._depth, self._sources = depth, list[_Source]()
        for members in map(defects.of_class, defects.classes()):
            sample = (members.marked() or members).sample(IMAGES)
            of_images = torch.stack([*map(_direction, sample.chunks(1))])
            self._sources.append(
                _Source(of_images, torch.from_numpy(clusters[sample.rows]), EMPHASIS)
            )

    @torch.no_grad()
    def add_made_up_(self, data: PreparedData, tiles: Examples, cells: bank.Bank) -> None:
        """From defects that are drawn on some of these good tiles."""
        rows = np.resize(tiles.sample(MADE_UP).rows, MADE_UP)
        clean, clusters = tiles.pixels[rows], data.clusters[rows]
        spoiled = torch.stack([_spoiled(x, FIRST_NUMBER + at) for at, x in enumerate(clean)])
        with combined_progress("Learning from made-up defects", MADE_UP):
            features = data.features_of_pixels(spoiled, numbers := np.arange(MADE_UP))[numbers]
        drawn = most_changed(features, (spoiled - clean).abs().sum(1, keepdim=True))
        found = [
            bank.residuals(cell[None, :, None, None], cells.without(cluster), cells.weights)[0]
            for cell, cluster in zip(drawn, clusters, strict=True)
        ]
        self._sources.append(
            _Source(torch.cat(found), torch.from_numpy(clusters), MADE_UP_EMPHASIS)
        )

    def __call__(self, without: int = -1) -> Tensor:
        """One for each class (C × D), from all images but those of the cluster `without`."""
        directions = [
            math.sqrt(emphasis) * F.normalize(of_images[clusters != without].sum(0), dim=0)
            for of_images, clusters, emphasis in self._sources
        ]
        return torch.stack(directions or [torch.zeros(self._depth)])


def most_changed(grids: Tensor, changes: Tensor) -> Tensor:
    """Of each grid (N × D × H × W), the cell under the most change in its pixels: N × D."""
    _, _, rows, columns = grids.shape
    places = F.adaptive_avg_pool2d(changes, (rows, columns)).flatten(1).argmax(1)
    return grids.flatten(2)[torch.arange(len(grids)), :, places]


def _spoiled(tile: Tensor, number: int) -> Tensor:
    _, height, width = tile.shape
    picture = Picture(tile.permute(1, 2, 0).numpy(), (width, height), "F", windowed=True)
    drawn = with_defect(picture, np.ones((height, width), bool), (0, 1), number, MADE_UP_SCALE)
    return torch.from_numpy(drawn.pixels).permute(2, 0, 1)


def _direction(image: Examples) -> Tensor:
    cells, marks = image.read()[0].flatten(1).T, image.read_marks()
    if marks is not None and marks.any():
        chosen = cells[marks.flatten()]
    else:
        chosen = cells[bank.cell_novelty(cells).argsort(descending=True)[:NOVEL_CELLS]]
    return F.normalize(chosen.mean(0), dim=0)
