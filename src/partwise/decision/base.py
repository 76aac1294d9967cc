"""What every kind of decision does, and the part of it that they share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from types import ModuleType
from typing import Any, ClassVar, Literal, Self

import numpy as np

from partwise.core.errors import InputError
from partwise.core.notices import Notice
from partwise.core.outputs import Outputs, Part
from partwise.core.results import Explanation, Metrics, Prediction
from partwise.data.names import class_named
from partwise.decision.abstention import AMBIGUOUS, UNFAMILIAR, Abstention, Array, Margins
from partwise.decision.nulls import Null, Tail
from partwise.decision.rounding import Rounding
from partwise.decision.targets import Targets

FittedOn = Literal["out-of-fold", "held-out", "training"]
Groups = np.ndarray | None  # a name for each image, such as its patient or its kind of defect
LEAST_SCORE = 1e-7  # Shares out a row of zeros evenly.
FEWEST_GOOD = 4  # separate images, for a null distribution


@dataclass(frozen=True, kw_only=True)
class Decision(ABC):
    """Turns a network's scores into answers, with the user's targets and what was fitted to them.

    `scores` are N × C. `labels` are as a data set has them: N classes, or a mask of N × C. An
    answer is always a mask, so that code which uses one needn't ask which kind this is.
    """

    kind: ClassVar[str]
    multi_label: ClassVar[bool] = False

    classes: tuple[str, ...]
    targets: Targets = field(default_factory=Targets)
    abstention: Abstention = field(default_factory=Abstention)
    fitted_on: FittedOn = "training"
    images: int = 0  # that it was fitted on
    rounding: Rounding = field(default_factory=Rounding)
    # For judging many tiles at once. Formats before 4 have neither.
    nulls: tuple[Null, ...] = ()
    unfamiliarity: Tail | None = None  # of the held-out images: their familiarity, negated

    def __post_init__(self) -> None:
        named = {self.targets.positive, self.targets.normal, self.targets.alarm_class}
        if len(set(self.classes)) != len(self.classes) or not named <= {None, *self.classes}:
            raise ValueError("the classes must be distinct, and include those of the targets")

    # Classes

    @property
    def train_classes(self) -> tuple[str, ...]:
        """The classes that have training images, which are all but `unusual`."""
        return self.classes if self.targets.normal is None else self.classes[:-1]

    @property
    def normal(self) -> int | None:
        return self._position(self.targets.normal)

    @property
    def positive(self) -> int | None:
        return self._position(self.targets.positive)

    @property
    def flagged_classes(self) -> tuple[str, ...]:
        """Those that must not be missed, as far as the targets say."""
        return () if self.targets.positive is None else (self.targets.positive,)

    @property
    def raises_alarm(self) -> np.ndarray:
        """Whether each class is one of the `flagged_classes`."""
        return np.isin(self.classes, self.flagged_classes)

    def index(self, name: object) -> int:
        """Of the class that a user means."""
        return self.classes.index(class_named(str(name), self.classes))

    def require_one_label(self, what: str) -> None:
        if self.multi_label:
            message = (
                f"{what} works only with a model that gives each image one label, and this one is "
                "multi-label."
            )
            raise InputError(message, kind="multi_label")

    # Answers

    @abstractmethod
    def answers(self, scores: Array, xp: ModuleType = np) -> Array:
        """Whether each image gets each class: N × C."""

    @abstractmethod
    def leads(self, scores: np.ndarray) -> np.ndarray:
        """How far each score is above what it must beat: N × C."""

    @abstractmethod
    def alarm_scores(self, scores: np.ndarray, is_bad: np.ndarray) -> np.ndarray:
        """How strongly each image speaks for one of these classes. Above 0, it gets one.

        They are in log odds, since scores level off near 1, where rare images must still differ.
        """

    @abstractmethod
    def gaps(self, scores: np.ndarray, label: int, rival: int) -> np.ndarray:
        """What an explanation of this label against this rival adds up to, for each image."""

    @abstractmethod
    def losses(self, scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """N × C, and above 0 at each class that a wrong answer should be explained against."""

    @abstractmethod
    def name_of(self, answer: np.ndarray) -> str:
        """One image's answer as text."""

    @abstractmethod
    def answer_named(self, name: str) -> np.ndarray | None:
        """The right answer for an image with this label, or None if the model can't give it."""

    def as_answers(self, labels: np.ndarray) -> np.ndarray:
        return labels if labels.ndim == 2 else labels[:, None] == np.arange(len(self.classes))

    def equivalents(self, answers: Array, xp: ModuleType = np) -> Array:
        """Each answer with the classes that are as right as it is: N × C."""
        return answers

    def agrees(self, answers: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return np.asarray((self.equivalents(answers) == self.equivalents(truth)).all(axis=1))

    def is_right(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.agrees(self.answers(scores), self.as_answers(labels))

    def is_exact(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Whether each answer is the very label, which is what confidence is the chance of."""
        return np.asarray((self.answers(scores) == self.as_answers(labels)).all(axis=1))

    # Probabilities

    @property
    def is_calibrated(self) -> bool:
        """Whether probabilities are chances. Without any defect, there was nothing to fit to."""
        return self.normal is None or len(self.train_classes) > 1

    @abstractmethod
    def probabilities(self, scores: Array, xp: ModuleType = np) -> Array:
        """Each class's calibrated chance: N × C."""

    @abstractmethod
    def chance_of(self, answers: Array, chances: Array, xp: ModuleType = np) -> Array:
        """The chance that each image's whole answer is right, under these probabilities."""

    @abstractmethod
    def likeliest(self, chances: np.ndarray) -> np.ndarray:
        """The answers that these probabilities favour, whatever the thresholds."""

    @abstractmethod
    def log_loss(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """For each image."""

    @abstractmethod
    def uncertainty(self, scores: np.ndarray) -> np.ndarray:
        """How much a label would teach: 1 where two answers tie, and 0 where one is certain."""

    def confidences(self, scores: Array, xp: ModuleType = np) -> Array:
        return self.chance_of(self.answers(scores, xp), self.probabilities(scores, xp), xp)

    def label_chances(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The probabilities by which to judge these labels."""
        return np.asarray(self.probabilities(scores))

    def second_opinion(self, chances: np.ndarray, given: np.ndarray) -> np.ndarray:
        """The answers to suggest in place of the `given` ones, under `label_chances`."""
        return self.likeliest(chances)

    # Abstaining

    @abstractmethod
    def margins(self, scores: Array, xp: ModuleType = np) -> Margins:
        """What the reject rule looks at."""

    def is_ambiguous(self, scores: Array, xp: ModuleType = np) -> Array:
        return self.abstention.reject_margin(self.margins(scores, xp), xp) < 0

    def is_unfamiliar(self, scores: Array, familiarity: Array, xp: ModuleType = np) -> Array:
        return precise(familiarity) < self.abstention.min_familiarity

    def reject_reasons(self, outputs: Outputs) -> np.ndarray:
        """Why each image is handed to a person, or '' if it isn't."""
        ambiguous = np.where(self.is_ambiguous(outputs.scores), AMBIGUOUS, "")
        unfamiliar = self.is_unfamiliar(outputs.scores, outputs.familiarity)
        return np.where(unfamiliar, UNFAMILIAR, ambiguous)

    def says_unusual(self, answers: np.ndarray) -> np.ndarray:
        """Whether each of N × C answers is the label for a defect of no known kind."""
        return np.asarray(answers[:, len(self.train_classes) :].any(axis=1))

    def handed_over(self, outputs: Outputs) -> np.ndarray:
        """Whether a person is asked about each class of each image: N × C."""
        return np.broadcast_to(self.reject_reasons(outputs)[:, None] != "", outputs.scores.shape)

    def is_close_call(self, outputs: Outputs) -> np.ndarray:
        """For each image, whether `rounding` could change its answer or its reason to abstain."""
        answers, reasons = self.answers(outputs.scores), self.reject_reasons(outputs)
        is_close: np.ndarray = ~np.isfinite(outputs.scores.sum(1) + outputs.familiarity)
        for favoured, sign in product((answers, self.equivalents(answers)), (-1, 1)):
            moved = self.rounding.moved(outputs, favoured, sign)
            is_close |= (self.answers(moved.scores) != answers).any(1)
            is_close |= self.reject_reasons(moved) != reasons
        return is_close

    # Fitting and measuring

    @abstractmethod
    def calibrated(self, scores: np.ndarray, labels: np.ndarray, groups: Groups = None) -> Self:
        """With its probabilities fitted to these images."""

    def fit(
        self,
        outputs: Outputs,
        labels: np.ndarray,
        groups: np.ndarray,
        fitted_on: FittedOn,
        allowance: float = 0.0,
    ) -> tuple[Self, list[Notice]]:
        """Calibrated, and with a reject rule that keeps the targets. Notices say where it can't.

        `allowance` is the familiarity that an image may lose by being saved again.
        """
        from partwise.decision.thresholds import fit_abstention

        scores = outputs.scores
        fitted = replace(self, fitted_on=fitted_on, images=len(labels))
        fitted = fitted.calibrated(scores, labels, groups)
        abstention, notices = fit_abstention(
            self.targets,
            fitted.margins(scores),
            precise(outputs.familiarity),
            fitted.is_right(scores, labels),
            self.as_answers(labels)[:, self.positive or 0],
            groups,
            allowance,
        )
        fitted = replace(fitted, abstention=abstention)
        return fitted._with_nulls(outputs, labels, groups, allowance), notices

    def _with_nulls(
        self, outputs: Outputs, labels: np.ndarray, groups: np.ndarray, allowance: float
    ) -> Self:
        from partwise.decision.false_alarms import tail_of

        if self.fitted_on == "training":  # Those images score better than new ones.
            return replace(self, nulls=(), unfamiliarity=None)
        truth, handed_over, nulls = self.as_answers(labels), self.handed_over(outputs), []
        # Any class can be called the normal one later, when an image is tiled.
        cases = [(name, False) for name in self.train_classes if not self.multi_label]
        cases += [(name, True) for name in self.flagged_classes if self.normal is None]
        for name, is_bad in cases:
            column = self.classes.index(name)
            if not (rows := np.flatnonzero(truth[:, column] != is_bad)).size:
                continue
            bad_classes = (np.arange(len(self.classes)) == column) == is_bad
            tail = tail_of(self.alarm_scores(outputs.scores[rows], bad_classes), groups[rows])
            if tail.separate >= FEWEST_GOOD:
                nulls.append(Null(name, is_bad, tail, float(handed_over[rows, column].mean())))
        unfamiliarity = tail_of(allowance - precise(outputs.familiarity), groups)
        return replace(self, nulls=tuple(nulls), unfamiliarity=unfamiliarity)

    def metrics(
        self, outputs: Outputs, labels: np.ndarray, groups: Groups = None, kinds: Groups = None
    ) -> Metrics:
        """`kinds` are the images' classes as the data name them, where some count as `unusual`."""
        from partwise.decision.metrics import measure

        scores, truth = outputs.scores, self.as_answers(labels)
        return measure(
            self.classes,
            truth,
            np.where(self.is_right(scores, labels)[:, None], truth, self.answers(scores)),
            is_exact=self.is_exact(scores, labels),
            leads=self.leads(scores),
            confidences=self.confidences(scores),
            reject_reasons=self.reject_reasons(outputs),
            handed_over=self.handed_over(outputs),
            radii=outputs.radii,
            groups=groups,
        )

    # Results. `outputs` hold one image.

    def prediction(self, outputs: Outputs, path: str | None, model_id: str) -> Prediction:
        (scores,), (answer,) = outputs.scores, self.answers(outputs.scores)
        floored, reason = scores.clip(LEAST_SCORE), str(self.reject_reasons(outputs)[0])
        abstains = self.abstention.is_fitted  # A model of format 1 never does.
        return Prediction(
            path=path,
            model_id=model_id,
            label=self.name_of(answer),
            labels=self._names(answer),
            confidence=float(self.confidences(outputs.scores)[0]),
            scores=self._by_class(scores),
            class_probabilities=self._by_class(floored / floored.sum()),
            probabilities=self._by_class(self.probabilities(outputs.scores)[0]),
            rejected=bool(reason) if abstains else None,
            reject_reason=reason or None,
            # The references are stored rounded, so a cosine can come out slightly above 1.
            familiarity=min(outputs.familiarity.item(), 1.0) if abstains else None,
            certified_radius=None if outputs.radii is None else outputs.radii.item(),
            **self._prediction_fields(outputs.scores),
        )

    @abstractmethod
    def explanation(
        self, predicted: Prediction, outputs: Outputs, parts: Sequence[Part], against: int | None
    ) -> Explanation:
        """`outputs` were explained with this `against`."""

    @abstractmethod
    def sentence(self, why: Explanation) -> str:
        """The main reasons of one explanation, or of one of its `per_label`."""

    def terms(self, parts: Sequence[Part]) -> tuple[Part, ...]:
        """What each column of the contributions belongs to."""
        return tuple(parts)

    def graph_outputs(self, scores: Array, familiarity: Array, xp: ModuleType) -> dict[str, Array]:
        """What an ONNX file gives besides the network's own outputs."""
        rejected = self.is_ambiguous(scores, xp) | self.is_unfamiliar(scores, familiarity, xp)
        return {"confidence": self.confidences(scores, xp), "rejected": rejected}

    @abstractmethod
    def _prediction_fields(self, scores: np.ndarray) -> dict[str, Any]:
        """`runner_up`, `gap`, and the fields that only this kind fills in."""

    def _by_class(self, values: np.ndarray) -> dict[str, float]:
        return dict(zip(self.classes, values.tolist(), strict=True))

    def _names(self, mask: np.ndarray) -> tuple[str, ...]:
        return tuple(self.classes[label] for label in np.flatnonzero(mask))

    def _position(self, name: str | None) -> int | None:
        return None if name is None else self.classes.index(name)


def log_odds(scores: np.ndarray) -> np.ndarray:
    inside = scores.astype(float).clip(LEAST_SCORE, 1 - LEAST_SCORE)
    return np.asarray(np.log(inside / (1 - inside)))


def precise(values: Array) -> Array:
    """NumPy's in float64, in which thresholds are fitted. Tensors stay as the graph needs them."""
    return values.astype(float) if isinstance(values, np.ndarray) else values
