"""What a model keeps of its training images to compare a batch with: numbers, and no names."""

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
    """Some images' figures, and how many separate images they are worth: a group counts as one."""

    values: np.ndarray
    separate: int

    def column(self, index: int) -> "Sample":
        return Sample(self.values[:, index], self.separate)


@dataclass(frozen=True)
class Profile:
    """`familiarity` and `labels` are what a model makes of images that it never trained on."""

    appearance: Sample
    familiarity: Sample
    labels: Sample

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

        def sample(name: str) -> Sample:
            values, separate = (tensors[f"{name}.{part}"] for part in ("values", "separate"))
            return Sample(values.numpy(), int(separate))

        if not tensors:
            return None
        return cls(sample("appearance"), sample("familiarity"), sample("labels"))


def _labels(decision: Decision, scores: np.ndarray) -> np.ndarray:
    """In a data set's form, which takes far less room than a mask if there are many classes."""
    return np.asarray(decision.answers(scores) if decision.multi_label else scores.argmax(axis=1))
