"""Turned and mirrored copies of good parts, where the parts themselves lie any way round.

A backbone's cells change with a part's angle, so a few images leave most angles unseen. Where parts
always lie one way, copies would make a misplaced part look normal, so each turn is tested first.
"""

import itertools
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from partwise.backbones.preparation import PreparedData
from partwise.core.examples import Examples, Mapped
from partwise.methods.anomaly import bank

MOST_IMAGES = 320  # with their copies, each of which costs a pass through the backbone
TRIED_IMAGES = 8
TRIAL_CELLS = 32_768
MOST_NOVELTY = 1.2  # of a turned image, as a multiple of its own when upright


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
    if (room := MOST_IMAGES - len(normal)) < TRIED_IMAGES * 7:
        return []
    turns, order = _harmless_turns(data, normal), torch.randperm(len(normal))
    each = min(len(normal), room // max(1, len(turns)))
    # Each turn goes on through the images from where the last one stopped.
    return [
        _turned(data, normal[order.roll(-each * index)[:each]], turn)
        for index, turn in enumerate(turns)
    ]


def _harmless_turns(data: PreparedData, normal: Examples) -> list[Turn]:
    clusters, tried = torch.from_numpy(data.survey.clusters), normal.sample(TRIED_IMAGES)
    upright, _ = bank.build_bank(bank.draw_cells([normal], TRIAL_CELLS), clusters)

    def novelty(examples: Examples) -> Tensor:
        def of_image(image: Examples) -> list[Tensor]:
            found = bank.residuals(image.read(), upright.without(int(clusters[image.rows[0]])))
            return [bank.image_novelty(bank.cell_novelty(found))]

        return examples.collect(1, of_image)[0]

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
