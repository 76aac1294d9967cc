"""Whether the targets of training (`max_error`, `false_alarms`, `min_recall`) still hold."""

from collections.abc import Iterator

import numpy as np

from partwise.analysis.audit.checks.answers import FEWEST_IMAGES, MORE_IMAGES, RECALIBRATE
from partwise.analysis.audit.checks.verdict import Finding, Topic, between, out_of
from partwise.analysis.audit.results import Check
from partwise.core.outputs import Outputs
from partwise.core.wording import percent
from partwise.decision.base import Decision
from partwise.decision.metrics import count

KEPT = "These images agree with the promise that was made in training."
ERROR = Topic("max_error", "The promised error", KEPT)
FALSE_ALARMS = Topic(
    "false_alarms",
    "False alarms",
    "These images agree with the rate that the threshold is set for.",
)
RECALL = Topic("min_recall", "The promised recall", KEPT)
FAR_ABOVE = 2  # times the rate of false alarms to expect


def check_promises(
    decision: Decision, outputs: Outputs, labels: np.ndarray, groups: np.ndarray | None
) -> Iterator[Check]:
    def check(topic: Topic, wrong: np.ndarray, among: np.ndarray, limit: float, what: str) -> Check:
        return _check(topic, wrong[among], None if groups is None else groups[among], limit, what)

    targets = decision.targets
    truth, answers = decision.as_answers(labels), decision.answers(outputs.scores)
    if targets.false_alarms is not None:
        is_flagged, is_defect = answers @ decision.raises_alarm, truth @ decision.raises_alarm
        parts = None if groups is None else groups[~is_defect]
        yield check_false_alarms(is_flagged[~is_defect], parts, targets.false_alarms)
    if targets.max_error is not None:
        wrong, accepted = ~decision.agrees(answers, truth), decision.reject_reasons(outputs) == ""
        yield check(ERROR, wrong, accepted, targets.max_error, "images that it decided alone")
    if targets.min_recall is not None:
        missed = ~(decision.equivalents(answers) | decision.handed_over(outputs))[
            :, decision.positive
        ]
        is_positive = truth[:, decision.positive]
        yield check(RECALL, missed, is_positive, 1 - targets.min_recall, f"'{targets.positive}'")


def check_false_alarms(is_flagged: np.ndarray, groups: np.ndarray | None, rate: float) -> Check:
    """The rate is one to expect and no limit, so half of all samples are a little above it."""
    meaning, findings = "More good parts may fail than you have planned for.", []
    if (alarms := count(is_flagged, groups)) is None:
        message = "There are no normal images to count them on."
        return FALSE_ALARMS.judge([Finding("concerns", message, meaning, MORE_IMAGES)], message)
    message = (
        f"It flagged {out_of(alarms, len(is_flagged))} normal images (95% interval "
        f"{between(alarms)}), where {percent(rate)} are expected."
    )
    if alarms.interval[0] > FAR_ABOVE * rate:
        findings.append(Finding("fail", message, meaning, RECALIBRATE))
    elif alarms.interval[0] > rate:
        findings.append(Finding("concerns", message, meaning, RECALIBRATE))
    elif len(is_flagged) < max(FEWEST_IMAGES, 1 / rate):
        unsure = f"{message} That is too little to confirm it."
        findings.append(Finding("concerns", unsure, meaning, MORE_IMAGES))
    return FALSE_ALARMS.judge(findings, message)


def _check(
    topic: Topic, wrong: np.ndarray, groups: np.ndarray | None, limit: float, what: str
) -> Check:
    meaning, findings = "Don't rely on that promise.", []
    if (errors := count(wrong, groups)) is None:
        message = f"There are no {what} to test it on."
        return topic.judge([Finding("concerns", message, meaning, MORE_IMAGES)], message)
    message = (
        f"It was wrong on {out_of(errors, len(wrong))} {what} (95% interval {between(errors)}), "
        f"where at most {percent(limit)} was asked for."
    )
    if errors.interval[0] > limit:
        findings.append(Finding("fail", message, meaning, RECALIBRATE))
    elif errors.share > limit or len(wrong) < max(FEWEST_IMAGES, 1 / limit):
        unsure = f"{message} That is too little to confirm it."
        findings.append(Finding("concerns", unsure, meaning, MORE_IMAGES))
    return topic.judge(findings, message)
