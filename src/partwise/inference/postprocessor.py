"""From a network's outputs to predictions and explanations in the user's terms."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from partwise.core.outputs import THRESHOLD, Outputs, Part
from partwise.core.results import Explanation, Prediction
from partwise.data.camera import CameraRange
from partwise.decision.defects import find_defects
from partwise.decision.kinds import StoredDecision
from partwise.inference.engine import Engine, InputImage


@dataclass(frozen=True)
class TrainingSize:
    """The median and the largest size of the training images, as the square root of the area.

    `shape` is their median height and width, which formats before 4 didn't keep.
    """

    typical: int
    largest: int
    shape: tuple[int, int] | None = None

    @classmethod
    def of(cls, sizes: Counter[tuple[int, int]]) -> Self:
        each = np.repeat(list(sizes), list(sizes.values()), axis=0)
        sides, (width, height) = np.sqrt(each.prod(axis=1)), np.median(each, axis=0)
        return cls(round(np.median(sides)), round(sides.max()), (round(height), round(width)))


@dataclass(frozen=True, kw_only=True)
class Postprocessor:
    """All that is needed of a model once its network has run. `outputs` hold one image."""

    model_id: str
    parts: tuple[Part, ...]
    decision: StoredDecision
    training_size: TrainingSize | None = None
    cameras: CameraRange | None = None  # of the training images. Formats before 4 lack it.
    mm_per_pixel: float | None = None  # in the user's own image

    @property
    def classes(self) -> tuple[str, ...]:
        return self.decision.classes

    @property
    def expects_grey(self) -> bool:
        return self.cameras is not None and (self.cameras.is_grey or not self.cameras.sees_colour)

    @property
    def terms(self) -> tuple[Part, ...]:
        return self.decision.terms(self.parts)

    def prediction(self, path: str | None, outputs: Outputs) -> Prediction:
        """Its `defects` are None unless `outputs` have what it takes to outline them."""
        predicted = self.decision.prediction(outputs, path, self.model_id)
        if not outputs.has_outlines:
            return predicted
        if predicted.label not in self.decision.flagged_classes:
            return replace(predicted, defects=())
        return replace(predicted, defects=find_defects(outputs, self.classes, self.mm_per_pixel))

    def outputs_for_predictions(self, engine: Engine, images: Sequence[InputImage]) -> Outputs:
        """A model with a threshold lists defects, whose heat is part of the explanation."""
        if self.decision.targets.sets_threshold:
            return engine.explain(images, None)
        return engine.predict(images)

    def explanation(self, path: str | None, outputs: Outputs, against: int | None) -> Explanation:
        """`outputs` were explained with this `against`."""
        predicted = self.prediction(path, outputs)
        return self.decision.explanation(predicted, outputs, self.parts, against)

    def renamed(self, why: Explanation) -> Explanation:
        """An earlier explanation of one class or label, under the names that the parts have now."""
        parts = {part.id: part for part in (*self.terms, THRESHOLD)}
        why = replace(why, evidence=tuple(item.named_as(parts[item.id]) for item in why.evidence))
        return replace(why, sentence=self.decision.sentence(why))
