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
from partwise.decision.targets import Targets

KEPT = "On these images, the model meets the target that you set."
ERROR = Topic("max_error", "The error target", KEPT)
FALSE_ALARMS = Topic(
    "false_alarms",
    "False alarms",
    "These images agree with the rate that the threshold is set for.",
)
RECALL = Topic("min_recall", "The recall target", KEPT)
FAR_ABOVE = 2  # times the rate of false alarms to expect


def check_targets(
    decision: Decision, outputs: Outputs, labels: np.ndarray, groups: np.ndarray | None
) -> Iterator[Check]:
    def check(topic: Topic, wrong: np.ndarray, among: np.ndarray, limit: float, what: str) -> Check:
        return _check(topic, wrong[among], None if groups is None else groups[among], limit, what)

    targets = decision.targets
    truth, answers = decision.as_answers(labels), decision.answers(outputs.scores)
    if targets.false_alarms is not None:
        is_flagged, is_defect = answers @ decision.raises_alarm, truth @ decision.raises_alarm
        parts = None if groups is None else groups[~is_defect]
        yield _check_false_alarms(is_flagged[~is_defect], parts, targets)
    if targets.max_error is not None:
        wrong, accepted = ~decision.agrees(answers, truth), decision.reject_reasons(outputs) == ""
        yield check(ERROR, wrong, accepted, targets.max_error, "images that it decided alone")
    if targets.min_recall is not None:
        missed = ~(decision.equivalents(answers) | decision.handed_over(outputs))[
            :, decision.positive
        ]
        is_positive = truth[:, decision.positive]
        positives = f"'{targets.positive}' images"
        yield check(RECALL, missed, is_positive, 1 - targets.min_recall, positives)


def _check_false_alarms(
    is_flagged: np.ndarray, groups: np.ndarray | None, targets: Targets
) -> Check:
    """The rate is one to expect and no limit, so half of all samples are a little above it."""
    rate, negatives = targets.false_alarms, f"{targets.negative}s"
    assert rate is not None
    meaning, findings = f"More {negatives} may be flagged than you have planned for.", []
    if (alarms := count(is_flagged, groups)) is None:
        message = f"These images include no {negatives}, so false alarms were not tested."
        return FALSE_ALARMS.judge([Finding("concerns", message, meaning, MORE_IMAGES)], message)
    message = (
        f"The model flagged {out_of(alarms, len(is_flagged))} {negatives} (95% interval "
        f"{between(alarms)}). Its threshold is set for {percent(rate)}."
    )
    if alarms.interval[0] > FAR_ABOVE * rate:
        findings.append(Finding("fail", message, meaning, RECALIBRATE))
    elif alarms.interval[0] > rate:
        findings.append(Finding("concerns", message, meaning, RECALIBRATE))
    elif len(is_flagged) < max(FEWEST_IMAGES, 1 / rate):
        unsure = f"{message} These are too few {negatives} to confirm that rate."
        findings.append(Finding("concerns", unsure, meaning, MORE_IMAGES))
    return FALSE_ALARMS.judge(findings, message)


def _check(
    topic: Topic, wrong: np.ndarray, groups: np.ndarray | None, limit: float, what: str
) -> Check:
    meaning, findings = "Don't rely on the model to meet that target.", []
    if (errors := count(wrong, groups)) is None:
        message = f"There are no {what} to test the target on."
        return topic.judge([Finding("concerns", message, meaning, MORE_IMAGES)], message)
    message = (
        f"The model was wrong on {out_of(errors, len(wrong))} {what} (95% interval "
        f"{between(errors)}). Your target is at most {percent(limit)}."
    )
    if errors.interval[0] > limit:
        findings.append(Finding("fail", message, meaning, RECALIBRATE))
    elif errors.share > limit or len(wrong) < max(FEWEST_IMAGES, 1 / limit):
        unsure = f"{message} These images neither confirm the target nor rule it out."
        findings.append(Finding("concerns", unsure, meaning, MORE_IMAGES))
    return topic.judge(findings, message)
