"""Checks of the model's answers: its misses, its promises, its abstentions and its confidence."""

from collections.abc import Iterator

import numpy as np

from partwise.analysis.audit.checks.verdict import Finding, Topic, between, out_of
from partwise.analysis.audit.results import Check
from partwise.core.intervals import CONFIDENCE, share_interval
from partwise.core.results import Count, DetectionMetrics, Metrics
from partwise.core.wording import argument, counted, percent, quoted, some

TOLERATED_MISSES = 0.1  # Of a class's images.
TOO_MANY_MISSES = 0.2  # A class fails if it is surely above this, and passes only if surely below.
MOSTLY = 0.5
TOLERATED_HANDING_OVER = 0.15
MISCALIBRATED_FROM = 0.05
FEWEST_IMAGES = 30
BEHIND_BY = 0.2
FEWEST_IN_GROUP = 5

CLASSES = Topic(
    "classes",
    "Misses in each class",
    f"In every class, under {TOO_MANY_MISSES:.0%} of images get a wrong label that nobody checks, "
    "with 95% confidence. Compare the table below with what your use can bear.",
)
DEFECTS = Topic(
    "defects",
    "Missed defects",
    f"Under {TOO_MANY_MISSES:.0%} of such defects pass as good parts, with 95% confidence.",
)
FALSE_LABELS = Topic(
    "false_labels",
    "Labels given wrongly",
    f"Each label is right at least {1 - TOO_MANY_MISSES:.0%} of the times that it is given.",
)
HANDED_OVER = Topic(
    "handed_over", "Work left to a person", "Somebody must look at that share of the images."
)
CONFIDENCES = Topic(
    "confidence",
    "Confidence",
    "An answer given with 90% is right about nine times in ten, or more often.",
)
GROUPS = Topic("groups", "Weak groups", "No patient, part or site is known to be served worse.")

MORE_IMAGES = "Test on more labelled images, from more parts or patients."
RECALIBRATE = "Train again with images from where the model will be used."


def check_answers(metrics: Metrics, mean_confidence: float) -> Iterator[Check]:
    yield check_defects(metrics.detection) if metrics.detection else check_classes(metrics)
    if metrics.multi_label:
        yield check_false_labels(metrics)
    yield from check_handing_over(metrics)
    yield check_confidence(metrics, mean_confidence)
    yield from check_groups(metrics)


def check_classes(metrics: Metrics) -> Check:
    misses = {name: one.missed for name, one in metrics.per_class.items() if one.missed}
    ranked = sorted(misses, key=lambda name: -misses[name].interval[0])
    surely, often, unsure = list[str](), list[str](), list[str]()
    for name in ranked:
        missed, own = misses[name], metrics.per_class[name]
        text = f"{out_of(missed, own.images)} '{name}'"
        if missed.interval[0] > TOO_MANY_MISSES:
            surely.append(text)
        elif missed.share > TOLERATED_MISSES:
            often.append(text)
        elif missed.interval[1] > TOO_MANY_MISSES:
            unsure.append(f"'{name}' (missed on {out_of(missed, own.images)})")
    unsure += [f"'{name}' (no image)" for name in metrics.classes if name not in misses]

    meaning = "Such images get a wrong label, and nobody is asked to look at them."
    remedy = (
        f"Train with more images of these classes, or use {argument('positive')} and "
        f"{argument('min_recall')} to hand the close calls to a person."
    )
    if metrics.multi_label:
        meaning = "Such images go without that label, and nobody is asked to look for it."
    findings = []
    if surely:
        findings.append(Finding("fail", f"It missed {some(surely, 4)}.", meaning, remedy))
    if often:
        message = f"It {'also ' * bool(surely)}missed {some(often, 4)}."
        findings.append(Finding("concerns", message, meaning, remedy))
    if unsure:
        message = f"There are too few separate images to judge {some(unsure, 4)}."
        meaning = f"A class with so few could be missed over {TOO_MANY_MISSES:.0%} of the time."
        findings.append(Finding("concerns", message, meaning, MORE_IMAGES))
    findings += _seldom_right(metrics)
    if not misses:  # With several labels, no image need have any.
        return CLASSES.judge(findings, "")
    name = max(misses, key=lambda name: misses[name].share)
    worst = f"{out_of(misses[name], metrics.per_class[name].images)} '{name}'"
    otherwise = f"At worst it missed {worst} (95% interval {between(misses[name])})."
    return CLASSES.judge(findings, otherwise if misses[name].images else "It missed no image.")


def check_false_labels(metrics: Metrics) -> Check:
    """With several labels, one that is given wrongly is no other label's miss."""
    given = {
        name: one.precision for name, one in metrics.per_class.items() if one.precision is not None
    }
    texts = {
        name: f"'{name}' ({percent(given[name])})" for name in sorted(given, key=given.__getitem__)
    }
    weak = [text for name, text in texts.items() if given[name] < 1 - TOO_MANY_MISSES]
    finding = Finding(
        "concerns",
        f"Some labels are too seldom right when given: {some(weak, 4)}.",
        "Have a person confirm those labels before anything is done about them.",
        "Check those images' labels, and train with more that look alike but lack the label.",
    )
    worst = next(iter(texts.values()), None)
    otherwise = (
        f"The label that is least often right when given is {worst}."
        if worst
        else "It gave no label."
    )
    return FALSE_LABELS.judge([finding] if weak else [], otherwise)


