"""history.safetensors: what a model remembers of its training, for later retraining.

An image is known by its key, a digest of its pixels, so the data may move, grow or be reordered.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, takewhile
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from partwise.core.classifier import Region
from partwise.core.method import Weights

NO_KEYS = np.zeros(0, np.int64)


class Paste(NamedTuple):
    """A ban copies a region of the donor image to the same place in the target image.

    Both are keys in a history, and rows of the data set during a run.
    """

    target: int
    donor: int
    region: Region


@dataclass(frozen=True)
class History:
    """Every array holds images' keys."""

    trained: np.ndarray | None = None  # what the final model learned from, if that is known
    inherited: np.ndarray = field(default_factory=NO_KEYS.copy)  # what only its ancestors saw
    validated: Sequence[np.ndarray] = ()  # for each fold, what it never trained on
    fold_weights: Sequence[Weights] = ()  # none if images were held out of the final model
    pastes: Sequence[Paste] = ()
    anchored: bool = False
    profile: Mapping[str, Tensor] = field(default_factory=dict)  # what `drift` compares with

    @property
    def all_trained(self) -> np.ndarray:
        """All that the weights have learned from, in this model or an earlier one."""
        return np.concatenate([self.inherited, NO_KEYS if self.trained is None else self.trained])

    def knows(self, keys: np.ndarray) -> np.ndarray:
        """Which of these images trained or calibrated the model."""
        return np.isin(keys, np.concatenate([self.all_trained, *self.validated]))

    def to_tensors(self) -> dict[str, Tensor]:
        keys = {f"checks.{fold}": images for fold, images in enumerate(self.validated)}
        keys |= {} if self.trained is None else {"trained": self.trained}
        keys |= {"inherited": self.inherited} if len(self.inherited) else {}
        tensors = {name: torch.tensor(images) for name, images in keys.items()}
        for fold, weights in enumerate(self.fold_weights):
            for name, tensor in weights.items():
                tensors[f"folds.{fold}.{name}"] = tensor.clone().contiguous()
        if self.pastes:
            tensors["pastes.images"] = torch.tensor([paste[:2] for paste in self.pastes])
            tensors["pastes.regions"] = torch.tensor([paste.region for paste in self.pastes])
        if self.anchored:
            tensors["anchored"] = torch.ones(())
        return tensors | {f"drift.{name}": tensor for name, tensor in self.profile.items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        def below(prefix: str) -> dict[str, Tensor]:
            names = (name for name in tensors if name.startswith(prefix))
            return {name.removeprefix(prefix): tensors[name] for name in names}

        folds = list(takewhile(lambda fold: f"checks.{fold}" in tensors, count()))
        pastes = {name: tensor.tolist() for name, tensor in below("pastes.").items()}
        pairs = zip(pastes.get("images", ()), pastes.get("regions", ()), strict=True)
        return cls(
            trained=tensors["trained"].numpy() if "trained" in tensors else None,
            inherited=tensors["inherited"].numpy() if "inherited" in tensors else NO_KEYS,
            validated=[tensors[f"checks.{fold}"].numpy() for fold in folds],
            fold_weights=[weights for fold in folds if (weights := below(f"folds.{fold}."))],
            pastes=[Paste(target, donor, tuple(region)) for (target, donor), region in pairs],
            anchored="anchored" in tensors,
            profile=below("drift."),
        )
