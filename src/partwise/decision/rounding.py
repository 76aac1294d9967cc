"""How far a low precision may move a model's outputs, which decides what is a close call."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from partwise.core.outputs import Outputs

LowPrecision = Literal["bfloat16", "int8"]

MEASURED_IMAGES = 24
SAFETY = 3  # times the largest error among those. The largest of hundreds is about 1.5 times it.
LEAST_SCORE_ERROR = 0.02
ANGLE_ERRORS = {"bfloat16": 0.02, "int8": 0.05}  # in radians. Familiarity is an angle's cosine.
MOST_CLOSE_CALLS = 0.4  # With more, computing them twice costs what the low precision saves.


@dataclass(frozen=True)
class Rounding:
    """The defaults are for a model that wasn't measured.

    They are twice the largest errors that `benchmarks/engines.py errors` has found in any.
    """

    precision: LowPrecision = "bfloat16"
    score_error: float = 0.05
    close_calls: float = 0.0  # as a share of the held-out images

    @classmethod
    def between(cls, rough: Outputs, exact: Outputs, precision: LowPrecision) -> "Rounding":
        """From a model's own outputs for some images, in this precision and in float32."""
        largest = float(np.abs(rough.scores - exact.scores).max())
        return cls(precision, max(LEAST_SCORE_ERROR, round(SAFETY * largest, 3)))

    @property
    def pays(self) -> bool:
        return self.close_calls <= MOST_CLOSE_CALLS

    def moved(self, outputs: Outputs, favoured: np.ndarray, sign: int) -> Outputs:
        """As if every error spoke for the `favoured` classes (N × C) or, at −1, against them."""
        scores = outputs.scores + sign * np.where(favoured, self.score_error, -self.score_error)
        angles = np.arccos(outputs.familiarity.clip(-1, 1)) - sign * ANGLE_ERRORS[self.precision]
        return Outputs(scores, np.cos(angles.clip(0, np.pi)))
