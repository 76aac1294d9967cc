"""Whether confidence and the plausible classes can be taken at their word."""

import numpy as np

from partwise.analysis.audit.checks.answers import FEWEST_IMAGES, MORE_IMAGES, RECALIBRATE
from partwise.analysis.audit.checks.verdict import Finding, Topic, out_of
from partwise.analysis.audit.results import Check
from partwise.core.intervals import CONFIDENCE
from partwise.core.outputs import Outputs
from partwise.core.wording import counted, percent
from partwise.decision.abstention import UNFAMILIAR
from partwise.decision.base import Decision

MISCALIBRATED_FROM = 0.05

CONFIDENCES = Topic(
    "confidence",
    "Confidence",
    "An answer with 90% confidence is right about nine times in ten, or more often.",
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
        images = counted(int((~claims).sum()), "unfamiliar or unusual image")
        left_out = f" This leaves out {images}, for which the model claims no confidence."
    if claims.sum() < FEWEST_IMAGES:
        message = f"There are too few images to test confidence: {claims.sum()}.{left_out}"
        return CONFIDENCES.judge([Finding("concerns", message, UNRELIABLE, MORE_IMAGES)], message)

    if left_out:
        of_all = percent(decision.metrics(outputs, labels, groups).calibration_error)
        left_out += f" `evaluate` and the report count every image, which here gives {of_all}."
    scores, labels = outputs.scores[claims], labels[claims]
    groups = None if groups is None else groups[claims]
    metrics = decision.metrics(outputs[claims], labels, groups)
    # Confidence is in the very label, while accuracy takes a caught defect under any name.
    overclaimed = decision.confidences(scores).mean() - decision.is_exact(scores, labels).mean()
    message = (
        f"Confidence is off by {percent(metrics.calibration_error)} on average (the calibration "
        f"error), and is mostly too {'high' if overclaimed > 0 else 'low'}.{left_out}"
    )
    findings = []
    if (metrics.calibration_error + overclaimed) / 2 > MISCALIBRATED_FROM:
        cause, remedy = "", RECALIBRATE
        if untaught := _misnamed_new_kinds(decision, scores, labels):
            cause = f" The model took {counted(untaught, 'defect')} of new kinds for known kinds."
            remedy = "Train with a few defects of the new kinds, or rely only on pass and fail."
        findings.append(Finding("concerns", message + cause, UNRELIABLE, remedy))
    if held := metrics.plausible_coverage:
        images = f"{out_of(held, metrics.images)} images"
        sets = f"The list of plausible classes held the right class for {images}"
        message += f" {sets}."
        if held.interval[1] < CONFIDENCE:
            too_few = f"{sets}, but should for {CONFIDENCE:.0%}."
            findings.append(Finding("concerns", too_few, UNRELIABLE, RECALIBRATE))
    return CONFIDENCES.judge(findings, message)


def _misnamed_new_kinds(decision: Decision, scores: np.ndarray, labels: np.ndarray) -> int:
    """Defects that were rightly flagged, but are of a kind for which the model has no name."""
    is_new_kind = decision.says_unusual(decision.as_answers(labels))
    return int((is_new_kind & decision.is_right(scores, labels)).sum())
