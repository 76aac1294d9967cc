"""Measuring what a low precision does to a new model, on the engine that will predict."""

from dataclasses import replace

import numpy as np

from partwise.core.outputs import Outputs
from partwise.decision.rounding import MEASURED_IMAGES, Rounding
from partwise.inference.engine import InputImage
from partwise.inference.traced import traced, traced_backbone
from partwise.inference.tuned_engine import TunedEngine, low_precision
from partwise.training.calibration import Calibrated
from partwise.training.fitting import Run


def with_rounding(run: Run, model: Calibrated) -> Calibrated:
    rounding = _measured(run, model) or Rounding()
    is_close = replace(model.decision, rounding=rounding).is_close_call(model.outputs)
    rounding = replace(rounding, close_calls=round(float(is_close.mean()), 2))
    return replace(model, decision=replace(model.decision, rounding=rounding))


def _measured(run: Run, model: Calibrated) -> Rounding | None:
    """None where this machine would predict in float32.

    A tiled model always does: a close call may rest on any of its tiles.
    """
    if run.plan.task.is_tiled:
        return None
    precision = low_precision(traced_backbone(model.engine.encoder))
    if precision is None or (networks := traced(model.engine)) is None:
        return None
    engine = TunedEngine(networks, model.engine.preprocessing, model.decision)
    # Scores are steepest, and so move most, where the model is least sure.
    order = np.argsort(-model.decision.uncertainty(model.outputs.scores), kind="stable")
    unsure, others = np.split(order, [MEASURED_IMAGES // 2])
    spread = others[:: max(1, len(others) // len(unsure))][: len(unsure)]
    sample = (model.unseen or run.partition.training)[np.concatenate([unsure, spread])]
    size = (engine.preprocessing.width, engine.preprocessing.height)
    images = [InputImage(None, size, pixels) for pixels in sample.pixels[sample.rows]]
    rough = Outputs.join([engine.run(image, None, precision) for image in images])
    exact = Outputs.join([engine.run(image, None, "float32") for image in images])
    return Rounding.between(rough, exact, precision, model.decision.abstention.min_familiarity)
