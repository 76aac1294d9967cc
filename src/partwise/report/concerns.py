"""An audit's findings as the short list that its reader must act on."""

from collections.abc import Iterator

from partwise.findings import Audit
from partwise.wording import counted, percent, quoted

MISCALIBRATED_FROM = 0.05
REJECTING_FROM = 0.15
BEHIND_BY = 0.2
FEWEST_IMAGES = 10


def concerns(audit: Audit) -> Iterator[str]:
    metrics, boxes = audit.metrics, audit.faithfulness
    if audit.scored_on == "train":
        yield "These data have no test split. If the model trained on them, the figures flatter it."
    if audit.leaks:
        yield f"The data have {counted(len(audit.leaks), 'leak')} or conflicting labels."
    if strong := [one.name for one in audit.suspects if one.strong]:
        yield f"The model may take a shortcut, through {quoted(strong)}."
    if tied := [one.property for one in audit.bias or () if one.tied]:
        yield f"The class is tied to {quoted(tied)}."
    if boxes.passed is False:
        yield (
            f"The boxes fail their test: hiding them costs {percent(boxes.evidence_drop)} of the "
            f"gap, and hiding random ones {percent(boxes.random_drop)}."
        )
    if metrics.calibration_error > MISCALIBRATED_FROM:
        yield f"Confidence is off by {percent(metrics.calibration_error)} on average."
    if (metrics.rejected_share or 0) > REJECTING_FROM:
        yield f"The model rejects {percent(metrics.rejected_share)} of these images."
    classes = {name: (one.images, one.sensitivity) for name, one in metrics.per_class.items()}
    groups = {name: (one.images, one.accuracy) for name, one in metrics.per_group.items()}
    for kind, members in (("class", classes), ("group", groups)):
        weak = [
            name
            for name, (images, accuracy) in members.items()
            if images >= FEWEST_IMAGES and (accuracy or 0) < metrics.accuracy - BEHIND_BY
        ]
        if weak:
            yield f"Accuracy is far below average in {counted(len(weak), kind)}: {quoted(weak)}."
