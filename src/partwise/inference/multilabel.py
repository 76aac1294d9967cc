"""An image's several labels, read out as one ordinary two-class answer for each."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from partwise.core.results import Explanation, Prediction
from partwise.data.label_sets import marked
from partwise.decision.anomaly import Alarm
from partwise.decision.base import NEVER
from partwise.decision.multi_label import Labelling
from partwise.decision.sentences import label_sentence
from partwise.inference.engine import Kind, Outputs

if TYPE_CHECKING:
    from partwise.inference.postprocessor import Postprocessor


@dataclass(frozen=True)
class LabelReadout:
    """Each method takes a record of one image."""

    postprocessor: "Postprocessor"
    labelling: Labelling

    def prediction(
        self, path: str | None, outputs: Outputs, shares: dict[str, float]
    ) -> Prediction:
        postprocessor, classes, scores = (
            self.postprocessor,
            self.postprocessor.classes,
            outputs.scores,
        )
        given, closest = self.labelling.given(scores)[0], int(self._clarity(outputs).argmin())
        reasons, chances = (
            postprocessor.reject_reasons(outputs),
            self.labelling.probabilities(scores),
        )
        assert reasons is not None
        return Prediction(
            path=path,
            model_id=postprocessor.model_id,
            label=marked(classes, given),
            confidence=float(self.labelling.confidences(scores)[0]),
            scores=dict(zip(classes, scores[0].tolist(), strict=True)),
            class_probabilities=shares,
            runner_up=self._turned_round(given, closest),
            gap=float(abs(self.labelling.margins(scores)[0, closest])),
            rejected=bool(reasons[0]),
            reject_reason=str(reasons[0]) or None,
            probabilities=dict(zip(classes, chances[0].tolist(), strict=True)),
            familiarity=outputs.familiarity.item(),
            labels=tuple(compress(classes, given)),
            uncertain=tuple(compress(classes, postprocessor.uncertain(scores)[0])),
        )

    def explanation(
        self, predicted: Prediction, outputs: Outputs, asked: int | None
    ) -> Explanation:
        """Of an image with no label, it explains the one that came closest."""
        given, clarity = self.labelling.given(outputs.scores)[0], self._clarity(outputs)
        notable = np.flatnonzero(given | self.postprocessor.uncertain(outputs.scores)[0]).tolist()
        main = min(notable or range(len(given)), key=clarity.item) if asked is None else asked
        shown = sorted({main, *notable}, key=lambda label: (label != asked, not given[label]))
        each = {label: self._of_label(label, predicted.path, outputs) for label in shown}
        return Explanation(
            **vars(predicted),
            against=self._turned_round(given, main),
            margin=each[main].margin,
            sentence=" ".join(one.sentence for one in each.values()),
            evidence=each[main].evidence,
            per_label={self.postprocessor.classes[label]: one for label, one in each.items()},
        )

    def _of_label(self, label: int, path: str | None, outputs: Outputs) -> Explanation:
        """The label against its lack, whose score is the threshold."""
        postprocessor, name, rule = (
            self.postprocessor,
            self.postprocessor.classes[label],
            self.postprocessor.rejection,
        )
        assert rule is not None
        assert outputs.contributions is not None
        threshold = np.float32(self.labelling.thresholds[label])
        temperature = self.labelling.temperatures[label]
        two_classes = replace(
            postprocessor,
            classes=(name, f"no {name}"),
            calibration=replace(postprocessor.calibration, temperature=temperature),
            rejection=replace(rule, min_score=NEVER, min_gap=rule.min_gap * temperature),
            alarm=Alarm(positive=0),
            labelling=None,
        )

        def with_threshold(columns: np.ndarray | None, last: object) -> np.ndarray:
            assert columns is not None
            return np.concatenate([columns, np.full_like(columns[:, :1], last)], axis=1)

        terms, sign = (
            outputs.contributions[:, label],
            1 if outputs.scores[0, label] >= threshold else -1,
        )
        own = Outputs(
            with_threshold(outputs.scores[:, [label]], threshold),
            outputs.familiarity,
            contributions=sign * with_threshold(terms, 0.5 - threshold),
            values=with_threshold(outputs.values, abs(0.5 - threshold)),
            kinds=with_threshold(outputs.kinds * (terms != 0), Kind.THRESHOLD),
            boxes=with_threshold(outputs.boxes, 0),
        )
        why = two_classes.explanation(path, own, None)
        chance = float(self.labelling.probabilities(outputs.scores)[0, label])
        chances = dict(zip(two_classes.classes, (chance, 1 - chance), strict=True))
        return replace(
            why,
            confidence=chances[why.label],
            probabilities=chances,
            labels=(name,) if why.label == name else (),
            sentence=label_sentence(why),
        )

    def _clarity(self, outputs: Outputs) -> np.ndarray:
        return np.asarray(abs(self.labelling.leads(outputs.scores)[0]))

    def _turned_round(self, given: np.ndarray, label: int) -> str:
        return marked(self.postprocessor.classes, given ^ (np.arange(len(given)) == label))
