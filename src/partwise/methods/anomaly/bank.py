"""A bounded bank of normal cells, and how an image's cells differ from it.

The idea is PatchCore's (Roth et al. 2022) and AnomalyDINO's (Damm et al. 2025).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.backbones.background import shared_background
from partwise.core.console import progress, track
from partwise.core.examples import Examples

POOL_CELLS = 196_608  # The bank is chosen from at most so many, whatever the number of images.
KEPT_SHARE = 0.25  # of the pool, within the next two limits
FEWEST_CELLS, MOST_CELLS = 4096, 16_384
ROUND = 128
NEIGHBOURS, SHARPNESS = 8, 20.0
# Of a residual's length. A transformer parks notes on the whole image in a few blank cells, which
# then seem as novel as a defect. Something that does lie on the background still stands out.
BACKGROUND_WEIGHT = 0.6
# A residual gains a share of the mean over 3 × 3 cells, as a defect's cells agree with each other.
# It loses a share of that over 7 × 7, which is mostly the light or another part of the design.
CONTEXT = (0.4, 1.2)
TOP_SHARE, FEWEST_TOP = 0.01, 3  # of an image's cells, whose mean novelty is the image's


class Cells(NamedTuple):
    """Some cells of several sets of images."""

    units: Tensor  # M × D, of unit length
    weights: Tensor  # lower on a plain background
    sets: Tensor  # the position of each one's set
    rows: Tensor  # its image
    places: Tensor  # and its flat index there


class Bank(NamedTuple):
    """Normal cells, and what it takes to score one of their own images like a new one."""

    units: Tensor  # M × D
    weights: Tensor  # M, for the residuals from each
    clusters: Tensor  # of each cell's image
    stand_ins: Tensor  # M × D: for each cell, one that it covers in another cluster, or zeros

    def without(self, cluster: int) -> Tensor:
        """The cells as they would be had this cluster's images never been seen.

        Merely dropping theirs would leave holes just where they lie, as other images' cells were
        passed over there. The images would then seem more novel than new ones.
        """
        return self.units.where(self.clusters[:, None] != cluster, self.stand_ins)


def unit_cells(features: Tensor) -> Tensor:
    """N × D × H × W to N × H·W × D."""
    return F.normalize(features.flatten(2).mT, dim=2)


def residuals(
    features: Tensor, bank: Tensor, weights: Tensor, precision: torch.dtype = torch.float32
) -> Tensor:
    """Each unit cell minus a blend of its nearest in the bank, times their weight: N × H·W × D.

    The blend fills the gaps between the bank's cells, where normal cells would seem novel. A low
    `precision` is for the search alone, which takes most of the time.
    """
    if not torch.compiler.is_compiling() and len(features) > 1:  # Each image takes some 80 MB.
        return torch.cat(
            [residuals(image, bank, weights, precision) for image in features.split(1)]
        )
    cells = unit_cells(features)
    _, found = (cells.to(precision) @ bank.to(precision).T).topk(min(NEIGHBOURS, len(bank)))
    nearest = bank[found]
    shares = (SHARPNESS * cells[:, :, None] @ nearest.mT).softmax(3)
    blends = F.normalize((shares @ nearest)[:, :, 0], dim=2)
    return (cells - blends) * (shares[:, :, 0] * weights[found]).sum(2, keepdim=True)


def cell_novelty(residuals: Tensor, directions: Tensor | None = None) -> Tensor:
    """Half of each residual's squared length, which at a weight of 1 is 1 minus the cosine to its
    blend. What it has along the nearest of some `directions` (C × D) is counted again."""
    squares = residuals.square().sum(-1)
    if directions is not None:
        squares = squares + (residuals @ directions.T).amax(-1).relu().square()
    return squares / 2


def context_shares(*, is_tiled: bool) -> Tensor:
    """Tiles have none: most of their cells lie too near an edge for the wider mean."""
    return torch.tensor(CONTEXT) * (not is_tiled)


def novelty_in_context(residuals: Tensor, context: Tensor, directions: Tensor) -> Tensor:
    """From N × D × H × W to N × H × W. `context` has the two shares of `CONTEXT`."""
    near, wide = (F.avg_pool2d(residuals, n, 1, n // 2, count_include_pad=False) for n in (3, 7))
    local = residuals + context[0] * near
    alone, in_area = (
        cell_novelty(x.movedim(1, -1), directions) for x in (local, local - context[1] * wide)
    )
    # Without the minimum, a plain defect would make the normal cells around it seem novel.
    return in_area.minimum(alone)


def image_novelty(maps: Tensor) -> Tensor:
    """From N × H·W to N."""
    count = min(maps.shape[1], max(FEWEST_TOP, round(TOP_SHARE * maps.shape[1])))
    return maps.topk(count).values.mean(1)


@torch.no_grad()
def draw_cells(sets: Sequence[Examples], count: int) -> Cells:
    """About `count`, as many from each image, and fewer from a plain background than elsewhere."""
    down, across = sets[0][:1].read().shape[2:]
    each = max(1, min(down * across, count // sum(map(len, sets))))

    def drawn(position: int, examples: Examples) -> Iterator[Cells]:
        background = shared_background(examples, (down, across))
        weights = torch.ones(len(examples), down * across)
        if background is not None:
            weights[background.flatten(1)] = BACKGROUND_WEIGHT
        for image, of_cells in zip(examples.chunks(1), weights, strict=True):
            places = (torch.rand_like(of_cells) + (of_cells == 1) / 2).topk(each).indices
            at, rows = torch.full_like(places, position), torch.full_like(places, image.rows[0])
            yield Cells(unit_cells(image.read())[0, places], of_cells[places], at, rows, places)

    parts = (part for at, images in enumerate(sets) for part in drawn(at, images.sample(count)))
    total = sum(min(len(images), count) for images in sets)
    found = track(parts, "Collecting regions of good parts", total)
    return Cells(*map(torch.cat, zip(*found, strict=True)))


def bank_size(pool_cells: int) -> int:
    return min(max(round(KEPT_SHARE * pool_cells), FEWEST_CELLS), MOST_CELLS, pool_cells)


def build_bank(
    pool: Cells, clusters: Tensor, precision: torch.dtype = torch.float32
) -> tuple[Bank, Cells]:
    """A bank that covers the pool, and where its cells lie. `clusters` has one for each row.

    The pool's features must not be whitened: that magnifies noise as much as defects.
    """
    chosen, covered_by = greedy_coreset(pool.units, bank_size(len(pool.units)), precision)
    of_cell = clusters[pool.rows]
    others = (of_cell != of_cell[chosen][covered_by]).nonzero().flatten()
    picks = torch.full_like(chosen, -1).scatter_reduce(0, covered_by[others], others, "amax")
    cells = Cells(*(column[chosen] for column in pool))
    # Rounded as they are stored, so that thresholds are fitted on what a saved model computes.
    units = cells.units.half().float()
    stand_ins = pool.units[picks] * (picks[:, None] >= 0)
    return Bank(units, cells.weights, of_cell[chosen], stand_ins), cells


def greedy_coreset(
    units: Tensor, count: int, precision: torch.dtype = torch.float32
) -> tuple[Tensor, Tensor]:
    """The indices of `count` cells that lie near all the others, by farthest-point sampling, and
    for each cell the position of the nearest among those.

    Each round reads the whole pool once, and picks among the farthest few. That reading
    takes most of the time, and only makes a shortlist, so a low `precision` will do.
    """
    if len(units) <= count:
        return torch.arange(len(units)), torch.arange(len(units))
    pool, nearest = units.to(precision), torch.full((len(units),), -1.0)
    chosen, covered_by = torch.arange(0), torch.zeros(len(units), dtype=torch.long)
    picks = torch.randperm(len(units))[: min(ROUND, count)]
    with progress("Choosing the regions to remember", count) as advance:
        while True:
            cosines = pool @ pool[picks].T
            best = cosines.amax(
                1
            )  # Several times faster than `max`, which finds every row's index.
            closer = best > nearest
            covered_by[closer] = len(chosen) + cosines[closer].argmax(1)
            chosen, nearest = torch.cat([chosen, picks]), nearest.maximum(best)
            advance(len(picks))
            if not (wanted := min(ROUND, count - len(chosen))):
                return chosen, covered_by
            cosines, farthest = nearest.topk(min(8 * ROUND, len(units)), largest=False)
            among, found = units[farthest] @ units[farthest].T, []
            for _ in range(wanted):
                found.append(int(cosines.argmin()))
                cosines = cosines.maximum(among[found[-1]])
            picks = farthest[found]
