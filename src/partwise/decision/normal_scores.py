"""The good parts' scores that a model keeps, to say how rare a new score is."""

from dataclasses import dataclass

import numpy as np

from partwise.core.results import Rarity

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
        as_unusual = np.count_nonzero(np.array(self.scores) >= unusualness - ABOVE_THE_LIMIT / 2)
        return Rarity(int(as_unusual), len(self.scores))
