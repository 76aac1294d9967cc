"""Which of the scored images a report shows, and in what order."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from partwise.decision.anomaly import Anomaly
from partwise.decision.base import Decision, Groups
from partwise.decision.palette import Palette

RIGHT, WARNED, UNWARNED, MISSED = range(4)  # An answer's gravity.


class Case(NamedTuple):
    """One scored image. A wrong answer is explained against the class `rival`."""

    position: int
    truth: str
    answer: str
    confidence: float | None  # None where it is no chance
    rival: int


@dataclass(frozen=True)
class Cases:
    """Every mistake and every image that was handed over is in one of the first four lists.

    A bad image is one that must not be missed, such as a defect. The surest mistakes come first.
    """

    missed: list[Case]  # bad images that passed
    wrong: list[Case]  # the other mistakes of which nobody was warned
    bad_handed_over: list[Case]  # the wrong guesses first
    others_handed_over: list[Case]
    mistakes: list[Case]  # all wrong guesses, the worst first
    found: list[Case]  # bad images that crossed a threshold, the faintest first
    good: list[Case]  # by that threshold, the least unusual first

    @classmethod
    def of(
        cls,
        decision: Decision,
        scores: np.ndarray,
        labels: np.ndarray,
        handed_over: np.ndarray,
        kinds: Groups = None,
    ) -> Self:
        """`handed_over` is N × C, since some of an image's labels may be and others not.

        `kinds` are the images' classes as the data name them, where some count as `unusual`.
        """
        truth, answers = decision.as_answers(labels), decision.answers(scores)
        is_bad = np.isin(decision.classes, Palette.of(decision).bad)
        losses = decision.losses(scores, truth)
        wrong = losses > 0
        unwarned = wrong & ~handed_over
        missed = unwarned & truth & is_bad
        if decision.multi_label:
            sureness = np.abs(truth - decision.probabilities(scores))
        else:
            missed &= ~(answers & is_bad).any(1, keepdims=True)
            sureness = np.broadcast_to(decision.confidences(scores)[:, None], scores.shape)
        gravity = wrong.astype(int) + unwarned + missed
        rivals = np.lexsort((losses, sureness, gravity))[:, -1]
        gravity, sureness, losses = (
            values[np.arange(len(scores)), rivals] for values in (gravity, sureness, losses)
        )
        has_chance = decision.is_calibrated & ~decision.says_unusual(answers)

        def cases(order: np.ndarray, is_chosen: np.ndarray) -> list[Case]:
            return [
                Case(
                    position,
                    decision.name_of(truth[position]) if kinds is None else str(kinds[position]),
                    decision.name_of(answers[position]),
                    float(sureness[position]) if has_chance[position] else None,
                    int(rivals[position]),
                )
                for position in order[is_chosen[order]].tolist()
            ]

        worst_first = np.lexsort((-losses, -sureness, -gravity))
        is_handed_over = handed_over.any(1) & (gravity < UNWARNED)
        has_bad, found, good = (truth & is_bad).any(1), [], []
        if isinstance(decision, Anomaly):
            rising = np.argsort(decision.unusualness(scores), kind="stable")
            found = cases(rising, has_bad & (gravity == RIGHT) & ~is_handed_over)
            good = cases(rising, ~has_bad)
        return cls(
            missed=cases(worst_first, gravity == MISSED),
            wrong=cases(worst_first, gravity == UNWARNED),
            bad_handed_over=cases(worst_first, is_handed_over & has_bad),
            others_handed_over=cases(worst_first, is_handed_over & ~has_bad),
            mistakes=cases(worst_first, gravity >= WARNED),
            found=found,
            good=good,
        )
