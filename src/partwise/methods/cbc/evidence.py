"""The exact split of a probability gap over the components.

It works on batches and never branches on a value, so the same code goes into an ONNX file.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from partwise.methods.cbc.nn.network import FoldedCBC, pool


class Trace(NamedTuple):
    """A batch's pass through the reasoning, with what an explanation needs from it."""

    features: Tensor  # N × D × rows × columns
    detections: Tensor  # N × K × H′ × W′, before pooling
    pooled: Tensor  # N × K × H × W
    sources: Tensor  # N × K × H × W, flat indices into H′ × W′
    maps: Tensor  # N × C × stacks × placements down × placements across

    @property
    def hypotheses(self) -> Tensor:
        return self.maps.amax((2, 3, 4))

    def unravel(self, sources: Tensor) -> Tensor:
        """Flat indices (N × K) as rows and columns of the detections (N × K × 2)."""
        width = self.detections.shape[3]
        return torch.stack([sources // width, sources % width], 2)


class Split(NamedTuple):
    """p[label] − p[rival] as one term per component. Every tensor starts with N × K."""

    contributions: Tensor
    relevant: Tensor  # whether either class reasons over the component
    detections: Tensor  # d at the component's strongest position
    positions: Tensor  # that position's row and column before pooling


def trace(network: FoldedCBC, images: Tensor, before: Tensor | None = None) -> Trace:
    """If the images are tiles, `before` has the strongest detections in the others (N × K)."""
    features = network.extractor(images)
    detections = network.detection(features, network.component_features)
    pooled, sources = pool(detections, network.pooling)
    if before is not None:
        pooled = pooled.maximum(before.to(pooled.dtype)[:, :, None, None])
    maps = network.reasoning(pooled)
    return Trace(features, detections, pooled, sources, maps)


def split_gap(
    network: FoldedCBC,
    traced: Trace,
    labels: Tensor,
    rivals: Tensor,
    dtype: torch.dtype = torch.float64,
) -> Split:
    """Split the gap as Σ (ΔP − ΔM)·(d − ½), where P and M weigh detection and non-detection.

    A term is positive when the label's part is present or the rival's part is absent.
    """
    label_positive, label_negative = _placed_weights(network, traced, labels, dtype)
    rival_positive, rival_negative = _placed_weights(network, traced, rivals, dtype)
    pooled = traced.pooled.flatten(2).to(dtype)
    terms = ((label_positive - label_negative) - (rival_positive - rival_negative)) * (pooled - 0.5)

    # Centring on ½ leaves out half of each class's total weight. The totals are both 1 and cancel,
    # unless a position is all-indefinite; the components then share the rest by their weight.
    label_total, rival_total = label_positive + label_negative, rival_positive + rival_negative
    both = label_total + rival_total
    weight = both.sum(2)
    share = weight / weight.sum(1, keepdim=True).clamp_min(torch.finfo(dtype).tiny)
    contributions = terms.sum(2) + share * (label_total - rival_total).sum((1, 2))[:, None] / 2

    along_total = (terms * contributions.sign()[:, :, None]).masked_fill(both == 0, -torch.inf)
    strongest = along_total.argmax(2, keepdim=True)
    sources = traced.sources.flatten(2).gather(2, strongest).squeeze(2)
    detections = pooled.gather(2, strongest).squeeze(2)
    return Split(contributions, share > 0, detections, traced.unravel(sources))


def split_scores(network: FoldedCBC, traced: Trace, dtype: torch.dtype = torch.float64) -> Split:
    """With plain reasoning, split each class's own p − ½ as Σ (P − M)·(d − ½): N × C × K."""
    detections, sources = traced.pooled.flatten(1).to(dtype), traced.sources.flatten(1)
    weights = (network.positive - network.negative).flatten(1).to(dtype)
    contributions = weights * (detections[:, None] - 0.5)
    relevant = torch.ones_like(sources, dtype=torch.bool)
    return Split(contributions, relevant, detections, traced.unravel(sources))


def centroids(detections: Tensor, positions: Tensor) -> Tensor:
    """Move positions (N × K × 2) to the centre of what is detected above average around them.

    A small defect seldom lies in the middle of a cell, and the cells beside it show where it does.
    """
    height, width = detections.shape[2:]
    rows = (positions[:, :, :1] + torch.arange(-1, 2)).clamp(0, height - 1)[:, :, :, None]
    columns = (positions[:, :, 1:] + torch.arange(-1, 2)).clamp(0, width - 1)[:, :, None, :]
    around = detections.flatten(2).gather(2, (rows * width + columns).flatten(2))
    # The offset keeps a flat neighbourhood at its middle.
    mass = ((around - around.mean(2, keepdim=True)).clamp_min(0) + 1e-4).unflatten(2, (3, 3))
    moments = torch.stack([(mass * rows).sum((2, 3)), (mass * columns).sum((2, 3))], 2)
    return moments.div(mass.sum((2, 3))[:, :, None])


def _placed_weights(
    network: FoldedCBC, traced: Trace, labels: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """α·r̄⁺ and α·r̄⁻ of each label's best stack, where it matched best: each N × K × H·W."""
    stacks, rows, columns = traced.maps.shape[2:]
    matches = traced.maps.flatten(2).argmax(2).gather(1, labels[:, None]).squeeze(1)
    chosen = labels * stacks + matches // (rows * columns)
    height, width = traced.pooled.shape[2:]
    down = _shifts(matches // columns % rows, height - rows + 1, height).to(dtype)
    across = _shifts(matches % columns, width - columns + 1, width).to(dtype)

    def placed(weights: Tensor) -> Tensor:
        stack = network.reasoning.stacks(weights, chosen).to(dtype)
        return (stack if rows * columns == 1 else down.mT @ stack @ across).flatten(2)

    return placed(network.reasoning.positive), placed(network.reasoning.negative)


def _shifts(offsets: Tensor, length: int, within: int) -> Tensor:
    """Matrices (N × 1 × length × within) that move a vector to these offsets in a longer one."""
    places = offsets[:, None, None, None] + torch.arange(length)[:, None]
    return places == torch.arange(within)


def peaks(detections: Tensor) -> tuple[Tensor, Tensor]:
    """Each map's strongest detection (N × K), and its row and column (N × K × 2)."""
    strongest, where = detections.flatten(2).max(2)
    return strongest, torch.stack(torch.unravel_index(where, detections.shape[2:]), -1)
