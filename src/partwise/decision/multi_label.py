"""Several labels to an image: each is a yes or no, by its own score and threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np

from partwise.core.notices import Notice
from partwise.core.outputs import Kind, Outputs, Part
from partwise.core.results import Explanation, Metrics, Prediction
from partwise.core.wording import quoted
from partwise.data.label_sets import labels_in, marked
from partwise.data.names import find_class
from partwise.decision.abstention import UNFAMILIAR, Array, Margins
from partwise.decision.anomaly import Anomaly
from partwise.decision.base import Decision, FittedOn, Groups, log_odds, precise
from partwise.decision.sentences import label_sentence
from partwise.decision.targets import Targets

UNFITTED = (0.5, 0.1, 0.0)  # A threshold where training puts it, a temperature and an offset.


@dataclass(frozen=True, kw_only=True)
class MultiLabel(Decision):
    """A label is given from its threshold up. Its log odds are
    (score − threshold) / temperature + offset.

    The reject rule measures each score's distance from its threshold in log odds, in which
    labels can be compared. One label that is too close to call hands the image over.
    """

    kind: ClassVar[str] = "multi-label"
    multi_label: ClassVar[bool] = True

    thresholds: tuple[float, ...] = ()
    temperatures: tuple[float, ...] = ()
    offsets: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        lengths = set(map(len, (self.thresholds, self.temperatures, self.offsets)))
        if lengths not in ({0}, {len(self.classes)}) or min(self.temperatures, default=1) <= 0:
            raise ValueError("each label needs a threshold, an offset and a positive temperature")

    @property
    def flagged_classes(self) -> tuple[str, ...]:
        return self.classes

    def answers(self, scores: Array, xp: ModuleType = np) -> Array:
        return self.leads(scores, xp) >= 0

    def leads(self, scores: Array, xp: ModuleType = np) -> Array:
        return scores - xp.asarray(self.thresholds, dtype=scores.dtype)

    def alarm_scores(self, scores: np.ndarray, is_bad: np.ndarray) -> np.ndarray:
        thresholds = np.array(self.thresholds)[is_bad]
        return np.asarray((log_odds(scores[:, is_bad]) - log_odds(thresholds)).max(1))

    def gaps(self, scores: np.ndarray, label: int, rival: int) -> np.ndarray:
        """A label's only rival is its threshold."""
        return np.asarray(self.leads(scores)[:, label])

    def losses(self, scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return np.asarray(self._distances(scores) * np.where(truth, -1, 1))

    def name_of(self, answer: np.ndarray) -> str:
        return marked(self.classes, answer)

    def answer_named(self, name: str) -> np.ndarray | None:
        known = [find_class(label, self.classes) for label in labels_in(name)]
        return None if None in known else np.array([label in known for label in self.classes])

    def probabilities(self, scores: Array, xp: ModuleType = np) -> Array:
        return (1 + xp.tanh(self._log_odds(scores, xp) / 2)) / 2  # A sigmoid that can't overflow.

    def chance_of(self, answers: Array, chances: Array, xp: ModuleType = np) -> Array:
        """It takes the labels' mistakes as independent."""
        return xp.where(answers, chances, 1 - chances).prod(1)

    def likeliest(self, chances: np.ndarray) -> np.ndarray:
        return chances > 0.5

    def second_opinion(self, chances: np.ndarray, given: np.ndarray) -> np.ndarray:
        """A label changes only if its threshold and even odds both say so.

        One that is hard to see is given below ½, so even odds alone would dispute most true ones.
        """
        at_threshold = 1 / (1 + np.exp(-np.array(self.offsets)))
        stays, is_added = chances >= at_threshold.clip(max=0.5), chances > at_threshold.clip(0.5)
        return np.asarray(np.where(given, stays, is_added))

    def log_loss(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return np.asarray(np.logaddexp(0, self._log_odds(scores) * np.where(labels, -1, 1)).sum(1))

    def uncertainty(self, scores: np.ndarray) -> np.ndarray:
        return np.asarray(1 - np.tanh(self.margins(scores).gaps / 2))

    def margins(self, scores: Array, xp: ModuleType = np) -> Margins:
        gaps = xp.amin(abs(precise(self._distances(scores, xp))), 1)
        over_positive = xp.amin(self._short_of_positive(scores, xp), 1)
        return Margins(xp.zeros_like(gaps), gaps, over_positive, self.confidences(scores, xp))

    def uncertain(self, scores: Array, xp: ModuleType = np) -> Array:
        """Which labels are too close to call: N × C.

        Where the whole answer is too unlikely, its least likely label is among them.
        """
        rule, chances = self.abstention, self.probabilities(scores, xp)
        chances = xp.where(self.answers(scores, xp), chances, 1 - chances)
        is_weakest = chances == xp.amin(chances, 1)[:, None]
        is_unlikely = is_weakest & (chances.prod(1) < rule.min_confidence)[:, None]
        is_close = abs(precise(self._distances(scores, xp))) < rule.min_gap
        return is_unlikely | is_close | (self._short_of_positive(scores, xp) < rule.min_lead)

    def handed_over(self, outputs: Outputs) -> np.ndarray:
        unfamiliar = self.is_unfamiliar(outputs.scores, outputs.familiarity)
        return np.asarray(self.uncertain(outputs.scores) | unfamiliar[:, None])

    def calibrated(self, scores: np.ndarray, labels: np.ndarray, groups: Groups = None) -> Self:
        from partwise.decision.calibration import fit_label

        fits = (
            fit_label(column, has_label) if 0 < has_label.mean() < 1 else UNFITTED
            for column, has_label in zip(scores.T, labels.T, strict=True)
        )
        thresholds, temperatures, offsets = zip(*fits, strict=True)
        return replace(self, thresholds=thresholds, temperatures=temperatures, offsets=offsets)

    def fit(
        self,
        outputs: Outputs,
        labels: np.ndarray,
        groups: np.ndarray,
        fitted_on: FittedOn,
        allowance: float = 0.0,
    ) -> tuple[Self, list[Notice]]:
        fitted, notices = super().fit(outputs, labels, groups, fitted_on, allowance)
        if unfitted := self._names((labels == labels[0]).all(axis=0)):
            message = (
                f"The validation images either all have or all lack {quoted(unfitted)}, so the "
                "model's probabilities for that can't be trusted. Add images with the label and "
                "images without it."
            )
            notices.insert(0, Notice("uncalibrated", message))
        return fitted, notices

    def metrics(
        self, outputs: Outputs, labels: np.ndarray, groups: Groups = None, kinds: Groups = None
    ) -> Metrics:
        from partwise.decision.metrics import with_label_figures

        shared = super().metrics(outputs, labels, groups)
        return with_label_figures(shared, self.leads(outputs.scores), labels)

    def explanation(
        self, predicted: Prediction, outputs: Outputs, parts: Sequence[Part], against: int | None
    ) -> Explanation:
        """Of each label that is given, uncertain or `against`, or else of the closest call."""
        (answer,), (distances,) = self.answers(outputs.scores), abs(self._distances(outputs.scores))
        notable = np.flatnonzero(answer | self.uncertain(outputs.scores)[0]).tolist()
        main = (
            min(notable or range(len(answer)), key=distances.item) if against is None else against
        )
        shown = sorted({main, *notable}, key=lambda label: (label != against, not answer[label]))
        each = {label: self._explained(label, predicted, outputs, parts) for label in shown}
        return Explanation(
            **vars(predicted),
            against=self._flipped(answer, main),
            margin=each[main].margin,
            sentence=" ".join(why.sentence for why in each.values()),
            evidence=each[main].evidence,
            per_label={self.classes[label]: why for label, why in each.items()},
        )

    def sentence(self, why: Explanation) -> str:
        return label_sentence(why)

    def graph_outputs(self, scores: Array, familiarity: Array, xp: ModuleType) -> dict[str, Array]:
        return super().graph_outputs(scores, familiarity, xp) | {
            "labels": self.answers(scores, xp),
            "probabilities": self.probabilities(scores, xp),
            "uncertain": self.uncertain(scores, xp),
        }

    def _prediction_fields(self, scores: np.ndarray) -> dict[str, Any]:
        closest = int(abs(self._distances(scores)).argmin())
        return {
            "runner_up": self._flipped(self.answers(scores)[0], closest),
            "gap": float(abs(self.leads(scores)[0, closest])),
            "uncertain": self._names(self.uncertain(scores)[0]),
        }

    def _explained(
        self, label: int, whole: Prediction, outputs: Outputs, parts: Sequence[Part]
    ) -> Explanation:
        """One label, as a choice between two classes such as 'rust' and 'no rust'."""
        name = self.classes[label]
        choice = Anomaly(classes=(name, f"no {name}"), targets=Targets(alarm_class=name))
        paired = _against_threshold(outputs, label, np.float32(self.thresholds[label]))
        is_handed_over = whole.reject_reason == UNFAMILIAR or name in (whole.uncertain or ())
        predicted = replace(
            choice.prediction(paired, whole.path, whole.model_id),
            rejected=is_handed_over,
            reject_reason=whole.reject_reason if is_handed_over else None,
            familiarity=whole.familiarity,
            decision=None,  # One label doesn't pass or fail a part.
        )
        why = choice.explanation(predicted, paired, parts, None)
        chance = float(self.probabilities(outputs.scores)[0, label])
        chances = dict(zip(choice.classes, (chance, 1 - chance), strict=True))
        return replace(
            why,
            confidence=chances[why.label],
            probabilities=chances,
            labels=(name,) if why.label == name else (),
            sentence=self.sentence(why),
        )

    def _distances(self, scores: Array, xp: ModuleType = np) -> Array:
        """The leads in log odds."""
        return self.leads(scores, xp) / xp.asarray(self.temperatures, dtype=scores.dtype)

    def _log_odds(self, scores: Array, xp: ModuleType = np) -> Array:
        return self._distances(scores, xp) + xp.asarray(self.offsets, dtype=scores.dtype)

    def _short_of_positive(self, scores: Array, xp: ModuleType = np) -> Array:
        """How far the positive label is below its threshold. All else is infinite: N × C."""
        distances = precise(self._distances(scores, xp))
        is_positive = xp.asarray([name == self.targets.positive for name in self.classes])
        return xp.where(is_positive & (distances < 0), -distances, np.inf)

    def _flipped(self, answer: np.ndarray, label: int) -> str:
        return self.name_of(answer ^ (np.arange(len(answer)) == label))


def _against_threshold(outputs: Outputs, label: int, threshold: np.float32) -> Outputs:
    """One label's outputs, with its threshold as a second class and as the last term.

    The terms then add up: score − threshold = Σ weight × (detection − ½) + (½ − threshold).
    """

    def appended(columns: np.ndarray | None, last: object) -> np.ndarray:
        assert columns is not None
        return np.concatenate([columns, np.full_like(columns[:, :1], last)], axis=1)

    assert outputs.contributions is not None
    terms = outputs.contributions[:, label]
    sign = 1 if outputs.scores[0, label] >= threshold else -1
    return Outputs(
        appended(outputs.scores[:, [label]], threshold),
        outputs.familiarity,
        contributions=sign * appended(terms, 0.5 - threshold),
        values=appended(outputs.values, abs(0.5 - threshold)),
        kinds=appended(outputs.kinds * (terms != 0), Kind.THRESHOLD),
        boxes=appended(outputs.boxes, 0),
    )
