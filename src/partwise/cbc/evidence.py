"""The exact split of a probability gap over the components."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.cbc.network import FoldedCBC, pool
from partwise.cbc.reasoning import agreement


@dataclass(frozen=True)
class Trace:
    """One image's pass through the reasoning, with what an explanation needs from it."""

    features: Tensor  # D × rows × columns
    detections: Tensor  # K × H′ × W′, before pooling
    pooled: Tensor  # K × H × W
    sources: Tensor  # K × H × W, flat indices into H′ × W′
    maps: Tensor  # C × stacks × placements down × placements across

    @property
    def hypotheses(self) -> Tensor:
        return self.maps.amax((1, 2, 3))

    def best_match(self, label: int) -> tuple[int, int, int]:
        """The stack, row and column that give this class its probability."""
        maps = self.maps[label]
        stack, row, column = torch.unravel_index(maps.argmax(), maps.shape)
        return int(stack), int(row), int(column)


@dataclass(frozen=True)
class Split:
    """p[label] − p[rival] as one term per component. Every tensor's first dimension is K."""

    contributions: Tensor
    relevant: Tensor  # whether either class reasons over the component
    detections: Tensor  # d at the component's strongest position
    positions: Tensor  # that position's row and column before pooling


def trace(network: FoldedCBC, images: Tensor) -> list[Trace]:
    """Run a batch through the network, keeping the steps between."""
    features = network.extractor(images)
    detections = network.detection(features, network.component_features)
    pooled, sources = pool(detections, network.pooling)
    maps = agreement(pooled, network.positive, network.negative)
    return [
        Trace(*steps) for steps in zip(features, detections, pooled, sources, maps, strict=True)
    ]


def placed_weights(network: FoldedCBC, traced: Trace, label: int) -> tuple[Tensor, Tensor]:
    """α·r̄⁺ and α·r̄⁻ of a class's best stack, where it matched best: each K × H × W."""
    stack, row, column = traced.best_match(label)
    rows, columns = traced.maps.shape[2:]
    padding = (column, columns - 1 - column, row, rows - 1 - row)
    positive, negative = network.positive[label, stack], network.negative[label, stack]
    return F.pad(positive, padding), F.pad(negative, padding)


def split_gap(network: FoldedCBC, traced: Trace, label: int, rival: int) -> Split:
    """Split the gap as Σ (ΔP − ΔM)·(d − ½), where P and M weigh detection and non-detection.

    A term is positive when the label's part is present or the rival's part is absent.
    """
    own_positive, own_negative = (w.double() for w in placed_weights(network, traced, label))
    rival_positive, rival_negative = (w.double() for w in placed_weights(network, traced, rival))
    pooled = traced.pooled.double()
    terms = ((own_positive - own_negative) - (rival_positive - rival_negative)) * (pooled - 0.5)
    terms = terms.flatten(1)

    # Centring on ½ leaves out half of each class's total weight. The totals are both 1 and cancel,
    # unless a position is all-indefinite; the components then share the rest by their weight.
    own, other = own_positive + own_negative, rival_positive + rival_negative
    weight = (own + other).flatten(1)
    share = weight.sum(1) / weight.sum().clamp_min(torch.finfo(torch.double).tiny)
    contributions = terms.sum(1) + share * (own.sum() - other.sum()) / 2

    along_total = terms * contributions.sign()[:, None]
    strongest = along_total.masked_fill(weight == 0, -torch.inf).argmax(1, keepdim=True)
    sources = traced.sources.flatten(1).gather(1, strongest).squeeze(1)
    width = traced.detections.shape[2]
    return Split(
        contributions=contributions,
        relevant=share > 0,
        detections=pooled.flatten(1).gather(1, strongest).squeeze(1),
        positions=torch.stack([sources // width, sources % width], 1),
    )
