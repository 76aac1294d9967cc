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

from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.backbones.whitening import Whitening
from partwise.core.method import Weights
from partwise.methods.anomaly import bank

NORMAL_QUANTILE = 0.95  # The share of normal images that have no unusual region.
WIDTH = 2.0  # Of the detection's sigmoid, in standard deviations among normal images.


class Novelty(nn.Module):
    """From inputs to residuals, and from those to u.

    u is ½ at the novelty that 95% of normal images stay below.
    """

    bank: Tensor
    weights: Tensor
    context: Tensor
    directions: Tensor
    power: Tensor
    centre: Tensor
    width: Tensor

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        cells, depth = weights["novelty.bank"].shape
        before_format_4 = {
            "novelty.weights": torch.ones(cells),
            "novelty.context": torch.zeros(len(bank.CONTEXT)),
            "novelty.directions": torch.zeros(1, depth),
            "novelty.power": torch.ones(()),
        }
        weights = {**before_format_4, **weights}
        for name in ("bank", "weights", "context", "directions", "power", "centre", "width"):
            self.register_buffer(name, weights[f"novelty.{name}"].float())
        # Inputs may be whitened for the components, and this undoes that.
        self.features = Whitening(weights["novelty.mean"], weights["novelty.matrix"])

    def residuals(self, inputs: Tensor) -> Tensor:
        """How each cell differs from normal, in the shape of the inputs."""
        found = bank.residuals(self.features(inputs), self.bank, self.weights)
        return found.mT.reshape(inputs.shape)

    def detection(self, novelty: Tensor) -> Tensor:
        # Floor before the root, whose gradient at 0 is infinite.
        return ((novelty.clamp_min(1e-12) ** self.power - self.centre) / self.width).sigmoid()

    def forward(self, residuals: Tensor) -> tuple[Tensor, Tensor]:
        """Each image's detection (N), and its cells' novelty (N × H × W)."""
        cells = bank.novelty_in_context(residuals, self.context, self.directions)
        return self.detection(bank.image_novelty(cells.flatten(1))), cells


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

    def unusualness_range(self) -> tuple[float, float]:
        """The least and most by which a class that raises the alarm can lead all that don't."""
        is_raised = self.raised > 0
        middle = self.offsets[is_raised].max() - self.offsets[~is_raised].max()
        reach = self.component_weight + self.region_weight
        return (middle - reach).item(), (middle + reach).item()

    def naming_lead(self) -> Tensor:
        """The lead over the normal class's p from which a defect gets its name, not `unusual`."""
        margin = self.offsets[-1] - self.offsets[self.raised.argmax()]
        return self.reach[1] + margin / self.component_weight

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


class Reading(NamedTuple):
    """What a batch of inputs shows, before any component looks at it."""

    inputs: Tensor  # for the components
    unusual: Tensor  # u: N
    novelty: Tensor | None  # of each cell: N × H × W


class InspectionNetwork(nn.Module):
    """From inputs to scores. With good parts only, it has no `components`.

    If they are `on_residuals`, they get each cell's residual in place of the inputs.
    """

    def __init__(
        self, components: nn.Module | None, weights: Weights, *, on_residuals: bool
    ) -> None:
        super().__init__()
        self.components, self.scoring = components, Scoring(weights)
        self.novelty = Novelty(weights) if "novelty.bank" in weights else None
        self.on_residuals = on_residuals

    def read(self, inputs: Tensor) -> Reading:
        if self.novelty is None:
            return Reading(inputs, torch.zeros_like(inputs[:, 0, 0, 0]), None)
        residuals = self.novelty.residuals(inputs)
        seen = residuals if self.on_residuals else inputs
        return Reading(seen, *self.novelty(residuals))

    def forward(self, inputs: Tensor) -> Tensor:
        seen, unusual, _ = self.read(inputs)
        nothing = torch.zeros_like(unusual)[:, None]
        agreement = nothing if self.components is None else self.components(seen)
        scores: Tensor = self.scoring(agreement, unusual)
        return scores
