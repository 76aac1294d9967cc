"""Attacks that see only the model's answer, so that a misleading gradient can't stop them.

Each moves a batch of misclassified images towards their originals, with one query for the batch.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

# Takes one attempt for each image, and says which of them the model gets wrong: N × 1 × 1 × 1.
Fools = Callable[[Tensor], Tensor]
# Takes a `Fools`, the originals, a mistake for each and a query budget. Gives closer mistakes.
Walk = Callable[[Fools, Tensor, Tensor, int], Tensor]

PROBES = 40
PROBE_SIDE = 20  # Smooth probes leave fewer directions to search.
PROBE_SIZE = 0.2  # as a share of the distance so far
MEMORY = 0.8  # The boundary turns slowly, so earlier rounds' probes still count.
BISECTIONS = 7
MOVES = 0.6  # the share of queries that move a pixel, once pixels go one at a time
NEIGHBOURHOOD = 5
FAR_ODDS = 0.01  # of moving to an isolated pixel, where each changed neighbour adds 1


def bisect(fools: Fools, right: Tensor, wrong: Tensor, turns: int) -> Tensor:
    """The mistake nearest to the boundary, on each line from a right answer to a wrong one."""
    for _ in range(turns):
        middle = (right + wrong) / 2
        fooled = fools(middle)
        right, wrong = right.where(fooled, middle), middle.where(fooled, wrong)
    return wrong


def hop_skip_jump(fools: Fools, images: Tensor, mistakes: Tensor, queries: int) -> Tensor:
    """Closer mistakes in L2, by HopSkipJump (Chen, Jordan and Wainwright, 2020).

    Where the Boundary attack steps at random, this estimates the boundary's normal, steps out
    along it, and bisects back towards the image.
    """
    normal = torch.zeros_like(images)
    for turn in range(1, max(1, queries // (PROBES + 2 + BISECTIONS)) + 1):
        radius = _norm(mistakes - images)
        normal = MEMORY * normal + _normal(fools, mistakes, PROBE_SIZE * radius)
        step = normal / _norm(normal) * radius / (2 * turn**0.25)
        outside = mistakes
        for share in (1 / 3, 1):
            tried = (mistakes + share * step).clamp(0, 1)
            outside = tried.where(fools(tried), outside)
        mistakes = bisect(fools, images.lerp(outside, 0.5), outside, BISECTIONS)
    return mistakes


def pointwise(fools: Fools, images: Tensor, mistakes: Tensor, queries: int) -> Tensor:
    """Mistakes with fewer changed pixels, by the Pointwise attack with two additions.

    It restores pixels in groups, which shrink as they fail. And where the original stops because
    no pixel can be restored, this moves one and tries again.
    """
    opposite = (images < 0.5).to(images.dtype)
    share = torch.full((len(images), 1, 1, 1), 0.3)
    for _ in range(queries):
        changed = (mistakes != images).any(1, keepdim=True).float()
        group = (changed.sum((2, 3), keepdim=True) * share).round().clamp_min(1)
        moves = (group == 1) & (torch.rand_like(share) < MOVES)
        near = F.avg_pool2d(changed, NEIGHBOURHOOD, 1, NEIGHBOURHOOD // 2, divisor_override=1)
        added = _draw((near + FAR_ODDS) * (1 - changed), moves)
        tried = images.where(_draw(changed, group), opposite.where(added, mistakes))
        fooled = fools(tried)
        mistakes = tried.where(fooled, mistakes)
        share = (share * torch.where(fooled, 1.3, 0.85)).clamp(1e-3, 0.5)
    return mistakes


def _normal(fools: Fools, points: Tensor, size: Tensor) -> Tensor:
    """Estimate the boundary's normal: the covariance of small random moves with their success."""
    count, channels, *sides = points.shape
    moves, successful, successes = torch.zeros_like(points), torch.zeros_like(points), size * 0
    for _ in range(PROBES):
        coarse = torch.randn(count, channels, *(min(PROBE_SIDE, side) for side in sides))
        noise = F.interpolate(coarse, sides, mode="bilinear")
        tried = (points + size * noise / _norm(noise)).clamp(0, 1)
        move, fooled = (tried - points) / size, fools(tried)
        moves, successful, successes = moves + move, successful + fooled * move, successes + fooled
    return successful - successes / PROBES * moves


def _draw(odds: Tensor, counts: Tensor) -> Tensor:
    """A mask of `counts` pixels in each image, drawn by their odds without replacement."""
    keys = (odds / torch.empty_like(odds).exponential_()).flatten(1)
    ranks = keys.argsort(1, descending=True).argsort(1).view_as(odds)
    return (ranks < counts) & (odds > 0)


def _norm(images: Tensor) -> Tensor:
    return images.square().sum((1, 2, 3), keepdim=True).sqrt().clamp_min(1e-12)
