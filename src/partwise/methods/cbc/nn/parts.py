"""Detection in shared parts: a component is one class's look of a part that all classes have."""

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.backbones.parts import PartLocator, Sightings
from partwise.methods.cbc.nn.detection import SigmoidCosineDetection, unit

FREE_PATCH = -1  # in place of a part, for a component that is matched anywhere


class PartDetection(SigmoidCosineDetection):
    """Compares each component with the one part that it belongs to, wherever that lies.

    Not in the paper. A part that is out of sight gives d = ½, which speaks for no class.
    `parts` (K) has each component's part, or FREE_PATCH for one that a user drew.
    """

    parts: Tensor

    def __init__(self, components: int, locator: PartLocator) -> None:
        super().__init__(components)
        self.locator = locator
        self.register_buffer("parts", torch.arange(components) % len(locator))

    def similarity(self, features: Tensor, components: Tensor) -> Tensor:
        """A part's map peaks at the part's best cell, and falls to no match away from it."""
        sightings = self.locator(features)
        nearness = sightings.attention / sightings.attention.amax((2, 3), keepdim=True)
        peaks = self._cosines(sightings, components)[:, :, None, None]
        in_part = peaks - (1 - self.of_components(nearness)) * 4 / self.slope[:, None, None]
        anywhere = super().similarity(self.compared(features, None), components)
        return anywhere.where(self.is_free[:, None, None], in_part)

    def strongest(self, features: Tensor, components: Tensor) -> Tensor:
        if self.is_free.any():
            return self.probability(self.similarity(features, components).amax((2, 3), True))
        return self.probability(self._cosines(self.locator(features), components)[:, :, None, None])

    def compared(self, features: Tensor, component: int | None) -> Tensor:
        if component is None or self.is_free[component]:
            mean, spread = self.locator.mean_look.mean(0), self.locator.look_spread.mean(0)
            return (features - mean[:, None, None]) / spread[:, None, None]
        looks: Tensor = self.locator(features).looks
        return looks[:, self.parts[component], :, None, None].expand_as(features)

    @property
    def is_free(self) -> Tensor:
        return self.parts == FREE_PATCH

    def of_components(self, by_part: Tensor) -> Tensor:
        """From N × P × … to N × K × …. A free patch gets the first part's."""
        return by_part.index_select(1, self.parts.clamp_min(0))

    def _cosines(self, sightings: Sightings, components: Tensor) -> Tensor:
        """N × K. As a part goes out of sight, they move to the cosine at which d = ½."""
        every = sightings.looks @ unit(components).flatten(1).T
        cosines = (every * (self.parts == torch.arange(every.shape[1])[:, None].to(every))).sum(1)
        half = F.sigmoid(self.slope * (1 - self.centre)) / 2
        neutral = self.centre + (half / (1 - half)).log() / self.slope
        return neutral + self.of_components(sightings.visibility) * (cosines - neutral)
