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
POINTING = Topic("pointing", "Place of the boxes", "The top box shows a person where to look.")
SHORTCUTS = Topic(
    "shortcuts",
    "Shortcuts",
    "There is no strong sign that the model relies on a sticker, ruler or site.",
)
BIAS = Topic("bias", "Bias", "None of the measured properties gives the class away.")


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
        name: f"'{name}' loses {percent(figures.evidence_drop)} of its lead "
        f"({percent(figures.random_drop)} with random boxes)"
        for name, figures in sorted(tested.items(), key=lambda item: item[1].evidence_drop or 0)
    }
    findings = []
    if weak := [cost for name, cost in costs.items() if not tested[name].passed]:
        sound = [name for name, figures in tested.items() if figures.passed]
        message = "Some boxes matter too little, or not much more than random boxes. "
        message += f"When they are hidden, {some(weak)}."
        message += f" The boxes of {quoted(sound, 3)} pass." * bool(sound)
        meaning = "For those classes, the boxes show only part of what the model relies on."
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
        message = f"The model answered {quoted(few)} too rarely to test the boxes."
        findings.append(Finding("concerns", message, "Those boxes are unproven.", MORE_IMAGES))
    otherwise = f"When the top boxes are hidden, even {next(iter(costs.values()), '')}."
    if unjudged:
        otherwise += f" Images of {quoted(unjudged)} have nothing to point at, and were left out."
    yield HIDING.judge(findings, otherwise)


def check_pointing(
    pointing: Pointing | None, masked: Collection[str], *, can_ban: bool = True
) -> Iterator[Check]:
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
        meaning = "The model may be right for the wrong reason, and its boxes would mislead people."
        remedy = (
            "Look at the examples below that are off the mask. If the masks are right, train at a "
            f"larger {argument('image_size')}."
        )
        if can_ban:
            remedy += f" Or remove the components at fault, with `edit` and {argument('ban')}."
        findings.append(Finding("fail" if off else "concerns", message, meaning, remedy))
    if few or not pointing.images:
        whose = quoted(few) or "any class"
        message = f"Too few right answers have a mask to judge the boxes of {whose}."
        findings.append(Finding("concerns", message, "Those boxes are unproven.", MORE_IMAGES))
    hits = out_of(pointing.overlap, pointing.images) if pointing.overlap else "none of the"
    chance = f"A random box would touch it in {percent(pointing.overlap_chance)}."
    otherwise = f"The top box touches the mask in {hits} right answers. {chance}"
    yield POINTING.judge(findings, otherwise)


def check_shortcuts(suspects: Sequence[Suspect]) -> Check:
    findings = []
    if strong := [suspect for suspect in suspects if suspect.strong]:
        message = f"These components may respond to a shortcut: {_ids(strong)}. "
        message += f"The most suspect is #{strong[0].id}. {strong[0].reason}"
        meaning = "The model would fail once that mark is gone, or appears on another class."
        remedy = (
            "Look at the suspects below. If they don't show the object, remove them with "
            f"`edit` and {argument('ban')}."
        )
        findings.append(Finding("concerns", message, meaning, remedy))
    if blank := blank_areas(suspects):
        meaning = "The model may rely on the lighting or the background, and fail when they change."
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
        meaning = "The model may fail on images in which the two don't go together."
        remedy = "If that is an accident of your data, add images in which they don't."
        findings.append(
            Finding("concerns", f"The class is tied to {quoted(tied)}.", meaning, remedy)
        )
    measured = quoted([bias.property for bias in biases])
    return BIAS.judge(findings, f"The class is not tied to {measured}.")


def _ids(suspects: Sequence[Suspect]) -> str:
    return some([f"#{suspect.id}" for suspect in suspects], 6)
