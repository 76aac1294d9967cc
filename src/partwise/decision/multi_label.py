"""Several labels to an image: each is a yes or no, by its own score and threshold."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Labelling:
    """A label is given from its threshold up, where its log odds are its offset.

    Each method takes scores of N × C. With torch as `xp`, it goes into the ONNX graph.
    """

    thresholds: tuple[float, ...]
    temperatures: tuple[float, ...]
    offsets: tuple[float, ...]

    def __post_init__(self) -> None:
        is_whole = len(self.thresholds) == len(self.temperatures) == len(self.offsets)
        if not (is_whole and min(self.temperatures) > 0):
            raise ValueError("each label needs a threshold, an offset and a positive temperature")

    def margins(self, scores: Any, xp: ModuleType = np) -> Any:
        return scores - xp.asarray(self.thresholds, dtype=scores.dtype)

    def given(self, scores: Any, xp: ModuleType = np) -> Any:
        return self.margins(scores, xp) >= 0

    def leads(self, scores: Any, xp: ModuleType = np) -> Any:
        """The margins in log odds, in which labels can be compared."""
        return self.margins(scores, xp) / xp.asarray(self.temperatures, dtype=scores.dtype)

    def log_odds(self, scores: Any, xp: ModuleType = np) -> Any:
        return self.leads(scores, xp) + xp.asarray(self.offsets, dtype=scores.dtype)

    def probabilities(self, scores: Any, xp: ModuleType = np) -> Any:
        return (1 + xp.tanh(self.log_odds(scores, xp) / 2)) / 2  # A sigmoid that can't overflow.

    def confidences(self, scores: Any, xp: ModuleType = np) -> Any:
        """The chance that every label is right, if their mistakes are independent."""
        chances = self.probabilities(scores, xp)
        return xp.where(self.given(scores, xp), chances, 1 - chances).prod(1)

    def contest(self, scores: Any, xp: ModuleType = np) -> Any:
        """The answer against the same with its closest call turned round, in log odds: N × 2.

        As the scores of two classes, they let the usual reject rule judge a whole image.
        """
        closest = xp.amin(abs(self.leads(scores, xp)), 1)
        return xp.stack([xp.zeros_like(closest), -closest], 1)
