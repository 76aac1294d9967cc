"""From a record to predictions and explanations in the user's terms."""

from collections import Counter
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, Self

import numpy as np

from partwise.core.errors import InputError
from partwise.core.results import Evidence, Explanation, Prediction
from partwise.data.dataset import Dataset
from partwise.data.label_sets import marked
from partwise.data.names import class_named
from partwise.data.normal import relabelled
from partwise.data.sources.options import TableOptions
from partwise.decision.anomaly import Alarm
from partwise.decision.base import (
    NEVER,
    Calibration,
    Rejection,
    confidences,
    plausible,
    probabilities,
    reject_reasons,
)
from partwise.decision.multi_label import Labelling
from partwise.decision.sentences import label_sentence, sentence
from partwise.inference.engine import Kind, Outputs
from partwise.inference.multilabel import LabelReadout

LEAST_SCORE = 1e-7  # Shares out a row of zeros evenly.


@dataclass(frozen=True)
class Part:
    """A component or concept. Its id is never reused."""

    id: int
    name: str
    whole_image: bool = False  # whether it depends on the whole image, and so has no box


@dataclass(frozen=True)
class TrainingSize:
    """How large the user's images were, each by the side of a square of its area."""

    typical: int
    largest: int

    @classmethod
    def of(cls, sizes: Counter[tuple[int, int]]) -> Self:
        sides = np.sqrt(np.prod(list(sizes), axis=1)).repeat(list(sizes.values()))
        return cls(round(np.median(sides)), round(sides.max()))


# These two have terms in an explanation, but can't be named or edited.
UNUSUAL_REGION, THRESHOLD = Part(-1, "unusual region"), Part(-2, "threshold")


