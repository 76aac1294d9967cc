"""Checks of the model's answers: its misses and its abstentions."""

from collections.abc import Iterator

import numpy as np

from partwise.analysis.audit.checks.verdict import Finding, Topic, between, out_of
from partwise.analysis.audit.results import Check
from partwise.core.intervals import share_interval
from partwise.core.results import Count, DetectionMetrics, Metrics
from partwise.core.wording import Nouns, argument, counted, percent, quoted, some
from partwise.decision.targets import Targets

TOLERATED_MISSES = 0.1  # Of a class's images.
TOO_MANY_MISSES = 0.2  # A class fails if it is surely above this, and passes only if surely below.
MOSTLY = 0.5
TOLERATED_HANDING_OVER = 0.15
FEWEST_IMAGES = 30
BEHIND_BY = 0.2
FEWEST_IN_GROUP = 5

CLASSES = Topic(
    "classes",
    "Misses in each class",
    f"With 95% confidence, the model misses under {TOO_MANY_MISSES:.0%} of each class. That is a "
    "low bar, so check that the rates in the table below are good enough for you.",
)
FALSE_LABELS = Topic(
    "false_labels",
    "Labels given wrongly",
    f"Each label is right at least {1 - TOO_MANY_MISSES:.0%} of the times that it is given.",
)
HANDED_OVER = Topic(
    "handed_over", "Work left to a person", "Somebody must look at that share of the images."
)
GROUPS = Topic("groups", "Weak groups", "No patient, part or site gets clearly worse answers.")

MORE_IMAGES = "Test on more labelled images, from more parts or patients."
RECALIBRATE = "Train again with images from where the model will be used."


def check_answers(metrics: Metrics, targets: Targets) -> Iterator[Check]:
    if metrics.detection:
        yield check_defects(metrics.detection)
    else:
        yield check_classes(metrics, has_recall_target=targets.min_recall is not None)
    if metrics.multi_label:
        yield check_false_labels(metrics)
    yield check_handing_over(metrics, targets.normal)
    yield from check_groups(metrics)


def check_classes(metrics: Metrics, *, has_recall_target: bool = False) -> Check:
    per_class = metrics.per_class
    misses = {name: figures.missed for name, figures in per_class.items() if figures.missed}
    ranked = sorted(misses, key=lambda name: -misses[name].interval[0])
    surely, often, unsure = list[str](), list[str](), list[str]()
    for name in ranked:
        missed = misses[name]
        fraction = out_of(missed, per_class[name].images)
        if missed.interval[0] > TOO_MANY_MISSES:
            surely.append(f"{fraction} '{name}'")
        elif missed.share > TOLERATED_MISSES:
            often.append(f"{fraction} '{name}'")
        elif missed.interval[1] > TOO_MANY_MISSES:
            unsure.append(f"'{name}' (missed on {fraction})")
    unsure += [f"'{name}' (no image)" for name in metrics.classes if name not in misses]

    meaning = "Such images get a wrong label, and nobody is asked to look at them."
    remedy = "Train with more images of these classes."
    if not has_recall_target:
        remedy += (
            f" If one of them must not be missed, name it with {argument('positive')} and set "
            f"{argument('min_recall')}, which hands its close calls to a person."
        )
    if metrics.multi_label:
        meaning = "Such images go without that label, and nobody is asked to look for it."
    findings = []
    if surely:
        findings.append(Finding("fail", f"The model missed {some(surely, 4)}.", meaning, remedy))
    if often:
        message = f"{'It also' if surely else 'The model'} missed {some(often, 4)}."
        findings.append(Finding("concerns", message, meaning, remedy))
    if unsure:
        message = f"There are too few independent images to judge {some(unsure, 4)}."
        meaning = f"With so few images, the true miss rate could be above {TOO_MANY_MISSES:.0%}."
        findings.append(Finding("concerns", message, meaning, MORE_IMAGES))
    findings += _seldom_right(metrics)
    if not misses:  # With several labels, no image need have any.
        return CLASSES.judge(findings, "")
    name = max(misses, key=lambda name: misses[name].share)
    worst = f"'{name}', with {out_of(misses[name], per_class[name].images)} images"
    otherwise = f"The most missed class is {worst} (95% interval {between(misses[name])})."
    return CLASSES.judge(findings, otherwise if misses[name].images else "No image was missed.")


def check_false_labels(metrics: Metrics) -> Check:
    """With several labels, a false positive is no other label's miss, so it needs this check."""
    precisions = [(name, figures.precision) for name, figures in metrics.per_class.items()]
    given = {name: precision for name, precision in precisions if precision is not None}
    ranked = sorted(given, key=given.__getitem__)
    texts = [f"'{name}' ({percent(given[name])})" for name in ranked]
    weak = texts[: sum(precision < 1 - TOO_MANY_MISSES for precision in given.values())]
    finding = Finding(
        "concerns",
        f"These labels are often given wrongly (precision in brackets): {some(weak, 4)}.",
        "Have a person confirm those labels before anything is done about them.",
        "Check whether your images lack those labels by mistake. If not, train with more "
        "look-alike images that don't have them.",
    )
    otherwise = "The model gave no label to any image."
    if texts:
        otherwise = f"The label with the lowest precision is {texts[0]}."
    return FALSE_LABELS.judge([finding] if weak else [], otherwise)


