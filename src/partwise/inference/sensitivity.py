"""With no defect to test on, an estimate of how many a model finds, from made-up ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from partwise.core.console import track
from partwise.core.errors import ImageError
from partwise.core.results import Metrics
from partwise.data.images import Images
from partwise.data.made_up_defects import with_defect
from partwise.data.value_range import range_of
from partwise.decision.anomaly import Anomaly
from partwise.decision.base import Decision
from partwise.decision.metrics import count
from partwise.inference.engine import Engine

DEFECTS = 30


def with_made_up_defects(
    metrics: Metrics,
    decision: Decision,
    engine: Engine,
    images: Images,
    rows: Sequence[int],
) -> Metrics:
    """`metrics` are those of the `rows` of `images`, and stay as they are if any is a defect.

    This comes after the threshold is set, so made-up defects never influence a model.
    """
    if not isinstance(decision, Anomaly) or decision.normal is None:
        return metrics
    if metrics.detection is None or metrics.detection.defects:
        return metrics
    scored, roi = [], engine.roi
    for number in track(range(DEFECTS), "Testing on made-up defects", DEFECTS):
        row = rows[number * len(rows) // DEFECTS]
        try:
            picture = images.read(row, engine.reduce_above)
        except ImageError:  # Removed since it was scored.
            continue
        size = picture.pixels.shape[:2]
        inside = roi.stretched(*size) if roi else np.ones(size, bool)
        spoiled = with_defect(picture, inside, range_of(picture, engine.value_range, roi), number)
        scores = engine.predict([engine.prepare(None, spoiled, None)]).scores
        scored.append((row, decision.unusualness(scores).item()))
    if not scored:
        return metrics
    parts, unusualness = map(np.array, zip(*scored, strict=True))
    found = count(unusualness > 0, np.unique(parts, return_inverse=True)[1])
    points = tuple(
        replace(point, found=float((unusualness > point.threshold).mean()), made_up=True)
        for point in metrics.operating_points
    )
    detection = replace(metrics.detection, made_up=len(scored), made_up_found=found)
    return replace(metrics, detection=detection, operating_points=points)
