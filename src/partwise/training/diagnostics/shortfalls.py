"""Notices that a model is poor, with what to try."""

from collections.abc import Iterator

from partwise.core.notices import Notice
from partwise.core.results import DetectionMetrics, Metrics
from partwise.core.wording import Nouns, percent, some
from partwise.decision.targets import Targets
from partwise.training.remedies import CHECK_THE_DATA, Remedies

NEAR_CHANCE = 0.25  # of the way from guessing to being always right
FAR_BEHIND = 0.05
FEWEST_IMAGES = 5  # in a class, for its misses to mean anything


def shortfalls(
    metrics: Metrics | None, baseline: float | None, remedies: Remedies, targets: Targets
) -> Iterator[Notice]:
    """The most serious first. `baseline` is the black box's accuracy."""
    if metrics is None:
        return
    if metrics.detection is not None:
        yield from _of_detection(metrics.detection, remedies, targets)
        return
    classes = {name: figures for name, figures in metrics.per_class.items() if figures.images}
    chance = 0.5 if metrics.multi_label else 1 / max(len(classes), 1)
    barely_better = chance + NEAR_CHANCE * (1 - chance)
    if is_guessing := len(classes) > 1 and metrics.balanced_accuracy < barely_better:
        yield _serious(
            "near_chance",
            "This model is little better than guessing: its balanced accuracy is "
            f"{percent(metrics.balanced_accuracy)}, and guessing would get {percent(chance)}. "
            f"{CHECK_THE_DATA} {remedies.for_poor_accuracy()}",
        )
    within_reach = max(metrics.accuracy + FAR_BEHIND, metrics.accuracy_interval[1])
    if baseline is not None and baseline > within_reach:
        yield _serious(
            "below_baseline",
            f"This model gets {percent(metrics.accuracy)} right, while a black box that gives no "
            f"reasons gets {percent(baseline)}. On these images, the explanations cost accuracy. "
            f"{remedies.for_trailing_the_baseline()}",
        )
    recalls = {name: figures.sensitivity for name, figures in classes.items()}
    missed = [
        f"{round((1 - recall) * classes[name].images)} of {classes[name].images} '{name}'"
        for name, recall in sorted(recalls.items(), key=lambda pair: pair[1] or 0)
        if classes[name].images >= FEWEST_IMAGES and recall is not None and recall < 0.5
    ]
    if missed:
        advice = "" if is_guessing else remedies.for_poor_accuracy("more images of what it misses")
        yield _serious(
            "missed_class", f"This model gets most of a class wrong: {some(missed)}. {advice}"
        )


def _of_detection(
    detection: DetectionMetrics, remedies: Remedies, targets: Targets
) -> Iterator[Notice]:
    """A threshold trades accuracy away on purpose, and a defect under another name is found."""
    noun = Nouns.of(detection.positive).positive
    if detection.missed is None:
        estimate = ", only made-up ones" * bool(detection.made_up)
        yield Notice(
            "unmeasured",
            f"There was no real {noun} to test on{estimate}, so the share of {noun}s that this "
            "model finds is unmeasured. Once you have some, measure it with `evaluate`.",
        )
    elif detection.defects >= FEWEST_IMAGES and detection.missed.share > 0.5:
        yield _serious(
            "missed_class",
            f"This model misses most {noun}s: {detection.missed.images} of {detection.defects}. "
            f"{remedies.for_missed_defects(targets)}",
        )


def _serious(kind: str, message: str) -> Notice:
    return Notice(kind, message.strip(), severity="serious")
