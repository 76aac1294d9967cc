"""Whether what was asked of the reject rule and the threshold holds on these images."""

from collections.abc import Iterator

import numpy as np

from partwise.analysis.audit.checks.answers import FEWEST_IMAGES, MORE_IMAGES, RECALIBRATE
from partwise.analysis.audit.checks.verdict import Finding, Topic, between, out_of
from partwise.analysis.audit.results import Check
from partwise.core.wording import percent
from partwise.decision.counting import count
from partwise.inference.engine import Outputs
from partwise.inference.postprocessor import Postprocessor

KEPT = "These images agree with the promise that was made in training."
ERROR = Topic("max_error", "The promised error", KEPT)
FALSE_ALARMS = Topic("false_alarms", "The promised false alarms", KEPT)
RECALL = Topic("min_recall", "The promised recall", KEPT)


def check_promises(
    postprocessor: Postprocessor, outputs: Outputs, labels: np.ndarray, groups: np.ndarray | None
) -> Iterator[Check]:
    if postprocessor.rejection is None:
        return
    policy, accepted = postprocessor.rejection.policy, postprocessor.reject_reasons(outputs) == ""
    missed = accepted & ~postprocessor.right(outputs.scores, labels)

    def check(topic: Topic, among: np.ndarray, limit: float, what: str) -> Check:
        own = None if groups is None else groups[among]
        return _check(topic, missed[among], own, limit, what)

    if (alarm := postprocessor.alarm) and alarm.false_alarms is not None:
        is_normal = ~alarm.raised_by(len(postprocessor.classes))[labels]
        raised = alarm.suspicion(outputs.scores)[is_normal] > 0
        own = None if groups is None else groups[is_normal]
        yield _check(FALSE_ALARMS, raised, own, alarm.false_alarms, "normal images")
    if policy.max_error is not None:
        yield check(ERROR, np.asarray(accepted), policy.max_error, "images that it decided alone")
    if policy.positive is not None and policy.min_recall is not None:
        what = f"'{postprocessor.classes[policy.positive]}'"
        yield check(RECALL, labels == policy.positive, 1 - policy.min_recall, what)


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
