"""With no defect to test on, an estimate of how many a model finds, from made-up ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from partwise.backbones.tiling import cut
from partwise.core.console import track
from partwise.core.errors import ImageError
from partwise.core.results import Metrics
from partwise.data.images import Images
from partwise.data.made_up_defects import with_defect
from partwise.data.picture import Picture
from partwise.data.value_range import range_of
from partwise.decision.anomaly import Anomaly
from partwise.decision.base import Decision
from partwise.decision.metrics import count
from partwise.inference.engine import Engine
from partwise.inference.tiled_engine import TiledEngine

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
        reader, picture, inside = _canvas(engine, picture, number)
        spoiled = with_defect(picture, inside, range_of(picture, engine.value_range, roi), number)
        scores = reader.predict([reader.prepare(None, spoiled, None)]).scores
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


def _canvas(engine: Engine, picture: Picture, number: int) -> tuple[Engine, Picture, np.ndarray]:
    """What reads a defect, what it is drawn on, and which of those pixels the model sees.

    A tiled model is for small defects, so its own are drawn on one tile, and sized against that.
    """
    if isinstance(engine, TiledEngine):
        with cut(picture, engine.layout, engine.value_range, engine.roi) as image:
            tile = image.read(box := image.any_box(number))
            inside = image.inside(box, tile.pixels.shape[:2])
        return engine.of_tile, tile, inside | ~inside.any()
    size = picture.pixels.shape[:2]
    return engine, picture, engine.roi.stretched(*size) if engine.roi else np.ones(size, bool)
