"""C_C for photographs: concepts that are read from a backbone's cells, and decide the class alone.

Not in the paper. A *pattern* is a kind of cell that is typical of a class, such as one on a rust
spot. A concept is mostly a group of patterns that come and go together, so it has a place.
"""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn

from partwise.backbones.grid import Grid
from partwise.backbones.parts import PartLocator, part_regions
from partwise.core.classifier import Choice, Terms
from partwise.core.outputs import Kind

BEST_CELLS = 4  # A pattern's match is their mean: one cell is noisy, and many dilute a small mark.
FOCUS = 3.0  # of the attention from which a box is drawn, per standard deviation of a concept's map


class CellPooling(nn.Module):
    """Cells (N × D × H × W) to the patterns' matches, the mean cell and each part's look."""

    def __init__(self, patterns: Tensor, parts: PartLocator) -> None:
        super().__init__()
        self.patterns, self.parts = nn.Parameter(patterns), parts

    @property
    def sizes(self) -> tuple[int, int, int]:
        count, depth = self.patterns.shape
        return count, depth, len(self.parts) * depth

    def forward(self, cells: Tensor) -> Tensor:
        matches = self.patterns @ cells.flatten(2)
        best = matches.topk(min(BEST_CELLS, matches.shape[2])).values.mean(2)
        return torch.cat([best, cells.mean((2, 3)), self.parts(cells).visible_looks.flatten(1)], 1)


class PatternClassifier(nn.Module):
    """Cells to scores (N × C). The class whose `typical` concepts (C × L) lie nearest wins.

    The concepts are linear in the pooled cells. `marks` (L × D) are the directions of the cells
    that raise each concept, and are 0 for one that has no place.
    """

    centre: Tensor
    marks: Tensor

    def __init__(self, pooling: CellPooling, classes: int, concepts: int, grid: Grid) -> None:
        super().__init__()
        self.pooling, self.concepts, self.grid = pooling, concepts, grid
        self.register_buffer("centre", torch.zeros(sum(pooling.sizes)))
        self.register_buffer("marks", torch.zeros(concepts, pooling.patterns.shape[1]))
        self.mixing = nn.Parameter(torch.zeros(sum(pooling.sizes), concepts))
        self.typical = nn.Parameter(torch.zeros(classes, concepts))
        self.sharpness = nn.Parameter(torch.ones(()))

    @classmethod
    def sized_for(cls, state: Mapping[str, Tensor], grid: Grid) -> Self:
        """One that can load this state."""
        parts = PartLocator(*state["pooling.parts.part_weights"].shape)
        pooling = CellPooling(torch.zeros_like(state["pooling.patterns"]), parts)
        classes, concepts = state["typical"].shape
        return cls(pooling, classes, concepts, grid)

    def concepts_of(self, cells: Tensor) -> Tensor:
        """c, from -1 to 1: N × L. It is 0 for the average training image."""
        concepts: Tensor = (self.pooling(cells) - self.centre) @ self.mixing
        return concepts.clamp(-1, 1)

    def forward(self, cells: Tensor) -> Tensor:
        return self.scores(cells)

    def scores(self, cells: Tensor) -> Tensor:
        return self._nearness(self.concepts_of(cells)).sum(2).softmax(1)

    def assess(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        return self.scores(cells), cells.mean((2, 3))

    def explain(self, cells: Tensor, choose: Choice, dtype: torch.dtype) -> Terms:
        """A concept speaks for the class whose typical value is the nearer to its own."""
        concepts, places = self.locate(cells)
        scores = self._nearness(concepts).sum(2).softmax(1)
        labels, rivals = choose(scores)
        own, rival = (self.typical[side].to(dtype) for side in (labels, rivals))
        leads = self.sharpness.to(dtype) * (own - rival) * (concepts.to(dtype) - (own + rival) / 2)
        # The leads sum to the log odds of the two classes. One factor makes that the scores' gap.
        log_odds = leads.sum(1, keepdim=True).abs().clamp_min(1e-4)
        larger = scores.gather(1, torch.stack([labels, rivals], 1)).amax(1, keepdim=True)
        contributions = leads * larger * (1 - (-log_odds).exp()) / log_odds
        kinds = torch.full_like(contributions, int(Kind.CONCEPT), dtype=torch.long)
        is_boxed = self._is_found(concepts) & (concepts > (own + rival) / 2)
        regions = places * is_boxed[:, :, None]
        return Terms(scores, cells.mean((2, 3)), contributions, concepts, kinds, regions)

    def locate(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """c, and a box where each concept is found, or else the whole image."""
        concepts, maps = self.concepts_of(cells), self.marks @ cells.flatten(2)
        maps = maps - maps.mean(2, keepdim=True)
        spread = maps.square().mean(2, keepdim=True).clamp_min(1e-12).sqrt()
        attention = (FOCUS * maps / spread).softmax(2).unflatten(2, cells.shape[2:])
        whole = cells.new_tensor([0.0, 0.0, 1.0, 1.0])
        boxes = part_regions(attention, self.grid)
        return concepts, boxes.where(self._is_found(concepts)[:, :, None], whole)

    def _is_found(self, concepts: Tensor) -> Tensor:
        return (concepts > 0) & self.marks.any(1)

    def _nearness(self, concepts: Tensor) -> Tensor:
        """Each concept's part of each class's logit: N × C × L."""
        return -self.sharpness * (concepts[:, None] - self.typical).square() / 2
