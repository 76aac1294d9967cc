"""One class to an image: the one with the highest score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, ClassVar, Self, cast

import numpy as np

from partwise.core.outputs import Kind, Outputs, Part
from partwise.core.results import Box, Evidence, Explanation, Metrics, Prediction
from partwise.data.names import find_class
from partwise.decision.abstention import Array, Margins
from partwise.decision.base import Decision, Groups, log_odds, precise
from partwise.decision.sentences import sentence


@dataclass(frozen=True, kw_only=True)
class SingleLabel(Decision):
    """Probabilities are softmax(scores / temperature).

    The conformal set of `plausible` classes has the label, and any class with a probability of
    `min_plausible` or more.
    """

    kind: ClassVar[str] = "single-label"

    temperature: float = 1.0
    min_plausible: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.temperature > 0:
            raise ValueError("the calibration temperature must be positive")

    def answers(self, scores: Array, xp: ModuleType = np) -> Array:
        return scores.argmax(1)[:, None] == xp.arange(len(self.classes))

    def leads(self, scores: np.ndarray) -> np.ndarray:
        second, first = np.partition(scores, -2, axis=1)[:, -2:].T[:, :, None]
        return np.asarray(scores - np.where(scores == first, second, first))

    def alarm_scores(self, scores: np.ndarray, is_bad: np.ndarray) -> np.ndarray:
        return np.asarray(log_odds(scores[:, is_bad].max(1)) - log_odds(scores[:, ~is_bad].max(1)))

    def gaps(self, scores: np.ndarray, label: int, rival: int) -> np.ndarray:
        return np.asarray(scores[:, label] - scores[:, rival])

    def losses(self, scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
        is_wrong = ~self.agrees(self.answers(scores), truth)
        return np.where(truth & is_wrong[:, None], -self.leads(scores), 0)

    def name_of(self, answer: np.ndarray) -> str:
        return self.classes[answer.argmax()]

    def answer_named(self, name: str) -> np.ndarray | None:
        known = find_class(name, self.classes)
        return None if known is None else np.array([other == known for other in self.classes])

    def probabilities(self, scores: Array, xp: ModuleType = np) -> Array:
        odds = xp.exp(self._logits(scores, xp))
        return odds / odds.sum(1)[:, None]

    def chance_of(self, answers: Array, chances: Array, xp: ModuleType = np) -> Array:
        return xp.where(answers, chances, 0).sum(1)

    def likeliest(self, chances: np.ndarray) -> np.ndarray:
        return np.asarray(self.answers(chances))

    def log_loss(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        logits = self._logits(scores)
        return np.asarray(np.log(np.exp(logits).sum(1)) - logits[self.as_answers(labels)])

    def uncertainty(self, scores: np.ndarray) -> np.ndarray:
        return np.asarray(1 - self.leads(self.probabilities(scores)).max(1))

    def plausible(self, scores: np.ndarray) -> np.ndarray | None:
        """A mask of N × C."""
        if self.min_plausible is None:
            return None
        return np.asarray((self.probabilities(scores) >= self.min_plausible) | self.answers(scores))

    def margins(self, scores: Array, xp: ModuleType = np, answers: Array = None) -> Margins:
        """An attack asks about the wrong `answers` that it aims for."""
        answers, scores = self.answers(scores, xp) if answers is None else answers, precise(scores)
        best = xp.where(answers, scores, 0).sum(1)
        as_right = self.equivalents(answers, xp)  # A tie between these is no reason to ask anyone.
        behind = xp.where(as_right, np.inf, best[:, None] - scores)
        positive = self.positive
        over_positive = xp.full_like(best, np.inf) if positive is None else behind[:, positive]
        confidence = self.chance_of(as_right, self.probabilities(scores, xp), xp)
        return Margins(best, xp.amin(behind, 1), over_positive, confidence)

    def calibrated(self, scores: np.ndarray, labels: np.ndarray, groups: Groups = None) -> Self:
        from partwise.decision.calibration import fit_conformal_set, fit_temperature

        fitted = replace(self, temperature=fit_temperature(scores, labels), min_plausible=0.0)
        if self.fitted_on == "training":  # Those images are too easy to rule a class out.
            return fitted
        least = fit_conformal_set(fitted.probabilities(scores), labels, groups)
        return replace(fitted, min_plausible=least)

    def metrics(
        self, outputs: Outputs, labels: np.ndarray, groups: Groups = None, kinds: Groups = None
    ) -> Metrics:
        from partwise.decision.metrics import with_class_figures

        shared, scores = super().metrics(outputs, labels, groups), outputs.scores
        return with_class_figures(shared, scores, labels, self.plausible(scores), groups)

    def explanation(
        self, predicted: Prediction, outputs: Outputs, parts: Sequence[Part], against: int | None
    ) -> Explanation:
        rival = predicted.label if against is None else self.classes[against]
        rival = predicted.runner_up if rival == predicted.label else rival
        sides = self.classes.index(predicted.label), self.classes.index(rival)
        why = Explanation(
            **vars(predicted),
            against=rival,
            margin=predicted.scores[predicted.label] - predicted.scores[rival],
            sentence="",
            evidence=_evidence(outputs, self.terms(parts), sides),
        )
        return replace(why, sentence=self.sentence(why))

    def sentence(self, why: Explanation) -> str:
        return sentence(why)

    def _prediction_fields(self, scores: np.ndarray) -> dict[str, Any]:
        ranked, plausible = np.argsort(-scores[0], kind="stable"), self.plausible(scores)
        shortlist = () if plausible is None else ranked[plausible[0, ranked]]
        return {
            "runner_up": self.classes[ranked[1]],
            "gap": float(self.leads(precise(scores)).max()),
            "plausible": tuple(self.classes[label] for label in shortlist) or None,
        }

    def _logits(self, scores: Array, xp: ModuleType = np) -> Array:
        return (precise(scores) - xp.amax(scores, 1)[:, None]) / self.temperature


def _evidence(
    outputs: Outputs, terms: Sequence[Part], sides: tuple[int, int]
) -> tuple[Evidence, ...]:
    """The terms that either class uses, largest first. `sides` are the label and its rival."""

    def item(part: Part, kind: int, value: float, share: float, box: list[int]) -> Evidence:
        label, rival = sides
        was_trained = max(sides) < len(part.typical)  # `unusual` has no typical value.
        typical = (part.typical[label], part.typical[rival]) if was_trained else None
        place = cast(Box, tuple(box)) if any(box) else None
        found = Evidence(part.id, "", Kind(kind).name.lower(), value, share, place, typical=typical)
        return found.named_as(part)

    columns = (outputs.kinds, outputs.values, outputs.contributions, outputs.boxes)
    rows = zip(terms, *(np.asarray(column)[0].tolist() for column in columns), strict=True)
    items = (item(part, kind, *rest) for part, kind, *rest in rows if kind != Kind.UNUSED)
    return tuple(sorted(items, key=lambda item: -abs(item.contribution)))
