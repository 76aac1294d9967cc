"""The statistics of the training images that `drift` compares a batch with. They name no file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from partwise.core.examples import Examples
from partwise.core.outputs import Outputs
from partwise.decision.base import Decision
from partwise.training.diagnostics.appearance import appearance

MOST_MEASURED = 300
MOST_SCORED = 2000


@dataclass(frozen=True)
class Sample:
    """Figures for some images, and how many are independent: a group counts as one."""

    values: np.ndarray
    separate: int

    def column(self, index: int) -> "Sample":
        return Sample(self.values[:, index], self.separate)


@dataclass(frozen=True)
class Profile:
    """`familiarity` and `labels` are the model's outputs on images that it never trained on."""

    appearance: Sample
    familiarity: Sample
    labels: Sample

    def __post_init__(self) -> None:
        # The references are stored rounded, so a cosine can come out slightly above 1.
        clipped = Sample(self.familiarity.values.clip(max=1), self.familiarity.separate)
        object.__setattr__(self, "familiarity", clipped)

    @classmethod
    def of_training(
        cls,
        decision: Decision,
        training: Examples,
        unseen: Examples,
        outputs: Outputs,
        clusters: np.ndarray,
    ) -> Self:
        measured, scored = training.sample(MOST_MEASURED), torch.randperm(len(unseen))[:MOST_SCORED]
        outputs, groups = outputs[scored.numpy()], len(set(clusters[unseen[scored].rows]))
        return cls(
            Sample(appearance(measured).numpy(), len(set(clusters[measured.rows]))),
            Sample(outputs.familiarity, groups),
            Sample(_labels(decision, outputs.scores), groups),
        )

    @classmethod
    def of_batch(
        cls, decision: Decision, measures: np.ndarray, outputs: Outputs, separate: int
    ) -> Self:
        columns = (measures, outputs.familiarity, _labels(decision, outputs.scores))
        return cls(*(Sample(values, separate) for values in columns))

    def to_tensors(self) -> dict[str, Tensor]:
        return {
            f"{name}.{part}": torch.tensor(value)
            for name, sample in vars(self).items()
            for part, value in vars(sample).items()
        }

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self | None:
        """None for a model that was saved without one."""
        if not tensors:
            return None
        names = ("appearance", "familiarity", "labels")
        pairs = ((tensors[f"{name}.values"], tensors[f"{name}.separate"]) for name in names)
        return cls(*(Sample(values.numpy(), int(separate)) for values, separate in pairs))


def _labels(decision: Decision, scores: np.ndarray) -> np.ndarray:
    """Class indices, far smaller than a mask if classes are many. Several labels need the mask."""
    return np.asarray(decision.answers(scores) if decision.multi_label else scores.argmax(axis=1))
