"""An image's several labels, read out as one ordinary two-class answer for each."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from partwise.core.results import Explanation, Prediction
from partwise.data.label_sets import marked
from partwise.inference.alarm import Alarm
from partwise.inference.decision import NEVER
from partwise.inference.labelling import Labelling
from partwise.inference.record import Kind, Record
from partwise.inference.sentence import label_sentence

if TYPE_CHECKING:
    from partwise.inference.readout import Readout


@dataclass(frozen=True)
class LabelReadout:
    """Each method takes a record of one image."""

    readout: "Readout"
    labelling: Labelling

    def prediction(self, path: str | None, record: Record, shares: dict[str, float]) -> Prediction:
        readout, classes, scores = self.readout, self.readout.classes, record.scores
        given, closest = self.labelling.given(scores)[0], int(self._clarity(record).argmin())
        reasons, chances = readout.reject_reasons(record), self.labelling.probabilities(scores)
        assert reasons is not None
        return Prediction(
            path=path,
            model_id=readout.model_id,
            label=marked(classes, given),
            confidence=float(self.labelling.confidences(scores)[0]),
            scores=dict(zip(classes, scores[0].tolist(), strict=True)),
            class_probabilities=shares,
            runner_up=self._turned_round(given, closest),
            gap=float(abs(self.labelling.margins(scores)[0, closest])),
            rejected=bool(reasons[0]),
            reject_reason=str(reasons[0]) or None,
            probabilities=dict(zip(classes, chances[0].tolist(), strict=True)),
            familiarity=record.familiarity.item(),
            labels=tuple(compress(classes, given)),
            uncertain=tuple(compress(classes, readout.uncertain(scores)[0])),
        )

    def explanation(self, predicted: Prediction, record: Record, asked: int | None) -> Explanation:
        """Of an image with no label, it explains the one that came closest."""
        given, clarity = self.labelling.given(record.scores)[0], self._clarity(record)
        notable = np.flatnonzero(given | self.readout.uncertain(record.scores)[0]).tolist()
        main = min(notable or range(len(given)), key=clarity.item) if asked is None else asked
        shown = sorted({main, *notable}, key=lambda label: (label != asked, not given[label]))
        each = {label: self._of_label(label, predicted.path, record) for label in shown}
        return Explanation(
            **vars(predicted),
            against=self._turned_round(given, main),
            margin=each[main].margin,
            sentence=" ".join(one.sentence for one in each.values()),
            evidence=each[main].evidence,
            per_label={self.readout.classes[label]: one for label, one in each.items()},
        )

    def _of_label(self, label: int, path: str | None, record: Record) -> Explanation:
        """The label against its lack, whose score is the threshold."""
        readout, name, rule = self.readout, self.readout.classes[label], self.readout.rejection
        assert rule is not None
        assert record.contributions is not None
        threshold = np.float32(self.labelling.thresholds[label])
        temperature = self.labelling.temperatures[label]
        two_classes = replace(
            readout,
            classes=(name, f"no {name}"),
            calibration=replace(readout.calibration, temperature=temperature),
            rejection=replace(rule, min_score=NEVER, min_gap=rule.min_gap * temperature),
            alarm=Alarm(positive=0),
            labelling=None,
        )

        def with_threshold(columns: np.ndarray | None, last: object) -> np.ndarray:
            assert columns is not None
            return np.concatenate([columns, np.full_like(columns[:, :1], last)], axis=1)

        terms, sign = (
            record.contributions[:, label],
            1 if record.scores[0, label] >= threshold else -1,
        )
        own = Record(
            with_threshold(record.scores[:, [label]], threshold),
            record.familiarity,
            contributions=sign * with_threshold(terms, 0.5 - threshold),
            values=with_threshold(record.values, abs(0.5 - threshold)),
            kinds=with_threshold(record.kinds * (terms != 0), Kind.THRESHOLD),
            boxes=with_threshold(record.boxes, 0),
        )
        why = two_classes.explanation(path, own, None)
        chance = float(self.labelling.probabilities(record.scores)[0, label])
        chances = dict(zip(two_classes.classes, (chance, 1 - chance), strict=True))
        return replace(
            why,
            confidence=chances[why.label],
            probabilities=chances,
            labels=(name,) if why.label == name else (),
            sentence=label_sentence(why),
        )

    def _clarity(self, record: Record) -> np.ndarray:
        return np.asarray(abs(self.labelling.leads(record.scores)[0]))

    def _turned_round(self, given: np.ndarray, label: int) -> str:
        return marked(self.readout.classes, given ^ (np.arange(len(given)) == label))
