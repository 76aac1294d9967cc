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
from partwise.training.retraining.changes import Changes


def logged(
    old: ModelBundle,
    new: ModelBundle,
    changes: Changes,
    before: Metrics | None,
    repair: Repair | None = None,
    unlearnt: int = 0,
) -> ModelBundle:
    """`before` is how the old model does on the very images that scored the new one."""
    old_ids, new_ids = ({part.id for part in model.config.parts} for model in (old, new))
    removed, after = sorted(old_ids - new_ids), new.scorecard.metrics
    names = {part.id: part.name for part in old.config.parts} | dict(changes.names)
    chosen = old.named_parts | set(changes.names)
    entry = Edit(
        made=datetime.now(UTC).isoformat(timespec="seconds"),
        parent_id=old.config.model_id,
        model_id=new.config.model_id,
        changes=changes.lines,
        removed=tuple(removed),
        added=tuple(sorted(new_ids - old_ids)),
        scored_on=new.scorecard.scored_on,
        repair=repair,
        before=summarised(before) if before else None,
        after=summarised(after) if after else None,
        named=tuple(changes.names),
        banned=tuple(changes.parts.bans),
        lost_names=tuple(names[part] for part in removed if part in chosen),
        unlearnt_images=unlearnt,
    )
    return replace(new, edits=(*old.edits, entry))


def summarised(metrics: Metrics) -> EvaluationSummary:
    """The worst class misses the largest share or, of equals, hands over the largest."""
    classes = {name: _counts(found) for name, found in metrics.per_class.items() if found.images}

    def badness(name: str) -> tuple[float, float]:
        counts = classes[name]
        return counts.missed / counts.images, counts.handed_over / counts.images

    worst = max(classes, key=badness, default="")
    return EvaluationSummary(
        metrics.accuracy,
        metrics.images,
        metrics.rejected_share,
        worst,
        classes,
        metrics.detection,
        metrics.mean_average_precision,
    )


def _counts(found: ClassMetrics) -> ClassSummary:
    """From the shares, which every format has stored."""
    shares = (found.missed_share, found.rejected_share)
    return ClassSummary(found.images, *(round((share or 0) * found.images) for share in shares))
