"""One class to an image, with a threshold between the classes that raise an alarm and the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np

from partwise.core.outputs import THRESHOLD, UNUSUAL_REGION, Outputs, Part
from partwise.core.results import Metrics, Prediction
from partwise.decision.abstention import Array
from partwise.decision.base import Groups, log_odds
from partwise.decision.normal_scores import NormalScores
from partwise.decision.single_label import SingleLabel

DECISIONS = ("pass", "fail", "review")  # An ONNX file gives their positions.


@dataclass(frozen=True, kw_only=True)
class Anomaly(SingleLabel):
    """Every class but the normal one raises the alarm, or else only the targets' `alarm_class`.

    With a normal class, the last class is `unusual`: a defect that the model has no name for.
    The threshold is part of the scores (see methods/anomaly), so the best class is the label.
    """

    kind: ClassVar[str] = "anomaly"

    normal_scores: NormalScores | None = None  # Formats before 4 didn't keep them.
    unusualness_range: tuple[float, float] | None = None  # nor the least and most that it can be

    @property
    def flagged_classes(self) -> tuple[str, ...]:
        if (alarm_class := self.targets.alarm_class) is not None:
            return (alarm_class,)
        return tuple(name for name in self.classes if name != self.targets.normal)

    def unusualness(self, scores: Array, xp: ModuleType = np) -> Array:
        """How far each image is past the threshold. Above 0, its label raises the alarm."""
        raises = xp.asarray(self.raises_alarm)
        flagged, other = (xp.amax(xp.where(side, scores, -np.inf), 1) for side in (raises, ~raises))
        return flagged - other

    def alarm_scores(self, scores: np.ndarray, is_bad: np.ndarray) -> np.ndarray:
        """The threshold is added to the good classes' scores, which therefore never near 0.

        So the log odds are those of the unusualness within its range. Otherwise even the grossest
        defect would have a low ceiling.
        """
        if self.unusualness_range is None or (is_bad != self.raises_alarm).any():
            return super().alarm_scores(scores, is_bad)
        least, most = self.unusualness_range
        odds = log_odds((np.r_[0, self.unusualness(scores.astype(float))] - least) / (most - least))
        return np.asarray(odds[1:] - odds[0])

    def answer_named(self, name: str) -> np.ndarray | None:
        answer = super().answer_named(name)
        if answer is None and self.normal is not None:
            return super().answer_named(self.classes[-1])
        return answer

    def equivalents(self, answers: Array, xp: ModuleType = np) -> Array:
        """A defect that is caught is no error, under whatever name."""
        return answers | (self._is_flagged(answers, xp)[:, None] & xp.asarray(self.raises_alarm))

    def uncertainty(self, scores: np.ndarray) -> np.ndarray:
        return np.where(self._is_unusual(scores), 1, super().uncertainty(scores))

    def label_chances(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Calling a defect unusual doesn't dispute its kind, so that chance goes to its label."""
        chances = super().label_chances(scores, labels)
        if self.normal is not None:
            defects = np.flatnonzero(labels != self.normal)
            chances[defects, labels[defects]] += chances[defects, -1]
            chances[defects, -1] = 0
        return chances

    def is_unfamiliar(self, scores: Array, familiarity: Array, xp: ModuleType = np) -> Array:
        """Never where the label is `unusual`, which already says so."""
        return super().is_unfamiliar(scores, familiarity, xp) & ~self._is_unusual(scores)

    def decisions(self, scores: Array, familiarity: Array, xp: ModuleType = np) -> Array:
        """For each image, a position in `DECISIONS`."""
        is_flagged = self._is_flagged(self.answers(scores, xp), xp)
        rejected = self.is_ambiguous(scores, xp) | self.is_unfamiliar(scores, familiarity, xp)
        return xp.where(rejected, 2, xp.where(is_flagged, 1, 0))

    def calibrated(self, scores: np.ndarray, labels: np.ndarray, groups: Groups = None) -> Self:
        from partwise.decision.false_alarms import normal_scores

        fitted, is_normal = super().calibrated(scores, labels, groups), ~self.raises_alarm[labels]
        groups = np.arange(len(labels)) if groups is None else groups
        kept = normal_scores(self.unusualness(scores)[is_normal], groups[is_normal])
        return replace(fitted, normal_scores=kept)

    def metrics(
        self, outputs: Outputs, labels: np.ndarray, groups: Groups = None, kinds: Groups = None
    ) -> Metrics:
        from partwise.decision.false_alarms import operating_points
        from partwise.decision.metrics import measure_detection

        scores, is_defect = outputs.scores, self.raises_alarm[labels]
        is_flagged, unusualness = self._is_flagged(self.answers(scores)), self.unusualness(scores)
        has_a_name = (labels < len(self.train_classes)) & (self.normal is not None)
        detection = measure_detection(
            is_defect=is_defect,
            is_flagged=is_flagged,
            is_rejected=self.reject_reasons(outputs) != "",
            has_own_name=self.is_exact(scores, labels)[is_defect & is_flagged & has_a_name],
            unusualness=unusualness,
            groups=groups,
            kinds=np.array(self.classes)[labels] if kinds is None else kinds,
        )
        kept, rate = self.normal_scores, self.targets.false_alarms
        return replace(
            super().metrics(outputs, labels, groups),
            detection=replace(detection, positive=self.targets.alarm_class),
            operating_points=operating_points(kept, rate, unusualness, is_defect) if kept else (),
            calibrated=self.is_calibrated,
        )

    def prediction(self, outputs: Outputs, path: str | None, model_id: str) -> Prediction:
        (decision,) = self.decisions(outputs.scores, outputs.familiarity)
        return replace(super().prediction(outputs, path, model_id), decision=DECISIONS[decision])

    def graph_outputs(self, scores: Array, familiarity: Array, xp: ModuleType) -> dict[str, Array]:
        outputs = super().graph_outputs(scores, familiarity, xp)
        outputs["decision"] = self.decisions(scores, familiarity, xp)
        if self.normal is not None:
            unusualness = self.unusualness(scores, xp)
            if self.normal_scores:
                outputs["rarity"] = self.normal_scores.shares(unusualness, xp)
            outputs["unusualness"] = unusualness
        return outputs

    def terms(self, parts: Sequence[Part]) -> tuple[Part, ...]:
        return (*parts, THRESHOLD) if self.normal is None else (*parts, UNUSUAL_REGION, THRESHOLD)

    def _prediction_fields(self, scores: np.ndarray) -> dict[str, Any]:
        if self.normal is None:
            return super()._prediction_fields(scores)
        past = float(self.unusualness(scores.astype(float))[0])
        return super()._prediction_fields(scores) | {
            "unusualness": past,
            "rarity": self.normal_scores and self.normal_scores.rarity(past),
            # No training image is `unusual`, so nothing says how often that label is right.
            "calibrated": self.is_calibrated and not self._is_unusual(scores).item(),
        }

    def _is_flagged(self, answers: Array, xp: ModuleType = np) -> Array:
        return (answers & xp.asarray(self.raises_alarm)).any(1)

    def _is_unusual(self, scores: Array) -> Array:
        return scores.argmax(1) == len(self.train_classes)
