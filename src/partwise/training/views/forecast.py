"""Telling the user, before the long steps, how long training on a backbone will take."""

import math
import time
from collections.abc import Sequence

import torch

from partwise.backbones.backbone import Backbone
from partwise.backbones.encoder import Encoder
from partwise.backbones.preparation import PreparedData
from partwise.backbones.tuned import runtime
from partwise.core.console import log
from partwise.core.wording import counted
from partwise.training.normality import turns
from partwise.training.plan import Plan

# Whole runs over their passes through the backbone, as measured. The rest is fitting and testing.
OVERHEAD = 2.5
FINETUNING_PASSES = 16  # what the epochs cost for each training image, in passes with overhead
PIXEL_EXPONENT = 1.2  # Attention makes a pass grow faster than its pixels.


def announce_duration(
    plan: Plan,
    data: PreparedData,
    encoder: Encoder,
    backbones: Sequence[Backbone],
    larger: tuple[int, int] | None = None,
    compared: int = 0,
) -> None:
    """From a pass timed on this machine. It says nothing if the features are cached.

    Args:
        backbones: The truncations that will be read, deepest last.
        larger: Another size, at which `compared` images may be tried, and which may win.
    """
    row, processes = data.training.rows[0], data.workspace.processes
    if encoder.has_cached(backbones[-1], data.survey.digests[row].tobytes(), processes.bfloat16):
        return
    if processes.device.type != "cpu":  # There, the backbone's passes no longer set the time.
        return
    images = int(data.survey.readable.sum())
    passes = images + FINETUNING_PASSES * len(data.training) * bool(plan.recipe.finetuning)
    if data.dataset.normal is not None:
        passes += max(0, turns.MOST_IMAGES - len(data.training))
    growth = math.prod(larger or plan.task.image_size) / math.prod(plan.task.image_size)
    most = passes if larger is None else compared + passes * growth**PIXEL_EXPONENT
    each = OVERHEAD * _seconds_an_image(encoder, backbones, processes.bfloat16) / processes.size
    log.info("Training should take %s.", _duration(passes * each, most * each))


def _seconds_an_image(encoder: Encoder, backbones: Sequence[Backbone], bfloat16: bool) -> float:
    to, depths = encoder.preprocessing, [backbone.depth for backbone in backbones]
    images = torch.zeros(runtime.streams(), to.channels, to.height, to.width)

    def timed() -> float:
        start = time.perf_counter()
        backbones[-1].frozen(images, depths, bfloat16=bfloat16)
        return (time.perf_counter() - start) / len(images)

    return min(timed() for _ in range(3))  # The first also compiles the backbone.


def _duration(least: float, most: float) -> str:
    if most < 60:
        return "under a minute"
    unit, seconds = ("hour", 3600) if least >= 2 * 3600 else ("minute", 60)
    low, high = (max(1, round(amount / seconds)) for amount in (least, most))
    if low == high:
        return f"about {counted(high, unit)}"
    return f"{low} to {counted(high, unit)}: longer if a larger size does better"
