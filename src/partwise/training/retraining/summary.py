"""How an edit went: its figures for the log, and their words for the terminal and workbench."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple

from partwise.core.results import ClassSummary, DetectionMetrics, Edit, EvaluationSummary, Metrics
from partwise.core.wording import Nouns, argument, counted, percent, quoted, some

HARMLESS_FLIP_RATE = 0.1
MOST_CLASSES = 5  # with a row each in the table of before and after

Row = tuple[str, str, str]  # a title, before and after


def summarised(metrics: Metrics) -> EvaluationSummary:
    """The worst class misses the largest share or, of equals, hands over the largest."""
    classes = {}
    for name, figures in metrics.per_class.items():
        if images := figures.images:  # Counted from the shares, which every format has stored.
            shares = (figures.missed_share, figures.rejected_share)
            missed, handed_over = (round((share or 0) * images) for share in shares)
            wrong = images - round((figures.sensitivity or 0) * images)
            classes[name] = ClassSummary(images, missed, handed_over, wrong)

    def error_rates(name: str) -> tuple[float, float]:
        counts = classes[name]
        return counts.missed / counts.images, counts.handed_over / counts.images

    return EvaluationSummary(
        metrics.accuracy,
        metrics.images,
        metrics.rejected_share,
        max(classes, key=error_rates, default=""),
        classes,
        metrics.detection,
        metrics.mean_average_precision,
    )


def before_and_after(old: EvaluationSummary, new: EvaluationSummary, scored_on: str) -> list[Row]:
    """Rows of a table, the header first."""
    rows = [(f"On the same {counted(new.images or 0, f'{scored_on} image')}", "Before", "After")]
    if old.detection and new.detection:
        rows += _alarms(old.detection, new.detection)
    if (precision := new.mean_average_precision) is not None:
        title = "Mean average precision"
        rows.append((title, percent(old.mean_average_precision), percent(precision)))
    rows.append(("Accuracy", percent(old.accuracy), percent(new.accuracy)))
    rows.append(("Handed to a person", percent(old.rejected_share), percent(new.rejected_share)))
    # A threshold's misses have their own row, and count what is handed over too.
    if old.detection and new.detection:
        return [*rows, *_losses(old, new, missed="wrong and not handed over")]
    return [*rows, *_losses(old, new), *_worst_class(old, new)]


def got_worse(names: Sequence[str]) -> Iterator[tuple[str, Sequence[str]]]:
    """Titles, and the classes that each row sums. The last share a row, so none is left out."""
    named = len(names) if len(names) <= MOST_CLASSES + 1 else MOST_CLASSES
    yield from ((f"Got worse, “{name}”", [name]) for name in names[:named])
    if others := names[named:]:
        yield f"Got worse, {counted(len(others), 'other class')}", others


def _losses(
    old: EvaluationSummary, new: EvaluationSummary, missed: str = "missed"
) -> Iterator[Row]:
    """For each class that got worse, the gravest of its counts that rose."""

    def rises(name: str) -> list[float]:
        was, now = old.per_class[name], new.per_class[name]
        misses, handed_over = now.missed - was.missed, now.handed_over - was.handed_over
        counts = (misses, now.wrong - was.wrong, misses + handed_over)
        return [max(count, 0) / now.images for count in counts]

    worse = sorted((name for name in new.per_class if any(rises(name))), key=rises, reverse=True)
    for title, names in got_worse(worse):
        was, now = (_summed(side, names) for side in (old, new))
        counts = (
            (missed, was.missed, now.missed),
            ("wrong", was.wrong, now.wrong),
            ("handed to a person", was.handed_over, now.handed_over),
        )
        what, before, after = next((x for x in counts if x[2] > x[1]), counts[1])
        yield f"{title} ({counted(now.images, 'image')}): {what}", f"{before:,}", f"{after:,}"


def _worst_class(old: EvaluationSummary, new: EvaluationSummary) -> Iterator[Row]:
    if name := new.worst_class:
        was, now = old.per_class[name], new.per_class[name]
        title = f"Worst class, “{name}” ({counted(now.images, 'image')})"
        yield f"{title}: missed", f"{was.missed:,}", f"{now.missed:,}"
        if was.handed_over or now.handed_over:
            yield f"{title}: handed to a person", f"{was.handed_over:,}", f"{now.handed_over:,}"


def _summed(summary: EvaluationSummary, names: Sequence[str]) -> ClassSummary:
    counts = (astuple(summary.per_class[name]) for name in names)
    return ClassSummary(*map(sum, zip(*counts, strict=True)))


def _alarms(old: DetectionMetrics, new: DetectionMetrics) -> Iterator[Row]:
    nouns = Nouns.of(new.positive)
    for title, was, now in (
        (f"{nouns.title} missed, of {new.defects:,}", old.missed, new.missed),
        (f"Made-up defects found, of {new.made_up:,}", old.made_up_found, new.made_up_found),
        (
            f"False alarms, of {counted(new.normal, nouns.negative)}",
            old.false_alarms,
            new.false_alarms,
        ),
    ):
        if was and now:
            yield title, f"{was.images:,}", f"{now.images:,}"
    if old.named and new.named:
        before, after = (f"{named:,} of {found:,}" for named, found in (old.named, new.named))
        yield "Found defects given their own name", before, after


def remarks(edit: Edit) -> list[str]:
    """What the figures don't show, bad news first."""
    return [*setbacks(edit), *notes(edit)]


def setbacks(edit: Edit) -> Iterator[str]:
    if edit.unlearnt_images:
        yield (
            f"The data have {counted(edit.unlearnt_images, 'training image')} more than the model "
            "trained on, and an edit doesn't learn from new images. To do that, train with "
            f"{argument('from_model')}."
        )
    if edit.repair and not edit.repair.worked:
        yield f"{ban_verdict(edit)} Ban the other components that detect it too."


def notes(edit: Edit) -> Iterator[str]:
    if (verdict := ban_verdict(edit)) and (edit.repair is None or edit.repair.worked):
        yield verdict
    if edit.lost_names:
        yield f"These named components were removed: {quoted(edit.lost_names)}."
    if edit.removed or edit.added:
        yield f"Components: {len(edit.removed)} removed, {len(edit.added)} added."


def ban_verdict(edit: Edit) -> str | None:
    repair, parts = edit.repair, some([f"#{part}" for part in edit.banned], 6)
    if not (parts or repair):
        return None
    ban = f"The ban of {parts}" if parts else "The ban"
    if repair is None:
        return (
            f"{ban} is untested: it only removed the component. A ban is tested by pasting what "
            "it detected into other images, which can't be done for a shared part, or for "
            "something that covers most of an image."
        )
    is_moot = repair.worked and repair.flip_rate_before <= HARMLESS_FLIP_RATE
    verdict = "had little to undo" if is_moot else "worked" if repair.worked else "did not work"
    return (
        f"{ban} {verdict}. Pasting what it detected into images of other classes fooled the model "
        f"on {repair.flip_rate_before:.0%} of them before, and on {repair.flip_rate_after:.0%} now."
    )
