"""The job of a model that raises an alarm: which classes do, and what a mistake may cost."""

from dataclasses import dataclass

import numpy as np

DEFAULT_FALSE_ALARMS = 0.05


@dataclass(frozen=True)
class Alarm:
    """Every class but `normal` raises it, or else only `positive`. Both are indices.

    A model with a normal class has one more class than it was taught: the last, `unusual`.
    """

    normal: int | None = None
    positive: int | None = None
    false_alarms: float | None = None
    miss_cost: float | None = None

    def raised_by(self, classes: int) -> np.ndarray:
        labels = np.arange(classes)
        return np.asarray(labels == self.positive if self.normal is None else labels != self.normal)

    def suspicion(self, scores: np.ndarray) -> np.ndarray:
        """How far each image (N × C) is past the threshold. Above 0, its label raises the alarm."""
        raised = self.raised_by(scores.shape[1])
        return np.asarray(scores[:, raised].max(axis=1) - scores[:, ~raised].max(axis=1))
