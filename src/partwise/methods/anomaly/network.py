"""Scores that join the components' agreement, the unusual region and the threshold.

With p the components' scores, u the detection of an unusual region and w its weight:

    the normal class   (1 − w)·p + w·(1 − u) + threshold
    a known defect     (1 − w)·p + w·u
    unusual            (1 − w)·(the best defect's p, kept near the normal class's) + w·u + margin

So `unusual` leads every defect by the margin, until a defect's p is high enough to name it. The
floor on its p keeps components that see nothing from vetoing a new kind of defect.

Without a normal class, w is 0 and only the threshold is left. All scores are shifted and scaled
alike, to lie from 0 to 1.
"""

from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.backbones.whitening import Whitening
from partwise.core.method import Weights
from partwise.methods.anomaly.bank import image_novelty, novelty_maps


class Novelty(nn.Module):
    """From inputs to u, which is ½ at the novelty that 95% of normal images stay below."""

    bank: Tensor
    centre: Tensor
    width: Tensor

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        for name in ("bank", "centre", "width"):
            self.register_buffer(name, weights[f"novelty.{name}"].float())
        # Inputs are whitened for the components, and this undoes that.
        self.features = Whitening(weights["novelty.mean"], weights["novelty.matrix"])

    def maps(self, inputs: Tensor) -> Tensor:
        return novelty_maps(self.features(inputs), self.bank)

    def detection(self, novelty: Tensor) -> Tensor:
        return ((novelty - self.centre) / self.width).sigmoid()

    def forward(self, inputs: Tensor) -> Tensor:
        return self.detection(image_novelty(self.maps(inputs)))


class Scoring(nn.Module):
    """The formulas above."""

    raised: Tensor  # for each class, 1 if it raises the alarm
    offsets: Tensor  # for each class
    reach: Tensor  # the least and most by which `unusual`'s p leads the normal class's
    component_weight: Tensor
    region_weight: Tensor

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        for name in ("raised", "offsets", "reach", "component_weight", "region_weight"):
            self.register_buffer(name, weights[f"alarm.{name}"])

    @classmethod
    def of(
        cls, raised: np.ndarray, offsets: np.ndarray, reach: tuple[float, float], weight: float
    ) -> Self:
        scale = 1 / (1 + float(np.ptp(offsets)))
        values = {
            "raised": raised,
            "offsets": scale * (offsets - offsets.min()),
            "reach": reach,
            "component_weight": scale * (1 - weight),
            "region_weight": scale * weight,
        }
        return cls({f"alarm.{name}": torch.tensor(value).float() for name, value in values.items()})

    def forward(self, agreement: Tensor, unusual: Tensor) -> Tensor:
        sources, offsets = self.sources(agreement)
        seen = 1 - self.raised + (2 * self.raised - 1) * unusual[:, None]
        components = self.component_weight * agreement.gather(1, sources)
        return components + self.region_weight * seen + offsets

    def sources(self, agreement: Tensor) -> tuple[Tensor, Tensor]:
        """For each image and class, the class whose p it takes, and what is added to that."""
        train_classes = agreement.shape[1]
        sources = torch.zeros_like(agreement, dtype=torch.long) + torch.arange(train_classes)
        if train_classes == len(self.raised):
            return sources, self.offsets.expand_as(agreement)
        is_normal = 1 - self.raised[:train_classes]
        leads = agreement - (agreement * is_normal).sum(1, keepdim=True)
        lead, best = (leads - 2 * is_normal).max(1, keepdim=True)
        kept = lead.clamp(self.reach[0], self.reach[1])
        added = F.pad(self.component_weight * kept * (kept != lead), (train_classes, 0))
        source = best.where(kept == lead, is_normal.argmax())
        return torch.cat([sources, source], 1), self.offsets + added


class InspectionNetwork(nn.Module):
    """From inputs to scores. With good parts only, it has no `components`."""

    def __init__(self, components: nn.Module | None, weights: Weights) -> None:
        super().__init__()
        self.components, self.scoring = components, Scoring(weights)
        self.novelty = Novelty(weights) if "novelty.bank" in weights else None

    def forward(self, inputs: Tensor) -> Tensor:
        nothing = torch.zeros_like(inputs[:, 0, 0, 0])
        agreement = nothing[:, None] if self.components is None else self.components(inputs)
        scores: Tensor = self.scoring(agreement, self.novelty(inputs) if self.novelty else nothing)
        return scores
