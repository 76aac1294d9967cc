"""Whether confidence and the plausible classes can be taken at their word."""

import numpy as np

from partwise.analysis.audit.checks.answers import FEWEST_IMAGES, MORE_IMAGES, RECALIBRATE
from partwise.analysis.audit.checks.verdict import Finding, Topic, out_of
from partwise.analysis.audit.results import Check
from partwise.core.intervals import CONFIDENCE
from partwise.core.outputs import Outputs
from partwise.core.wording import counted
from partwise.decision.abstention import UNFAMILIAR
from partwise.decision.base import Decision

MISCALIBRATED_FROM = 0.05

CONFIDENCES = Topic(
    "confidence",
    "Confidence",
    "An answer given with 90% is right about nine times in ten, or more often.",
)
UNRELIABLE = "Don't act on the confidence of a single answer."


def check_confidence(
    decision: Decision, outputs: Outputs, labels: np.ndarray, groups: np.ndarray | None
) -> Check:
    """Only overconfidence can mislead a person, so only that part of the error is judged.

    An answer that says `unfamiliar` or `unusual` claims no confidence, so it is left out.
    """
    is_unusual = decision.says_unusual(decision.answers(outputs.scores))
    claims = (decision.reject_reasons(outputs) != UNFAMILIAR) & ~is_unusual
    left_out = ""
    if not claims.all():
        answers = counted(int((~claims).sum()), "answer")
        left_out = f" That leaves out {answers} for images that it says are new to it."
    if claims.sum() < FEWEST_IMAGES:
        message = f"Confidence can't be tested on {counted(int(claims.sum()), 'image')}.{left_out}"
        return CONFIDENCES.judge([Finding("concerns", message, UNRELIABLE, MORE_IMAGES)], message)

    scores, labels = outputs.scores[claims], labels[claims]
    groups = None if groups is None else groups[claims]
    metrics = decision.metrics(outputs[claims], labels, groups)
    # Confidence is in the very label, while accuracy takes a caught defect under any name.
    overclaimed = decision.confidences(scores).mean() - decision.is_exact(scores, labels).mean()
    side = "too sure" if overclaimed > 0 else "too modest"
    points = 100 * metrics.calibration_error
    message = f"Confidence is off by {points:.1f} points on average, mostly {side}."
    findings = []
    if (metrics.calibration_error + overclaimed) / 2 > MISCALIBRATED_FROM:
        cause, remedy = "", RECALIBRATE
        if untaught := _misnamed_new_kinds(decision, scores, labels):
            cause = (
                f" It gave a known defect's name to {counted(untaught, 'defect')} of other kinds."
            )
            remedy = "Train with a few defects of those kinds, or go by pass and fail alone."
        findings.append(Finding("concerns", message + cause, UNRELIABLE, remedy))
    if held := metrics.plausible_coverage:
        images = f"{out_of(held, metrics.images)} images"
        sets = f"Its list of plausible classes held the right one for {images}"
        message += f" {sets}."
        if held.interval[1] < CONFIDENCE:
            findings.append(Finding("concerns", f"{sets}, not 95%.", UNRELIABLE, RECALIBRATE))
    return CONFIDENCES.judge(findings, message + left_out)


def _misnamed_new_kinds(decision: Decision, scores: np.ndarray, labels: np.ndarray) -> int:
    """Defects that were rightly flagged, but are of a kind for which the model has no name."""
    is_new_kind = decision.says_unusual(decision.as_answers(labels))
    return int((is_new_kind & decision.is_right(scores, labels)).sum())
