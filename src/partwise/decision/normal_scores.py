"""The good parts' scores that a model keeps, to say how rare a new score is."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from partwise.core.results import Rarity
from partwise.decision.abstention import Array

ABOVE_THE_LIMIT = 1e-5  # An image with exactly the limit's unusualness raises no alarm.


@dataclass(frozen=True)
class NormalScores:
    """The unusualness of good parts that the model never trained on, highest first.

    Images of one group score alike, so all of them are worth only `separate` independent ones.
    The statistics are in false_alarms.py, since they need SciPy and a prediction must not.
    """

    scores: tuple[float, ...]
    separate: int

    def __post_init__(self) -> None:
        if not 0 < self.separate <= len(self.scores):
            raise ValueError("the normal scores are worth between one and all of their number")

    def rarity(self, unusualness: float) -> Rarity:
        image = np.array([unusualness])
        return Rarity(self._as_unusual(image).item(), len(self.scores), self.shares(image).item())

    def shares(self, unusualness: Array, xp: ModuleType = np) -> Array:
        """For each image, the share of new good parts that are expected to be as unusual."""
        worth = self.separate / len(self.scores)
        return (worth * self._as_unusual(unusualness, xp) + 1) / (self.separate + 1)

    def _as_unusual(self, unusualness: Array, xp: ModuleType = np) -> Array:
        return (xp.asarray(self.scores) >= unusualness[:, None] - ABOVE_THE_LIMIT / 2).sum(1)
