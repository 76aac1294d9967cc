"""Checks of the model's reasons: its boxes, shortcuts and biases."""

from collections.abc import Collection, Iterator, Sequence

from partwise.analysis.audit.checks.answers import MORE_IMAGES
from partwise.analysis.audit.checks.verdict import Finding, Topic, out_of
from partwise.analysis.audit.faithfulness import FEWEST_PER_CLASS
from partwise.analysis.audit.results import Check, Faithfulness, Pointing
from partwise.core.results import Bias, Suspect
from partwise.core.wording import argument, counted, percent, quoted, some
from partwise.training.diagnostics.shortcuts import blank_areas

HALF = 0.5
LEAST_OVERLAP = 0.7

HIDING = Topic(
    "faithfulness", "Effect of the boxes", "A box shows something that the answer rests on."
)
POINTING = Topic("pointing", "Place of the boxes", "A person can start at the first box.")
SHORTCUTS = Topic(
    "shortcuts", "Shortcuts", "Nothing strongly suggests that it goes by a sticker, ruler or site."
)
BIAS = Topic("bias", "Bias", "The class doesn't follow any property that was measured.")


def check_hiding(
    boxes: Faithfulness, classes: Sequence[str], boxless: Collection[str] = ()
) -> Iterator[Check]:
    """The `classes` have something to point at, and the `boxless` of them get no box for it."""
    if not (boxes.per_class and classes):
        return
    unjudged = [name for name, figures in boxes.per_class.items() if figures.passed is None]
    tested = {
        name: figures
        for name, figures in boxes.per_class.items()
        if name not in unjudged and figures.images >= FEWEST_PER_CLASS
    }
    costs = {
        name: f"'{name}' {percent(figures.evidence_drop)} of its lead over the next class "
        f"(random boxes: {percent(figures.random_drop)})"
        for name, figures in sorted(tested.items(), key=lambda item: item[1].evidence_drop or 0)
    }
    findings = []
    if weak := [cost for name, cost in costs.items() if not tested[name].passed]:
        sound = [name for name, figures in tested.items() if figures.passed]
        message = "Some boxes matter too little, or little more than random ones: hiding them "
        message += f"costs {some(weak)}." + f" The boxes of {quoted(sound, 3)} pass." * bool(sound)
        meaning = "For those classes the boxes show only part of what it goes by, or none of it."
        remedy = "Look at their pictures below, and don't take a box as the only place to inspect."
        findings.append(Finding("concerns", message, meaning, remedy))
    if boxless:
        message = f"Most answers of {quoted(boxless)} come with no box."
        meaning = "Nothing shows a person where to look, or what those answers rest on."
        remedy = (
            f"If those are the good parts, train with {argument('normal')}. Otherwise train with "
            f"{argument('masks')} that mark what sets them apart."
        )
        findings.append(Finding("concerns", message, meaning, remedy))
    if few := [name for name in classes if name not in (*tested, *unjudged, *boxless)]:
        message = f"There are too few answers of {quoted(few)} to test their boxes."
        findings.append(Finding("concerns", message, "Those boxes are unproven.", MORE_IMAGES))
    otherwise = f"At the least, hiding the top boxes costs {next(iter(costs.values()), '')}."
    if unjudged:
        otherwise += f" For {quoted(unjudged)} there is nothing to point at."
    yield HIDING.judge(findings, otherwise)


def check_pointing(pointing: Pointing | None, masked: Collection[str]) -> Iterator[Check]:
    """The `masked` classes are those with an object to point at."""
    if pointing is None:
        return
    off, loose, few = list[str](), list[str](), list[str]()
    for name in masked:
        figures = pointing.per_class.get(name)
        if figures is None or figures.overlap is None:
            few.append(name)
        elif figures.overlap.interval[1] < HALF:
            off.append(f"{out_of(figures.overlap, figures.images)} '{name}'")
        elif figures.overlap.share < LEAST_OVERLAP:
            loose.append(f"{out_of(figures.overlap, figures.images)} '{name}'")
        elif figures.overlap.interval[0] < HALF:
            few.append(name)
    findings = []
    if off or loose:
        message = f"The top box touches the mask in only {some(off + loose, 4)}."
        meaning = "It may be right for the wrong reason, and its boxes would mislead a person."
        remedy = (
            "Look at the misses below. If the masks are right, train at a larger "
            f"{argument('image_size')}, or `edit` with {argument('ban')} what it looks at."
        )
        findings.append(Finding("fail" if off else "concerns", message, meaning, remedy))
    if few or not pointing.images:
        whose = quoted(few) or "any class"
        message = f"Too few right answers have a mask to judge the boxes of {whose}."
        findings.append(Finding("concerns", message, "Those boxes are unproven.", MORE_IMAGES))
    hits = out_of(pointing.overlap, pointing.images) if pointing.overlap else "none of the"
    chance = f"a random box would in {percent(pointing.overlap_chance)}"
    otherwise = f"The top box touches the mask in {hits} right answers; {chance}."
    yield POINTING.judge(findings, otherwise)


def check_shortcuts(suspects: Sequence[Suspect]) -> Check:
    findings = []
    if strong := [suspect for suspect in suspects if suspect.strong]:
        message = f"It may take a shortcut, through {_ids(strong)}. "
        message += f"The worst is #{strong[0].id}. {strong[0].reason}"
        meaning = "It would fail once that mark is gone, or appears on another class."
        remedy = (
            "Look at the suspects below. If they don't show the object, remove them with "
            f"`edit` and {argument('ban')}."
        )
        findings.append(Finding("concerns", message, meaning, remedy))
    if blank := blank_areas(suspects):
        meaning = "It may go by the lighting or the background, and fail when those change."
        remedy = (
            "Look at the suspects below. Test on images of all classes that were taken in one "
            "sitting, in mixed order."
        )
        findings.append(Finding("concerns", blank, meaning, remedy))
    weak = f"There are only weak signs, in {counted(len(suspects), 'component')}: {_ids(suspects)}."
    return SHORTCUTS.judge(findings, weak if suspects else "No component looks like a shortcut.")


def check_bias(biases: Sequence[Bias]) -> Check:
    findings = []
    if not biases:
        message = "The images are too few, or too alike, to measure a bias."
        findings.append(Finding("concerns", message, "A bias would go unnoticed.", MORE_IMAGES))
    if tied := [bias.property for bias in biases if bias.tied]:
        meaning = "It may fail where that tie doesn't hold."
        remedy = "If the tie is an accident of the data, add images that break it."
        findings.append(
            Finding("concerns", f"The class is tied to {quoted(tied)}.", meaning, remedy)
        )
    measured = quoted([bias.property for bias in biases])
    return BIAS.judge(findings, f"The class is not tied to {measured}.")


def _ids(suspects: Sequence[Suspect]) -> str:
    return some([f"#{suspect.id}" for suspect in suspects], 6)
