"""The edit log."""

from dataclasses import replace
from datetime import UTC, datetime

from partwise.core.results import (
    ClassMetrics,
    ClassSummary,
    Edit,
    EvaluationSummary,
    Metrics,
    Repair,
)
from partwise.store.bundle import ModelBundle
from partwise.training.retraining.editing.changes import Changes
from partwise.training.retraining.editing.naming import named_by_user


def logged(
    old: ModelBundle,
    new: ModelBundle,
    changes: Changes,
    before: Metrics | None,
    repair: Repair | None = None,
    unlearnt: int = 0,
) -> ModelBundle:
    """`before` is how the old model does on the very images that scored the new one."""
    old_ids, new_ids = ({part.id for part in one.config.parts} for one in (old, new))
    removed, after = sorted(old_ids - new_ids), new.scorecard.metrics
    names = {part.id: part.name for part in old.config.parts} | dict(changes.names)
    chosen = named_by_user(old.edits) | set(changes.names)
    entry = Edit(
        made=datetime.now(UTC).isoformat(timespec="seconds"),
        parent_id=old.config.model_id,
        model_id=new.config.model_id,
        changes=changes.describe(old.config.classes),
        removed=tuple(removed),
        added=tuple(sorted(new_ids - old_ids)),
        scored_on=new.scorecard.scored_on,
        accuracy_before=before.accuracy if before else None,
        accuracy_after=after.accuracy if after else None,
        repair=repair,
        before=tally(before) if before else None,
        after=tally(after) if after else None,
        named=tuple(changes.names),
        banned=tuple(changes.parts.bans),
        lost_names=tuple(names[part] for part in removed if part in chosen),
        unlearnt_images=unlearnt,
    )
    return replace(new, edits=(*old.edits, entry))


def tally(metrics: Metrics) -> EvaluationSummary:
    """The worst class misses the largest share or, of equals, hands over the largest."""
    classes = {name: _counts(one) for name, one in metrics.per_class.items() if one.images}

    def badness(name: str) -> tuple[float, float]:
        one = classes[name]
        return one.missed / one.images, one.handed_over / one.images

    worst = max(classes, key=badness, default="")
    return EvaluationSummary(
        metrics.images,
        metrics.accuracy,
        metrics.rejected_share,
        worst,
        classes,
        metrics.detection,
        metrics.mean_average_precision,
    )


def _counts(one: ClassMetrics) -> ClassSummary:
    """From shares, which every format has stored."""
    missed = 1 - (one.sensitivity or 0) if one.missed_share is None else one.missed_share
    handed_over = one.rejected_share or 0
    return ClassSummary(one.images, round(missed * one.images), round(handed_over * one.images))
