"""What a model keeps of its training images to compare a batch with: numbers, and no names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from partwise.core.examples import Examples
from partwise.inference.engine import Outputs
from partwise.inference.postprocessor import Postprocessor
from partwise.training.diagnostics.appearance import appearance

MOST_MEASURED = 300
MOST_SCORED = 2000
_PREFIX = "drift."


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
        postprocessor: Postprocessor,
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
            Sample(postprocessor.answers(outputs.scores), groups),
        )

    @classmethod
    def of_batch(
        cls, postprocessor: Postprocessor, measures: np.ndarray, outputs: Outputs, separate: int
    ) -> Self:
        columns = (measures, outputs.familiarity, postprocessor.answers(outputs.scores))
        return cls(*(Sample(values, separate) for values in columns))

    def to_tensors(self) -> dict[str, Tensor]:
        return {
            f"{_PREFIX}{name}.{part}": torch.tensor(value)
            for name, sample in vars(self).items()
            for part, value in vars(sample).items()
        }

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self | None:
        """None for a model that was saved without one."""

        def sample(name: str) -> Sample:
            values, separate = (
                tensors[f"{_PREFIX}{name}.{part}"] for part in ("values", "separate")
            )
            return Sample(values.numpy(), int(separate))

        if not any(name.startswith(_PREFIX) for name in tensors):
            return None
        return cls(sample("appearance"), sample("familiarity"), sample("labels"))
