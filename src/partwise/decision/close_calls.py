"""Whether a small error in a network's outputs could change an answer."""

from dataclasses import replace

import numpy as np

from partwise.core.outputs import Outputs
from partwise.decision.base import Decision

SCORE_ERROR = 0.02
FAMILIARITY_ERROR = 0.01


def is_close_call(decision: Decision, outputs: Outputs) -> np.ndarray:
    """For each image, whether its label or its reason to abstain changes within those errors."""
    answers, reasons = decision.answers(outputs.scores), decision.reject_reasons(outputs)
    is_close = np.zeros(len(answers), bool)
    # At worst, the errors all speak for the answer and its equivalents, or all against them.
    for favoured in (answers, decision.equivalents(answers)):
        for sign in (-1, 1):
            scores = outputs.scores + sign * np.where(favoured, SCORE_ERROR, -SCORE_ERROR)
            familiarity = outputs.familiarity + sign * FAMILIARITY_ERROR
            moved = replace(outputs, scores=scores, familiarity=familiarity)
            is_close |= (decision.answers(scores) != answers).any(1)
            is_close |= decision.reject_reasons(moved) != reasons
    return is_close
