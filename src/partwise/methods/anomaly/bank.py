"""A bounded bank of normal cells, and how far an image's cells lie from it.

The idea is PatchCore's (Roth et al. 2022) and AnomalyDINO's (Damm et al. 2025).
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.examples import Examples

BANK_CELLS = 4096
POOL_CELLS = 131_072  # The bank is chosen from at most so many, whatever the number of images.
ROUND = 128
NEIGHBOURS, SHARPNESS = 8, 20.0
TOP_SHARE, FEWEST_TOP = 0.01, 3  # of an image's cells, whose mean novelty is the image's


class Cells(NamedTuple):
    """Some cells of a data set."""

    units: Tensor  # M × D, of unit length
    rows: Tensor  # each one's image
    places: Tensor  # and its flat index there


def unit_cells(features: Tensor) -> Tensor:
    """N × D × H × W to N × H·W × D."""
    return F.normalize(features.flatten(2).mT, dim=2)


def novelty_maps(features: Tensor, bank: Tensor) -> Tensor:
    """1 minus each cell's cosine to a blend of its nearest in the bank: N × H·W.

    The blend fills the gaps between the bank's cells, where normal cells would seem novel.
    """
    if not torch.compiler.is_compiling() and len(features) > 1:  # Each image takes some 30 MB.
        return torch.cat([novelty_maps(image, bank) for image in features.split(1)])
    cells = unit_cells(features)
    cosines, nearest = (cells @ bank.T).topk(min(NEIGHBOURS, len(bank)))
    blends = ((SHARPNESS * cosines).softmax(2)[:, :, None] @ bank[nearest])[:, :, 0]
    return 1 - (cells * F.normalize(blends, dim=2)).sum(2)


def image_novelty(maps: Tensor) -> Tensor:
    count = min(maps.shape[1], max(FEWEST_TOP, round(TOP_SHARE * maps.shape[1])))
    return maps.topk(count).values.mean(1)


@torch.no_grad()
def build_bank(normal: Examples, precision: torch.dtype = torch.float32) -> Cells:
    """The inputs of `normal` must not be whitened: that magnifies noise as much as defects."""
    length = normal[:1].read()[0, 0].numel()
    sample = normal.sample(POOL_CELLS)
    each = min(length, POOL_CELLS // len(sample))

    def drawn(batch: Examples) -> list[Tensor]:
        places = torch.rand(len(batch), length).argsort(1)[:, :each]
        return [unit_cells(batch.read()).take_along_dim(places[:, :, None], 1), places]

    units, places = (column.flatten(0, 1) for column in sample.collect(8, drawn))
    chosen = greedy_coreset(units, BANK_CELLS, precision)
    # Rounded as they are stored, so that thresholds are fitted on what a saved model computes.
    stored = units[chosen].half().float()
    return Cells(stored, torch.from_numpy(sample.rows)[chosen // each], places[chosen])


def greedy_coreset(units: Tensor, count: int, precision: torch.dtype = torch.float32) -> Tensor:
    """The indices of `count` cells that lie near all the others, by farthest-point sampling.

    Each round reads the whole pool once, and picks among the farthest few. That reading
    takes most of the time, and only makes a shortlist, so a low `precision` will do.
    """
    if len(units) <= count:
        return torch.arange(len(units))
    chosen, nearest, pool = [], torch.full((len(units),), -1.0), units.to(precision)
    picks = torch.randperm(len(units))[: min(ROUND, count)]
    while True:
        chosen.append(picks)
        if not (wanted := min(ROUND, count - sum(map(len, chosen)))):
            return torch.cat(chosen)
        nearest = nearest.maximum((pool @ pool[picks].T).amax(1))
        cosines, farthest = nearest.topk(min(8 * ROUND, len(units)), largest=False)
        among, found = units[farthest] @ units[farthest].T, []
        for _ in range(wanted):
            found.append(int(cosines.argmin()))
            cosines = cosines.maximum(among[found[-1]])
        picks = farthest[found]