def check_defects(detection: DetectionMetrics) -> Check:
    """For an anomaly model, a defect counts as found even under another defect's name."""
    positives, negatives = (f"{noun}s" for noun in Nouns.of(detection.positive))
    passing = f"under {TOO_MANY_MISSES:.0%} of {positives} like these pass as {negatives}"
    topic = Topic("defects", f"Missed {positives}", f"With 95% confidence, {passing}.")
    meaning, findings = f"Such {positives} pass as {negatives}.", []
    if (missed := detection.missed) is None:
        message = f"These images include no {positives}, so detection was not tested."
        meaning, remedy = f"The model may miss real {positives}.", f"Test on {positives} too."
        return topic.judge([Finding("concerns", message, meaning, remedy)], message)
    per_kind = detection.per_kind
    kinds = [f"{n - found} of {n} '{kind}'" for kind, (found, n) in per_kind.items() if found < n]
    message = f"The model missed {out_of(missed, detection.defects)} {positives}"
    which = f": {some(kinds, 4)}" if kinds and len(per_kind) > 1 else ""
    message += f" (95% interval {between(missed)}){which}."
    remedy = (
        f"Lower the threshold, with `edit` and a higher {argument('false_alarms')}. Or train with "
        f"more {positives} like those that were missed."
    )
    is_blind = any(n >= FEWEST_IN_GROUP and found < MOSTLY * n for found, n in per_kind.values())
    if missed.interval[0] > TOO_MANY_MISSES:
        findings.append(Finding("fail", message, meaning, remedy))
    elif missed.share > TOLERATED_MISSES or is_blind:
        findings.append(Finding("concerns", message, meaning, remedy))
    elif missed.interval[1] > TOO_MANY_MISSES:
        meaning = f"With so few, the true miss rate could be above {TOO_MANY_MISSES:.0%}."
        doubt = f"There are too few {positives} to be sure. {message}"
        findings.append(Finding("concerns", doubt, meaning, MORE_IMAGES))
    return topic.judge(findings, message)


def _seldom_right(metrics: Metrics) -> Iterator[Finding]:
    """Classes that are mostly wrong, but have few misses because the model hands them over."""
    names = [
        f"'{name}' (right on {round(figures.images * right):,} of {figures.images:,})"
        for name, figures in metrics.per_class.items()
        if figures.missed and (right := figures.sensitivity) is not None
        if right < MOSTLY and figures.missed.interval[0] <= TOO_MANY_MISSES
    ]
    if names:
        message = f"The model's best guess is mostly wrong for {some(names, 4)}."
        remedy = "Check the labels of those classes, and train with more images of them."
        yield Finding("concerns", message, "It has not learned those classes.", remedy)


def check_handing_over(metrics: Metrics, normal: str | None = None) -> Check:
    """In use nearly all parts are good, so those decide the work, whatever the test's mix."""
    handed = {name: figures.handed_over for name, figures in metrics.per_class.items()}
    message = f"The model handed {percent(metrics.rejected_share)} of the images to a person"
    share = metrics.rejected_share
    if share and normal is not None and (good := handed[normal]):
        share = good.share
        message += f", among them {out_of(good, metrics.per_class[normal].images)} good parts"
    if mostly := [name for name, count in handed.items() if count and count.share > MOSTLY]:
        message += f". That includes most images of {quoted(mostly)}"
    findings = []
    if mostly or share > TOLERATED_HANDING_OVER:
        is_new = (metrics.unfamiliar_share or 0) > metrics.rejected_share / 2
        cause = "unlike the training images" if is_new else "close calls"
        remedy = RECALIBRATE if is_new else "Plan for that work, or train with more images."
        meaning = f"Much work is left to people. Most of those images are {cause}."
        findings.append(Finding("concerns", f"{message}.", meaning, remedy))
    return HANDED_OVER.judge(findings, f"{message}.")


def check_groups(metrics: Metrics) -> Iterator[Check]:
    groups = [item for item in metrics.per_group.items() if item[1].images >= FEWEST_IN_GROUP]
    if not groups:
        return
    weak = []
    for name, group in sorted(groups, key=lambda item: item[1].accuracy):
        right = np.arange(group.images) < round(group.accuracy * group.images)
        result = Count(int(right.sum()), group.accuracy, share_interval(right))
        if result.share < metrics.accuracy - BEHIND_BY and result.interval[1] < metrics.accuracy:
            weak.append(f"'{name}' (right on {out_of(result, group.images)})")
    finding = Finding(
        "concerns",
        f"The model does far worse than average on {some(weak)}.",
        "Mistakes cluster in these groups, so a second image of the same part won't catch them.",
        "Look for what sets these groups apart, and train with more like them.",
    )
    tested = f"{counted(len(groups), 'group')} with {FEWEST_IN_GROUP} images or more"
    yield GROUPS.judge([finding] if weak else [], f"Of {tested}, none is far below average.")
