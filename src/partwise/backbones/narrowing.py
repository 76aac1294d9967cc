"""Finding the area that gives a large image its class, when any of its cells could be that.

One cell says little, and among thousands some always fit the labels by chance. But the mean cell of
a class's images leans slightly towards what only they have. So a direction starts from that, and
is then taken again from ever fewer of each image's cells: those that match it best. The last
rounds take small steps, in which the images that it gets wrong count most.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

SHARES = (0.25, 0.12, 0.06, 0.04, 0.03, 0.03)  # of an image's cells, in turn
HARD_ROUNDS, HARD_STEP, STEEPNESS = 5, 0.3, 2.0


@torch.no_grad()
def narrowed_directions(cells: Tensor, has: Tensor, is_used: Tensor) -> Tensor:
    """A unit vector for each of F sets of images: F × D.

    Args:
        cells: Unit vectors, as many from each image: N × L × D.
        has: Whether each image has the class: N.
        is_used: Whether each image is in each set: N × F.
    """
    signs = _balanced(is_used.float(), has)
    directions = F.normalize(signs.T @ cells.mean(1))
    for share in SHARES:
        best = (cells @ directions.T).topk(math.ceil(share * cells.shape[1]), dim=1).indices
        directions = F.normalize(directions + _mean_of(cells, best, signs))
    for _ in range(HARD_ROUNDS):
        cosines, best = (cells @ directions.T).topk(best.shape[1], dim=1)
        matches = cosines.mean(1)
        leads = (matches - (matches * signs.abs()).sum(0) / 2) / matches.std(0).clamp_min(1e-6)
        doubts = _balanced(is_used * torch.sigmoid(-STEEPNESS * leads * signs.sign()), has)
        directions = F.normalize(directions + HARD_STEP * _mean_of(cells, best, doubts))
    return directions


def _balanced(weights: Tensor, has: Tensor) -> Tensor:
    """Images' weights (N × F), scaled to sum to 1 with the class and to −1 without it."""
    with_class, without = (F.normalize(weights * x[:, None], p=1, dim=0) for x in (has, ~has))
    return with_class - without


def _mean_of(cells: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
    """The direction of some cells (N × count × F), each with its image's weight: F × D."""
    spread = cells.new_zeros(*cells.shape[:2], weights.shape[1])
    spread.scatter_(1, chosen, weights[:, None].expand_as(chosen))
    return F.normalize(spread.flatten(0, 1).T @ cells.flatten(0, 1))


@torch.no_grad()
def held_out_matches(cells: Tensor, has: Tensor, folds: Tensor) -> Tensor:
    """Each image's best match (N) with a direction from the other folds, above their mean."""
    names, own = folds.unique(return_inverse=True)
    is_used = folds[:, None] != names
    matches = (cells @ narrowed_directions(cells, has, is_used).T).amax(1)
    matches = matches - (matches * is_used).sum(0) / is_used.sum(0).clamp_min(1)
    return torch.gather(matches, 1, own[:, None])[:, 0]
