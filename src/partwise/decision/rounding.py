"""How far a low precision may move a model's outputs, which decides what is a close call."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from partwise.core.outputs import Outputs

LowPrecision = Literal["bfloat16", "int8"]

MEASURED_IMAGES = 20
SAFETY = 3  # times the largest error among those, since another image's may be larger
LEAST_ERROR = 0.02
MOST_CLOSE_CALLS = 0.4  # With more, computing them twice costs what the low precision saves.


@dataclass(frozen=True)
class Rounding:
    """The defaults are for a model that wasn't measured.

    They are about twice the largest errors that `benchmarks/engines.py errors` found on training
    images, for models of the default backbone.
    """

    precision: LowPrecision = "bfloat16"
    score_error: float = 0.05
    angle_error: float = LEAST_ERROR  # in radians. Familiarity is an angle's cosine.
    close_calls: float = 0.0  # as a share of the held-out images

    @classmethod
    def between(
        cls, rough: Outputs, exact: Outputs, precision: LowPrecision, min_familiarity: float
    ) -> "Rounding":
        """From a model's own outputs for some images, in this precision and in float32."""
        before, after = _angles(exact.familiarity), _angles(rough.familiarity)
        # An angle near 0 moves most, but that matters only if the limit is near 0 too.
        matters = np.maximum(before, after) >= _angles(min_familiarity) / 2
        scores, angles = rough.scores - exact.scores, (after - before)[matters]
        return cls(precision, _bound(scores), _bound(angles))

    @property
    def pays(self) -> bool:
        return self.close_calls <= MOST_CLOSE_CALLS

    def moved(self, outputs: Outputs, favoured: np.ndarray, sign: int) -> Outputs:
        """As if every error spoke for the `favoured` classes (N × C) or, at −1, against them."""
        scores = outputs.scores + sign * np.where(favoured, self.score_error, -self.score_error)
        angles = _angles(outputs.familiarity) - sign * self.angle_error
        # The references are rounded, so familiarity and its limit can be slightly above 1.
        return Outputs(scores, np.where(angles > 0, np.cos(angles.clip(max=np.pi)), np.inf))


def _angles(cosines: np.ndarray | float) -> np.ndarray:
    return np.asarray(np.arccos(np.clip(cosines, -1, 1)))


def _bound(errors: np.ndarray) -> float:
    largest = np.abs(np.nan_to_num(errors, nan=1)).max(initial=0)
    return max(LEAST_ERROR, round(SAFETY * float(largest), 3))
