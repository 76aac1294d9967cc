"""A trained reasoning's weights, in the form that is cheapest to apply."""

import torch
from torch import Tensor, nn

from partwise.methods.cbc.nn.reasoning import agreement

FEWEST_WEIGHTS = 100_000  # For fewer, one matrix product is the cheapest.
MOST_USED = 0.1  # by any class, as a share of the components


class FoldedReasoning(nn.Module):
    """From pooled detections to each stack's agreement: N × C × stacks × H′ × W′."""

    positive: Tensor
    negative: Tensor

    def __init__(self, positive: Tensor, negative: Tensor) -> None:
        super().__init__()
        self.register_buffer("positive", positive)
        self.register_buffer("negative", negative)

    def forward(self, detections: Tensor) -> Tensor:
        return agreement(detections, self.positive, self.negative)

    def whole(self, weights: Tensor) -> Tensor:
        """`positive` or `negative` for every class and component: C × stacks × K × h × w."""
        return weights

    def stacks(self, weights: Tensor, chosen: Tensor) -> Tensor:
        """Of the same, some stacks (N × K × h × w), which are numbered through all classes."""
        return weights.flatten(0, 1).index_select(0, chosen)


class SparseReasoning(FoldedReasoning):
    """Plain reasoning that holds only the M components that each class has `used` (C × M)."""

    used: Tensor

    def __init__(self, positive: Tensor, negative: Tensor, used: Tensor) -> None:
        super().__init__(positive.flatten(1).gather(1, used), negative.flatten(1).gather(1, used))
        self.components = positive.shape[2]
        self.register_buffer("used", used)

    def forward(self, detections: Tensor) -> Tensor:
        found = detections.flatten(1).index_select(1, self.used.flatten())
        terms = found.view(-1, *self.used.shape) * (self.positive - self.negative) + self.negative
        return terms.sum(2)[:, :, None, None, None]

    def whole(self, weights: Tensor) -> Tensor:
        table = weights.new_zeros(len(weights), self.components)
        return table.scatter_(1, self.used, weights)[:, None, :, None, None]

    def stacks(self, weights: Tensor, chosen: Tensor) -> Tensor:
        # A product with one-hot rows, as some runtimes can't scatter.
        places = self.used.index_select(0, chosen)[:, :, None] == torch.arange(self.components)
        rows = weights.index_select(0, chosen)[:, None] @ places.to(weights.dtype)
        return rows.view(-1, self.components, 1, 1)


def folded(positive: Tensor, negative: Tensor) -> FoldedReasoning:
    """From α·r̄⁺ and α·r̄⁻: C × stacks × K × h × w."""
    classes, _, components, _, _ = positive.shape
    if FEWEST_WEIGHTS <= positive.numel() == classes * components:
        importance = (positive + negative).flatten(1)
        if (most := int(importance.count_nonzero(1).max())) <= MOST_USED * components:
            return SparseReasoning(positive, negative, importance.topk(most).indices)
    return FoldedReasoning(positive, negative)