def check_defects(detection: DetectionMetrics) -> Check:
    """For a model with a threshold, a defect under another name is no miss."""
    meaning, findings = "Such defects pass as good parts.", []
    if (missed := detection.missed) is None:
        message = "Detection is unmeasured: there is no defect among these images."
        meaning, remedy = "Nothing shows that it finds any.", "Test on images of defects too."
        return DEFECTS.judge([Finding("concerns", message, meaning, remedy)], message)
    kinds = [
        f"{of - found} of {of} '{kind}'"
        for kind, (found, of) in detection.per_kind.items()
        if found < of
    ]
    which = f": {some(kinds, 4)}" if kinds and len(detection.per_kind) > 1 else ""
    message = (
        f"It missed {out_of(missed, detection.defects)} defects (95% interval {between(missed)})"
        f"{which}."
    )
    remedy = f"Train with some of these defects, or allow more {argument('false_alarms')}."
    is_blind = any(
        of >= FEWEST_IN_GROUP and found < MOSTLY * of for found, of in detection.per_kind.values()
    )
    if missed.interval[0] > TOO_MANY_MISSES:
        findings.append(Finding("fail", message, meaning, remedy))
    elif missed.share > TOLERATED_MISSES or is_blind:
        findings.append(Finding("concerns", message, meaning, remedy))
    elif missed.interval[1] > TOO_MANY_MISSES:
        meaning = f"With so few, over {TOO_MANY_MISSES:.0%} of defects could still be missed."
        findings.append(Finding("concerns", message, meaning, MORE_IMAGES))
    return DEFECTS.judge(findings, message)


def _seldom_right(metrics: Metrics) -> Iterator[Finding]:
    """Classes that the model can't tell, even though it hands them over and so misses few."""
    names = [
        f"'{name}' (right on {round(one.images * right):,} of {one.images:,})"
        for name, one in metrics.per_class.items()
        if one.missed and (right := one.sensitivity) is not None
        if right < MOSTLY and one.missed.interval[0] <= TOO_MANY_MISSES
    ]
    if names:
        yield Finding(
            "concerns",
            f"Its best label is mostly wrong for {some(names, 4)}.",
            "It has not learnt those classes.",
            "Check their labels, and train with more of them.",
        )


def check_handing_over(metrics: Metrics) -> Iterator[Check]:
    handed = {name: one.handed_over for name, one in metrics.per_class.items() if one.handed_over}
    message = f"It handed {percent(metrics.rejected_share)} of the images to a person"
    if mostly := [name for name, one in handed.items() if one.share > MOSTLY]:
        message += f", and most of {quoted(mostly)}"
    findings = []
    if mostly or metrics.rejected_share > TOLERATED_HANDING_OVER:
        is_new = (metrics.unfamiliar_share or 0) > metrics.rejected_share / 2
        cause = "are unlike its training images" if is_new else "are close calls"
        remedy = RECALIBRATE if is_new else "Plan for that work, or train with more images."
        meaning = f"It saves less work than its accuracy suggests. Most of those {cause}."
        findings.append(Finding("concerns", f"{message}.", meaning, remedy))
    yield HANDED_OVER.judge(findings, f"{message}.")


def check_confidence(metrics: Metrics, mean_confidence: float) -> Check:
    """Only the part of the calibration error that claims too much can mislead a person."""
    excess = (metrics.calibration_error + mean_confidence - metrics.accuracy) / 2
    side = "too sure" if excess > metrics.calibration_error / 2 else "too modest"
    points = 100 * metrics.calibration_error
    message = f"Confidence is off by {points:.1f} points on average, mostly {side}."
    meaning, findings = "Don't act on the confidence of a single answer.", []
    if metrics.images < FEWEST_IMAGES:
        too_few = f"Confidence can't be tested on {counted(metrics.images, 'image')}."
        findings.append(Finding("concerns", too_few, meaning, MORE_IMAGES))
    elif excess > MISCALIBRATED_FROM:
        findings.append(Finding("concerns", message, meaning, RECALIBRATE))
    if held := metrics.plausible_coverage:
        images = f"{out_of(held, metrics.images)} images"
        sets = f"Its list of plausible classes held the right one for {images}"
        message += f" {sets}."
        if held.interval[1] < CONFIDENCE:
            findings.append(Finding("concerns", f"{sets}, not 95%.", meaning, RECALIBRATE))
    return CONFIDENCES.judge(findings, message)


def check_groups(metrics: Metrics) -> Iterator[Check]:
    groups = {name: one for name, one in metrics.per_group.items() if one.images >= FEWEST_IN_GROUP}
    if not groups:
        return
    weak = []
    for name, one in sorted(groups.items(), key=lambda item: item[1].accuracy):
        right = np.arange(one.images) < round(one.accuracy * one.images)
        result = Count(int(right.sum()), one.accuracy, share_interval(right))
        if result.share < metrics.accuracy - BEHIND_BY and result.interval[1] < metrics.accuracy:
            weak.append(f"'{name}' (right on {out_of(result, one.images)})")
    finding = Finding(
        "concerns",
        f"It does far worse than average on {some(weak)}.",
        "Mistakes come together, so a second picture of the same thing won't catch them.",
        "Look for what sets these groups apart, and train with more like them.",
    )
    tested = f"{counted(len(groups), 'group')} with {FEWEST_IN_GROUP} images or more"
    yield GROUPS.judge([finding] if weak else [], f"Of {tested}, none is far below average.")
