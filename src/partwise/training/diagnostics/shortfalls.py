"""Notices that a model is poor, with what to try."""

from collections.abc import Iterator

from partwise.core.notices import Notice
from partwise.core.results import DetectionMetrics, Metrics
from partwise.core.wording import argument, percent, some

NEAR_CHANCE = 0.25  # of the way from guessing to being always right
FAR_BEHIND = 0.05
FEWEST_IMAGES = 5  # in a class, for its misses to mean anything


def shortfalls(
    metrics: Metrics | None, baseline: float | None, *, pretrained: bool
) -> Iterator[Notice]:
    """The most serious first. `baseline` is the black box's accuracy."""
    if metrics is None:
        return
    remedies = (
        f"a larger {argument('image_size')}, or {argument('finetune', True)}"
        if pretrained
        else f"more {argument('epochs')}, or a pretrained {argument('backbone')}"
    )
    if metrics.detection is not None:
        yield from _of_detection(metrics.detection, remedies)
        return
    classes = {name: figures for name, figures in metrics.per_class.items() if figures.images}
    chance = 0.5 if metrics.multi_label else 1 / max(len(classes), 1)
    if len(classes) > 1 and metrics.balanced_accuracy < chance + NEAR_CHANCE * (1 - chance):
        yield Notice(
            "near_chance",
            "This model is little better than guessing: it finds "
            f"{percent(metrics.balanced_accuracy)} of an average class, and a guess finds "
            f"{percent(chance)}. Check that the labels are right and that the classes differ in "
            f"the images. Then try more images, {remedies}.",
            severity="serious",
        )
    within_reach = max(metrics.accuracy + FAR_BEHIND, metrics.accuracy_interval[1])
    if baseline is not None and baseline > within_reach:
        yield Notice(
            "below_baseline",
            f"This model gets {percent(metrics.accuracy)} right, far below the "
            f"{percent(baseline)} of a black box. Try more {argument('epochs')}, or more "
            f"components or concepts with {argument('settings')}.",
            severity="serious",
        )
    recalls = {name: figures.sensitivity for name, figures in classes.items()}
    missed = [
        f"{round((1 - recall) * classes[name].images)} of {classes[name].images} '{name}'"
        for name, recall in sorted(recalls.items(), key=lambda pair: pair[1] or 0)
        if classes[name].images >= FEWEST_IMAGES and recall is not None and recall < 0.5
    ]
    if missed:
        yield Notice(
            "missed_class",
            f"This model misses most of a class: its best guess is wrong for {some(missed)}. "
            f"Try more images of what it misses, {remedies}.",
            severity="serious",
        )


def _of_detection(detection: DetectionMetrics, remedies: str) -> Iterator[Notice]:
    """A threshold trades accuracy away on purpose, and a defect under another name is found."""
    if detection.missed is None:
        estimate = ", only made-up ones" * bool(detection.made_up)
        yield Notice(
            "unmeasured",
            f"Detection is unmeasured: there was no real defect to test on{estimate}. Once you "
            "have some, give them to `evaluate`.",
        )
    elif detection.defects >= FEWEST_IMAGES and detection.missed.share > 0.5:
        yield Notice(
            "missed_class",
            f"This model misses most defects: {detection.missed.images} of {detection.defects}. "
            f"Try training with some of them, allowing more {argument('false_alarms')}, "
            f"{remedies}.",
            severity="serious",
        )
