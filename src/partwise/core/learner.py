"""What the training loop needs from a network: its start and its stages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import torch
from torch import Tensor, nn

from partwise.core.examples import Examples

Schedule = Literal["one-cycle", "cosine", "plateau", "late-decay"]
# Given a batch and the share of the stage that has passed, backpropagates and gives a loss.
Turn = Callable[[Examples, float], Tensor]


def shuffled_batches(labels: Tensor, steps: int) -> Sequence[Tensor]:
    # Even batches, because a last batch of one would be noise and would break batch norm.
    return torch.randperm(len(labels)).tensor_split(steps)


@dataclass(frozen=True)
class Stage:
    """Some epochs with one optimiser, whose learning rates are the schedule's peak.

    A batch follows the gradient of `loss`, which takes scores and labels. A stage that needs more
    gives `turns` instead, which read and augment for themselves. The optimiser steps after each.
    All that the hooks change must be in the network's `state_dict`, or resuming would lose it.
    """

    epochs: int
    batch_size: int
    optimizer: torch.optim.Optimizer
    schedule: Schedule
    loss: Callable[[Tensor, Tensor], Tensor]
    turns: Sequence[Turn] = ()
    batches: Callable[[Tensor, int], Sequence[Tensor]] = shuffled_batches
    augment: Callable[[Tensor, int], Tensor] = lambda inputs, _epoch: inputs
    before: Callable[[], None] = lambda: None
    after_step: Callable[[], None] = lambda: None
    after_epoch: Callable[[int], None] = lambda _epoch: None
    mixed_precision: bool = False  # on a CPU that has bfloat16; a GPU always uses it


class Learner(Protocol):
    """A network, from inputs to scores, and the way to train it."""

    @property
    def network(self) -> nn.Module: ...

    def start(self, examples: Examples) -> None:
        """Initialise from the data. A resumed run skips this."""

    def stages(self, examples: Examples) -> Sequence[Stage]: ...