@dataclass(frozen=True, kw_only=True)
class Postprocessor:
    """All that is needed of a model once it has run."""

    model_id: str
    classes: tuple[str, ...]
    parts: tuple[Part, ...]
    calibration: Calibration
    rejection: Rejection | None = None  # None in format 1
    training_size: TrainingSize | None = None  # None before format 3
    alarm: Alarm | None = None
    labelling: Labelling | None = None  # if an image may have several labels

    @property
    def multi_label(self) -> bool:
        return self.labelling is not None

    @property
    def normal(self) -> int | None:
        return None if self.alarm is None else self.alarm.normal

    @property
    def normal_class(self) -> str | None:
        return None if self.normal is None else self.classes[self.normal]

    @property
    def train_classes(self) -> tuple[str, ...]:
        """The classes that had training images."""
        return self.classes if self.normal is None else self.classes[:-1]

    @property
    def terms(self) -> tuple[Part, ...]:
        """What each column of a record's contributions belongs to."""
        if self.alarm is None:
            return self.parts
        return (*self.parts, *[UNUSUAL_REGION] * (self.normal is not None), THRESHOLD)

    def require_one_label(self, what: str, remedy: str = "") -> None:
        if self.multi_label:
            message = f"{what} needs a model with one label to an image, and this one has several."
            raise InputError(f"{message} {remedy}".strip(), kind="multi_label")

    def table_options(self, given: TableOptions | None) -> TableOptions:
        """Labelled images are read as they were in training."""
        return replace(given or TableOptions(), multi_label=self.multi_label)

    def labelled(self, dataset: Dataset) -> Dataset:
        """With a normal class, any class that the model doesn't know becomes `unusual`."""
        normal = self.normal_class
        return (
            dataset
            if normal in (None, dataset.normal)
            else relabelled(dataset, self.train_classes, normal)
        )

    def label(self, name: object) -> int:
        """The index of the class that a user means."""
        return self.classes.index(class_named(str(name), self.classes))

    def answers(self, scores: np.ndarray) -> np.ndarray:
        """In the form of a data set's labels."""
        return np.asarray(self.labelling.given(scores) if self.labelling else scores.argmax(axis=1))

    def right(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return np.asarray((self.answers(scores) == labels).reshape(len(labels), -1).all(axis=1))

    def name_of(self, answer: Any) -> str:
        return marked(self.classes, answer) if self.labelling else self.classes[int(answer)]

    def contest(self, scores: Any, xp: ModuleType = np) -> Any:
        """The scores that the reject rule sees."""
        return self.labelling.contest(scores, xp) if self.labelling else scores

    def uncertain(self, scores: Any, xp: ModuleType = np) -> Any:
        """Which of several labels are too close to call: N × C."""
        assert self.labelling is not None
        assert self.rejection is not None
        return abs(self.labelling.leads(scores, xp)) < self.rejection.min_gap

    def confidences(self, outputs: Outputs) -> np.ndarray:
        if self.labelling:
            return np.asarray(self.labelling.confidences(outputs.scores))
        return confidences(outputs.scores, self.calibration.temperature)

    def reject_reasons(self, outputs: Outputs) -> np.ndarray | None:
        rule, scores = self.rejection, self.contest(outputs.scores)
        familiarity = self.excused(scores, outputs.familiarity)
        return None if rule is None else reject_reasons(rule, scores, familiarity)

    def excused(self, scores: Any, familiarity: Any, xp: ModuleType = np) -> Any:
        """The familiarity that the reject rule sees: the label `unusual` already says it all."""
        return xp.where(scores.argmax(1) == len(self.train_classes), -NEVER, familiarity)

    def prediction(self, path: str | None, outputs: Outputs) -> Prediction:
        """For a record of one image."""
        (scores,), reasons = outputs.scores, self.reject_reasons(outputs)
        values, floored = scores.tolist(), scores.clip(LEAST_SCORE)
        shares = dict(zip(self.classes, (floored / floored.sum()).tolist(), strict=True))
        if self.labelling:
            return LabelReadout(self, self.labelling).prediction(path, outputs, shares)
        ranked = np.argsort(-scores, kind="stable")
        first, second = ranked[:2].tolist()
        chances = probabilities(outputs.scores, self.calibration.temperature)[0].tolist()
        likely = plausible(self.calibration, outputs.scores)
        shortlist = () if likely is None else ranked[likely[0, ranked]]
        return Prediction(
            path=path,
            model_id=self.model_id,
            label=self.classes[first],
            confidence=chances[first],
            scores=dict(zip(self.classes, values, strict=True)),
            class_probabilities=shares,
            runner_up=self.classes[second],
            gap=values[first] - values[second],
            rejected=None if reasons is None else bool(reasons[0]),
            reject_reason=None if reasons is None else str(reasons[0]) or None,
            certified_radius=None if outputs.radii is None else outputs.radii.item(),
            probabilities=dict(zip(self.classes, chances, strict=True)),
            plausible=tuple(self.classes[index] for index in shortlist) or None,
            familiarity=None if self.rejection is None else outputs.familiarity.item(),
            unusualness=self._unusualness(outputs),
            labels=(self.classes[first],),
        )

    def explanation(self, path: str | None, outputs: Outputs, against: int | None) -> Explanation:
        """For a record of one image, which was explained with this `against`."""
        predicted = self.prediction(path, outputs)
        if self.labelling:
            return LabelReadout(self, self.labelling).explanation(predicted, outputs, against)
        evidence = self._evidence(outputs)
        rival = predicted.label if against is None else self.classes[against]
        rival = predicted.runner_up if rival == predicted.label else rival
        return Explanation(
            **vars(predicted),
            against=rival,
            margin=predicted.scores[predicted.label] - predicted.scores[rival],
            sentence=sentence(predicted.label, rival, evidence, is_guess=bool(predicted.rejected)),
            evidence=evidence,
        )

    def renamed(self, explanation: Explanation) -> Explanation:
        """An earlier explanation, under the names that the parts have now.

        With several labels, it is that of one of them.
        """
        names = {part.id: part.name for part in (*self.terms, THRESHOLD)}
        evidence = tuple(replace(item, name=names[item.id]) for item in explanation.evidence)
        why, is_guess = replace(explanation, evidence=evidence), bool(explanation.rejected)
        words = sentence(why.label, why.against, evidence, is_guess=is_guess)
        return replace(why, sentence=label_sentence(why) if self.labelling else words)

    def _unusualness(self, outputs: Outputs) -> float | None:
        if self.alarm is None or self.normal is None:
            return None
        return float(self.alarm.suspicion(outputs.scores.astype(float))[0])

    def _evidence(self, outputs: Outputs) -> tuple[Evidence, ...]:
        kinds, values, contributions, boxes = (
            np.asarray(column)[0].tolist()
            for column in (outputs.kinds, outputs.values, outputs.contributions, outputs.boxes)
        )
        rows = zip(
            self.terms, map(Kind, kinds), values, contributions, map(tuple, boxes), strict=True
        )
        items = (
            Evidence(
                part.id,
                part.name,
                kind.name.lower(),
                value,
                share,
                box if any(box) else None,
                whole_image=part.whole_image,
            )
            for part, kind, value, share, box in rows
            if kind != Kind.UNUSED
        )
        return tuple(sorted(items, key=lambda item: -abs(item.contribution)))
