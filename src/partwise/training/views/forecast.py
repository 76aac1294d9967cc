"""Telling the user, before the long steps, what time and disk training on a backbone will take."""

import math
import shutil
import time
from collections.abc import Sequence

import torch

from partwise.backbones.backbone import Backbone
from partwise.backbones.encoder import Encoder
from partwise.backbones.features import STORED_TYPE
from partwise.backbones.preparation import PreparedData
from partwise.backbones.tile_pixels import MOST_PIXELS
from partwise.backbones.tuned import runtime
from partwise.core.console import log
from partwise.core.wording import counted
from partwise.training.normality import turns
from partwise.training.plan import Plan, Planner

# Whole runs over their passes through the backbone, as measured. The rest is fitting and testing.
OVERHEAD = 2.5
FINETUNING_PASSES = 16  # what the epochs cost for each training image, in passes with overhead
PIXEL_EXPONENT = 1.2  # Attention makes a pass grow faster than its pixels.
COPIES = 4  # of the tiles' features: in the cache, for the search, to train on, and as residuals


def announce_duration(
    plan: Plan,
    data: PreparedData,
    encoder: Encoder,
    backbones: Sequence[Backbone],
    *,
    larger: tuple[int, int] | None = None,
    compared: int = 0,
    finest: Planner | None = None,
) -> None:
    """From a pass timed on this machine. It says nothing if the features are cached.

    Args:
        backbones: The truncations that will be read, deepest last.
        larger: Another size, at which `compared` images may be tried, and which may win.
        finest: The most tiles that the images may be read in.
    """
    row, processes = data.training.rows[0], data.workspace.processes
    if finest is not None:
        gigabytes = max(0.1, bytes_for_tiles(finest, plan, data) / 1e9)
        lead = "The images make" if plan.task.is_tiled else "At their finest, the images would make"
        tiles = counted(count_tiles(finest, data), "tile")
        log.info("%s up to %s, which need up to %.1f GB of disk.", lead, tiles, gigabytes)
    elif encoder.has_cached(backbones[-1], data.survey.digests[row].tobytes(), processes.bfloat16):
        return
    if processes.device.type != "cpu":  # There, the backbone's passes no longer set the time.
        return
    images = count_tiles(encoder, data)
    passes = images + FINETUNING_PASSES * len(data.training) * bool(plan.recipe.finetuning)
    if data.dataset.normal is not None:
        passes += max(0, turns.MOST_IMAGES - images * len(data.training) // len(data.readable))
    area = math.prod(plan.task.image_size)
    most = (
        passes
        if larger is None
        else compared + passes * (math.prod(larger) / area) ** PIXEL_EXPONENT
    )
    if finest is not None:
        most = max(most, count_tiles(finest, data) * math.prod(finest.recipe().image_size) / area)
    each = OVERHEAD * _seconds_an_image(encoder, backbones, processes.bfloat16) / processes.size
    log.info("Training should take %s.", _duration(passes * each, most * each))


def count_tiles(reader: Planner | Encoder, data: PreparedData) -> int:
    """Of all images, with the blank ones. An image that is read whole is one."""
    layout = reader.tiles if isinstance(reader, Planner) else reader.preprocessing.tiles
    sizes = data.survey.sizes.items()
    return sum(count * (len(layout.boxes(size)) if layout else 1) for size, count in sizes)


def bytes_for_tiles(planner: Planner, plan: Plan, data: PreparedData) -> int:
    """`plan` may be for another size, and gives the features' bytes for each pixel."""
    features = (
        math.prod(plan.task.input_shape) * STORED_TYPE.itemsize / math.prod(plan.task.image_size)
    )
    assert planner.tiles is not None
    pixels = planner.profile.channels * (
        1 if planner.tiles.shrink < 1.4 else torch.float32.itemsize
    )
    each = math.prod(planner.recipe().image_size) * (COPIES * features + pixels)
    return round(count_tiles(planner, data) * each)


def has_room_for_tiles(planner: Planner, plan: Plan, data: PreparedData) -> bool:
    """On the disk, and in memory for the largest image."""
    assert planner.tiles is not None
    most = max(len(planner.tiles.boxes(size)) for size in data.survey.sizes)
    if most * math.prod(planner.recipe().image_size) > MOST_PIXELS:
        return False
    free = shutil.disk_usage(data.workspace.new_folder()).free
    return all(data.workspace.processes.from_all(bytes_for_tiles(planner, plan, data) <= free))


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
