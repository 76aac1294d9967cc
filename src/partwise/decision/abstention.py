"""The reject rule: when a model hands an image to a person."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

AMBIGUOUS, UNFAMILIAR = "ambiguous", "unfamiliar"
NEVER = -2.0  # Below any score, gap or cosine.

# A NumPy array or, where `xp` is torch, a tensor. With torch, the same code goes into the ONNX
# graph and has gradients for attacks.
Array = Any


class Margins(NamedTuple):
    """How clear each image's answer is."""

    best: Array  # the answer's score
    gaps: Array  # how far it is ahead of the next answer
    over_positive: Array  # how far it is ahead of the positive class; infinite if it has that
    confidence: Array  # the chance that it is right


@dataclass(frozen=True)
class Abstention:
    """An image below any of the minima is rejected. The defaults reject none."""

    min_familiarity: float = NEVER
    min_score: float = NEVER
    min_gap: float = NEVER
    min_lead: float = 0.0  # over the positive class
    min_confidence: float = NEVER
    paper_score: float = 0.4  # These two are only for comparing with the CBC paper's Table 2.
    paper_gap: float = 0.3

    @property
    def is_fitted(self) -> bool:
        return self != Abstention()

    def reject_margin(self, margins: Margins, xp: ModuleType = np) -> Array:
        """By how much each answer clears the rule. Below 0, it is ambiguous."""
        clear = xp.minimum(margins.best - self.min_score, margins.gaps - max(0.0, self.min_gap))
        clear = xp.minimum(clear, margins.confidence - self.min_confidence)
        return xp.minimum(clear, margins.over_positive - self.min_lead)
