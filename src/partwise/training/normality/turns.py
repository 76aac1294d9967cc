"""Turned and mirrored copies of good parts, where the parts themselves lie any way round.

A backbone's cells change with a part's angle, so a few images leave most angles unseen. Where parts
always lie one way, copies would make a misplaced part look normal, so each turn is tested first.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from partwise.backbones.preparation import PreparedData
from partwise.core.console import combined_progress
from partwise.core.examples import Examples, Mapped
from partwise.methods.anomaly import bank

MOST_IMAGES = 320  # with their copies, each of which costs a pass through the backbone
ALL_TURNS = 7  # of a square, with its mirror images
TRIED_IMAGES, TRIED_TURNS = 8, 3
# As a multiple of the novelty without the turn. Light from one side alone gives about 1.2, and
# parts that always lie one way over 2.
MOST_NOVELTY = 1.5


@dataclass(frozen=True)
class Turn:
    quarters: int
    mirrored: bool = False

    def __call__(self, pixels: Tensor) -> Tensor:
        return (pixels.flip(3) if self.mirrored else pixels).rot90(self.quarters, (2, 3))


def turned_copies(data: PreparedData, normal: Examples) -> list[Examples]:
    """A set of images for each turn that leaves good parts looking normal.

    Their inputs are not whitened, and nor must those of `normal` be.
    """
    if not (room := most_copies(len(normal))):
        return []
    with combined_progress("Testing which way round good parts lie", TRIED_TURNS * TRIED_IMAGES):
        turns = _harmless_turns(data, normal)
    each = min(len(normal), room // max(1, len(turns)))
    with combined_progress("Reading turned copies of good parts", each * len(turns)):
        # Each turn goes on through the images from where the last one stopped.
        return [
            _turned(data, normal[(each * index + np.arange(each)) % len(normal)], turn)
            for index, turn in enumerate(turns)
        ]


def most_copies(images: int) -> int:
    """Of so many good parts, if every turn is harmless."""
    room = MOST_IMAGES - images
    return 0 if room < TRIED_IMAGES * ALL_TURNS else min(room, ALL_TURNS * images)


def _harmless_turns(data: PreparedData, normal: Examples) -> list[Turn]:
    """A turn is harmless if some parts, so turned, match other parts nearly as well as before."""
    clusters = data.clusters[normal.rows]
    distinct = np.unique(clusters)
    is_tried = np.isin(clusters, distinct[torch.randperm(len(distinct))[::2].numpy()])
    tried, others = (
        normal[is_tried].sample(TRIED_IMAGES),
        normal[~is_tried].sample(2 * TRIED_IMAGES),
    )
    if not others:
        return []

    def novelty(references: Examples) -> Tensor:
        units = bank.unit_cells(references.read()).flatten(0, 1)
        residuals = bank.residuals(others.read(), units, torch.ones(len(units)))
        return bank.image_novelty(bank.cell_novelty(residuals))

    usual = novelty(tried)

    def is_harmless(turn: Turn) -> bool:
        ratios = novelty(_turned(data, tried, turn)) / usual
        return data.workspace.processes.from_leader(bool(ratios.median() <= MOST_NOVELTY))

    is_square = data.encoder.preprocessing.height == data.encoder.preprocessing.width
    step = 1 if is_square and is_harmless(Turn(1)) else 2 if is_harmless(Turn(2)) else 4
    mirrors = (False, True) if is_harmless(Turn(0, mirrored=True)) else (False,)
    _upright, *turns = itertools.starmap(Turn, itertools.product(range(0, 4, step), mirrors))
    return turns


def _turned(data: PreparedData, examples: Examples, turn: Turn) -> Examples:
    pixels = Mapped(examples.pixels, turn)
    return replace(examples, pixels=pixels, inputs=data.features_of_pixels(pixels, examples.rows))
