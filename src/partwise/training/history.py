"""What a model keeps of its training, so that an edit can go on from there.

Images are known by their digests, so the data may move, grow or be listed in another order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from partwise.core.classifier import Region
from partwise.core.method import Weights
from partwise.store.bundle import image_keys


class Paste(NamedTuple):
    """A region of the donor goes to the same place in the target. Both are rows of a data set."""

    target: int
    donor: int
    region: Region


@dataclass(frozen=True)
class History:
    """`checks` are each trial's unseen rows. With folds, each trial has its own `fold_weights`."""

    checks: Sequence[np.ndarray] = ()
    fold_weights: Sequence[Weights] = ()
    pastes: Sequence[Paste] = ()
    anchored: bool = False
    trained: np.ndarray | None = None  # the rows that the final model learned from

    def to_tensors(self, digests: np.ndarray) -> dict[str, Tensor]:
        keys = torch.from_numpy(image_keys(digests))
        tensors = {f"checks.{trial}": keys[rows] for trial, rows in enumerate(self.checks)}
        for trial, weights in enumerate(self.fold_weights):
            tensors |= {
                f"folds.{trial}.{n}": one.clone().contiguous() for n, one in weights.items()
            }
        if self.pastes:
            tensors["pastes.images"] = keys[torch.tensor([paste[:2] for paste in self.pastes])]
            tensors["pastes.regions"] = torch.tensor([paste.region for paste in self.pastes])
        if self.trained is not None:
            tensors["trained"] = keys[self.trained]
        if self.anchored:
            tensors["anchored"] = torch.ones(())
        return tensors

    @classmethod
    def from_tensors(cls, tensors: Weights, digests: np.ndarray, usable: np.ndarray) -> "History":
        """For the data at hand, of which only the `usable` rows count."""
        keys = image_keys(digests)
        row_of = {int(keys[row]): int(row) for row in np.flatnonzero(usable)}
        checks, folds, pastes = [], [], []
        for trial in count():
            if f"checks.{trial}" not in tensors:
                break
            checks.append(
                np.flatnonzero(usable & np.isin(keys, tensors[f"checks.{trial}"].numpy()))
            )
            prefix = f"folds.{trial}."
            if own := {
                n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)
            }:
                folds.append(own)
        if "pastes.images" in tensors:
            columns = (tensors["pastes.images"].tolist(), tensors["pastes.regions"].tolist())
            pastes = [
                Paste(row_of[target], row_of[donor], tuple(region))
                for (target, donor), region in zip(*columns, strict=True)
                if target in row_of and donor in row_of
            ]
        trained = None
        if "trained" in tensors:
            trained = np.flatnonzero(np.isin(keys, tensors["trained"].numpy()))
        return cls(checks, folds, pastes, "anchored" in tensors, trained)
