"""Shared parts: the places that every class's subject has, such as a bird's head, wing and tail."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.backbones.grid import Grid

# A part is out of sight below the first share of its usual match, and in full view from the second.
OUT_OF_SIGHT, IN_SIGHT = 0.5, 0.6
ODDEST_SUBJECT = 0.4
REACH = 0.12  # of the image's side. A match beyond it is another instance, such as the other ear.
BOX_DEVIATIONS = 1.7  # from a box's middle to its edge
_PREFIX = "locator."


class Sightings(NamedTuple):
    """The P parts in each of N images."""

    attention: Tensor  # N × P × H × W, each map summing to 1
    looks: Tensor  # N × P × D: unit vectors that say how each part differs from its average
    clarity: Tensor  # N × P: each part's best match, as a share of its usual one

    @property
    def visibility(self) -> Tensor:
        """N × P, from 0 (out of sight) to 1."""
        # All parts of an unusual subject match less well, so its clearest one sets the standard.
        shares = self.clarity / self.clarity.amax(1, keepdim=True).clamp(ODDEST_SUBJECT, 1.0)
        return ((shares - OUT_OF_SIGHT) / (IN_SIGHT - OUT_OF_SIGHT)).clamp(0, 1)

    @property
    def visible_looks(self) -> Tensor:
        return self.looks * self.visibility[:, :, None]


class PartLocator(nn.Module):
    """Finds each shared part in a backbone's features (N × D × H × W), whatever the class.

    Two linear maps score a cell: one for lying on the subject, and one for each part.
    """

    subject_weight: Tensor
    subject_bias: Tensor
    part_weights: Tensor
    part_biases: Tensor
    usual_match: Tensor  # the median over images of a part's best cell
    mean_look: Tensor
    look_spread: Tensor

    def __init__(self, parts: int, depth: int) -> None:
        super().__init__()
        self.register_buffer("subject_weight", torch.zeros(depth))
        self.register_buffer("subject_bias", torch.zeros(()))
        self.register_buffer("part_weights", torch.zeros(parts, depth))
        self.register_buffer("part_biases", torch.zeros(parts))
        self.register_buffer("usual_match", torch.ones(parts))
        self.register_buffer("mean_look", torch.zeros(parts, depth))
        self.register_buffer("look_spread", torch.ones(parts, depth))

    @classmethod
    def of(cls, tensors: Mapping[str, Tensor]) -> Self:
        locator = cls(*tensors["part_weights"].shape)
        locator.load_state_dict(tensors)
        return locator

    def __len__(self) -> int:
        return len(self.part_weights)

    def forward(self, features: Tensor) -> Sightings:
        attention, pooled, match = self.pool(features)
        looks = F.normalize((pooled - self.mean_look) / self.look_spread, dim=2)
        return Sightings(attention, looks, match / self.usual_match)

    def pool(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each part's attention, the mean of the cells under it, and its best cell's score."""
        cells = features.flatten(2).mT
        on_subject = F.logsigmoid(self.subject(features)).flatten(1)
        scores = F.linear(cells, self.part_weights, self.part_biases).mT + on_subject[:, None]
        attention = scores.softmax(2)
        return attention.unflatten(2, features.shape[2:]), attention @ cells, scores.amax(2)

    def subject(self, features: Tensor) -> Tensor:
        """The log odds that each cell lies on the subject: N × H × W."""
        return features.movedim(1, -1) @ self.subject_weight + self.subject_bias

    def only(self, parts: Sequence[int]) -> Self:
        state = self.state_dict().items()
        return self.of({n: t if n.startswith("subject") else t[list(parts)] for n, t in state})


def locator_in(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors of the locator inside a trained network, if it has one."""
    return {name.partition(_PREFIX)[2]: t for name, t in weights.items() if _PREFIX in name}


def part_regions(attention: Tensor, grid: Grid) -> Tensor:
    """A box around the attention near each part's best cell, as shares of the image: N × P × 4."""
    height, width = attention.shape[2:]
    across, down = ((torch.arange(side) + 0.5) / side for side in (width, height))
    places = torch.stack([across.repeat(height), down[:, None].expand(-1, width).flatten()], 1)
    weights = attention.flatten(2)
    offsets = places - places[weights.argmax(2)][:, :, None]
    weights = weights * (-offsets.square().sum(3) / (2 * REACH**2)).exp()
    weights = weights / weights.sum(2, keepdim=True)
    middles = weights @ places
    deviations = (weights @ places.square() - middles.square()).clamp_min(0).sqrt()
    smallest = middles.new_tensor([grid.box[1] / grid.image[1], grid.box[0] / grid.image[0]])
    halves = (BOX_DEVIATIONS * deviations).maximum(smallest / 2)
    return torch.cat([middles - halves, middles + halves], 2).clamp(0, 1)
