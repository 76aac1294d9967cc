"""A few cells of each large image, from which components learn as they would from all of them.

Only a component's best match counts, so an excerpt needs one cell of each kind that its image has,
however rare. An epoch then costs the same for any size of image. Scores, and so thresholds and
confidence, always come from whole images.
"""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.backbones.features import Grids
from partwise.core.console import track
from partwise.core.examples import Examples
from partwise.core.processes import Workspace
from partwise.core.seeding import seeded
from partwise.core.tiles import RANDOM_CELLS, RARE_CELLS

COLUMNS = 32
ROWS = (RANDOM_CELLS + RARE_CELLS) // COLUMNS
ROUNDS = 8
SHORTLIST = 4  # times a round's picks. The farthest few alone would all be of one kind.


@torch.no_grad()
def excerpts_of(everything: Examples, rows: np.ndarray, workspace: Workspace) -> Examples:
    """`everything` as small grids, of which only those of these rows can be read."""
    depth = everything.inputs[everything[rows[:1]].in_tiles().rows[:1]].shape[1]
    grids = Grids(workspace, rows, (depth, ROWS, COLUMNS), "The images' excerpts")
    marks = torch.zeros(len(everything), ROWS, COLUMNS, dtype=torch.bool)
    for row in track(rows.tolist(), "Choosing cells to learn from", len(rows)):
        image = everything[row : row + 1]
        cells, marked = image.read()[0].flatten(1).T, image.read_marks()
        with seeded(row, "excerpt"):
            chosen = _chosen(cells) if marked is None else _with_marked(cells, marked)
        grids.put(row, cells[chosen])
        if marked is not None:
            marks[row] = marked.flatten()[chosen].view(ROWS, COLUMNS)
    return replace(everything, inputs=grids, marks=everything.marks and marks, tiles=None)


def _chosen(cells: Tensor) -> Tensor:
    """The positions of an excerpt's cells. A small image repeats its own."""
    drawn = torch.randperm(max(len(cells), RANDOM_CELLS))[:RANDOM_CELLS] % len(cells)
    squares, picks = cells.square().sum(1), [drawn]
    distances, each = torch.full_like(squares, torch.inf), RARE_CELLS // ROUNDS
    for _ in range(ROUNDS):  # Each picks among the cells that are far from all picks so far.
        for last in picks[-1].split(each):
            nearest = (squares[last] - 2 * (cells @ cells[last].T)).amin(1)
            distances = distances.minimum(squares + nearest)
        farthest = distances.topk(min(SHORTLIST * each, len(cells))).indices
        picks.append(farthest[torch.randperm(SHORTLIST * each)[:each] % len(farthest)])
    return torch.cat(picks)


def _with_marked(cells: Tensor, marked: Tensor) -> Tensor:
    """With its marked cells. Those beside a mark are left out, as they may show it too."""
    is_clear = F.max_pool2d(marked.float(), 3, 1, 1) == 0
    on, off = (mask.flatten().nonzero().flatten() for mask in (marked, is_clear))
    chosen = off[_chosen(cells[off])] if len(off) else _chosen(cells)
    on = on[torch.randperm(len(on))[: RARE_CELLS // 2]]
    return torch.cat([chosen[: len(chosen) - len(on)], on])
