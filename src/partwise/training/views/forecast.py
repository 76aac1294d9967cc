"""Telling the user, before the long steps, what time and disk training on a backbone will take."""

import logging
import math
import shutil
from collections.abc import Callable, Sequence
from statistics import fmean
from timeit import timeit

import numpy as np
import torch
import torch.nn.functional as F

from partwise.backbones.backbone import Backbone
from partwise.backbones.encoder import Encoder
from partwise.backbones.features import STORED_TYPE
from partwise.backbones.preparation import PreparedData
from partwise.backbones.tile_pixels import MOST_PIXELS
from partwise.backbones.tuned import runtime
from partwise.core.console import log
from partwise.core.wording import counted
from partwise.inference.sensitivity import DEFECTS
from partwise.methods.anomaly import bank
from partwise.training.normality import turns
from partwise.training.normality.residuals import search_precision
from partwise.training.normality.stage import RESAVED_IMAGES
from partwise.training.plan import Plan, Planner
from partwise.training.time_left import announce_time_left

# Most stages match an image's cells with some patches, so their work is counted in such matchings.
# The counts are fitted to whole runs, and one matching is timed on this machine.
SEARCH_MATCHINGS = 30  # for each image and block that is compared
STARTING_MATCHINGS = 16  # for each training image and fit, before its epochs
EPOCH_MATCHINGS = 1.5
SCORING_MATCHINGS = 12  # for each image
BOX_TEST_MATCHINGS = 2000  # for each class
# With a normal class, these images are read and compared with the bank besides the user's own:
# those that test the turns, two re-saved copies of some good parts, and made-up defects.
EXTRA_IMAGES = turns.TRIED_TURNS * turns.TRIED_IMAGES + 2 * RESAVED_IMAGES + DEFECTS
TIMED_BANK_CELLS = 2048
FINETUNING_PASSES = 40  # through the backbone, for each training image
PIXEL_EXPONENT = 1.2  # Attention makes a pass grow faster than its pixels.
COPIES = 4  # of the tiles' features: in the cache, for the search, to train on, and as residuals
CACHE_SAMPLE = 16


def announce_disk_space(finest: Planner, plan: Plan, data: PreparedData) -> None:
    """`finest` has the most tiles that the images may be read in."""
    gigabytes = max(0.1, bytes_for_tiles(finest, plan, data) / 1e9)
    lead = "The images make" if plan.task.is_tiled else "If read in tiles, the images make"
    count = counted(count_tiles(finest, data), "tile")
    log.info("%s up to %s, which need up to %.1f GB of disk.", lead, count, gigabytes)


def announce_duration(
    plan: Plan,
    data: PreparedData,
    backbones: Sequence[Backbone] = (),
    *,
    compared: int = 0,
    larger: tuple[int, int] | None = None,
    finest: Planner | None = None,
    epochs_share: float = 1,
) -> None:
    """The time until the model is saved, from a little of the work that is timed now.

    Args:
        backbones: The truncations that a search will read, deepest last.
        compared: On how many images it will compare them.
        larger: Another size that it may try, and which may win.
        finest: The most tiles that the images may be read in.
        epochs_share: How much of the recipe's training will be done.
    """
    encoder, processes = data.encoder, data.workspace.processes
    # A GPU's pace says little about the stages that stay on the CPU.
    if encoder.backbone is None or plan.is_timed_by_steps or processes.device.type != "cpu":
        return
    if not log.isEnabledFor(logging.INFO):
        return
    backbones = backbones or [encoder.backbone]
    tiles = count_tiles(encoder, data)
    passes, matchings = _work(plan, data, _cached_share(data, backbones[-1]), epochs_share)
    matchings += compared * len(backbones) * SEARCH_MATCHINGS
    reading = passes and passes * _seconds_a_pass(encoder, backbones, processes.bfloat16)
    reading *= tiles / len(data.readable) / processes.size
    learning = matchings * _seconds_a_matching(plan) * tiles / len(data.readable)
    if plan.task.normal is not None and epochs_share:
        learning += _seconds_with_bank(plan, data, tiles)
    least = most = reading + learning
    area = math.prod(plan.task.image_size)
    if larger is not None:
        growth = math.prod(larger) / area
        # About half of the work is done before the larger size is tried.
        most = least / 2 + reading * growth**PIXEL_EXPONENT + learning * growth
    if finest is not None:
        pixels = count_tiles(finest, data) * math.prod(finest.recipe().image_size)
        most = max(most, least * pixels / (tiles * area))
    announce_time_left(least, most)


def _work(
    plan: Plan, data: PreparedData, cached: float, epochs_share: float
) -> tuple[float, float]:
    """The passes through the backbone, and the matchings, if each image is one tile."""
    images, training, recipe = len(data.readable), len(data.training), plan.recipe
    passes, matchings = (1 - cached) * images, float(SCORING_MATCHINGS * images)
    if not epochs_share:
        return passes, matchings
    if plan.has_multiple_classes:
        each_fit = STARTING_MATCHINGS + EPOCH_MATCHINGS * recipe.epochs * epochs_share
        matchings += training * max(1, recipe.folds) * each_fit
        if getattr(recipe, "test_boxes", False) and not plan.task.is_tiled:
            matchings += BOX_TEST_MATCHINGS * len(plan.task.classes)
    if recipe.finetuning and plan.parent_id is None:
        passes += FINETUNING_PASSES * training
    # Beside thousands of tiles, these are nothing. Cached images don't mean that their copies are.
    if plan.task.normal is not None and not plan.task.is_tiled:
        passes += EXTRA_IMAGES + turns.most_copies(training)
    return passes, matchings


def _seconds_with_bank(plan: Plan, data: PreparedData, tiles: int) -> float:
    """To build it and to score images, both of which compare many cells with all of its own.

    That is timed apart from a matching, since only some processors speed it up with bfloat16.
    """
    depth, height, width = plan.task.input_shape
    learned = tiles * len(data.training) // len(data.readable)
    pool = min((learned + turns.most_copies(learned)) * height * width, bank.POOL_CELLS)
    image, units = torch.ones(1, depth, height, width), torch.ones(TIMED_BANK_CELLS, depth)
    weights, precision = torch.ones(len(units)), search_precision(data.workspace.processes)
    each = _seconds(lambda: bank.residuals(image, units, weights, precision), 3) / len(units)
    return (pool / (height * width) + tiles + EXTRA_IMAGES) * bank.bank_size(pool) * each


def _cached_share(data: PreparedData, backbone: Backbone) -> float:
    """By a sample of the images or, once those are cut, of their tiles."""
    of_images = map(np.ndarray.tobytes, data.survey.digests[data.readable.rows])
    digests = list(data.tile_digests.values() or of_images)
    sample = digests[:: math.ceil(len(digests) / CACHE_SAMPLE)]
    bfloat16 = data.workspace.processes.bfloat16
    return fmean(data.encoder.has_cached(backbone, digest, bfloat16) for digest in sample)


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


def _seconds_a_pass(encoder: Encoder, backbones: Sequence[Backbone], bfloat16: bool) -> float:
    to, depths = encoder.preprocessing, [backbone.depth for backbone in backbones]
    images = torch.zeros(runtime.streams(), to.channels, to.height, to.width)
    return _seconds(lambda: backbones[-1].frozen(images, depths, bfloat16=bfloat16), 2) / len(
        images
    )


def _seconds_a_matching(plan: Plan) -> float:
    features, height, width = plan.task.input_shape
    cells, patches = torch.ones(8, height * width, features).half(), torch.ones(features, 64)
    return _seconds(lambda: (F.normalize(cells.float(), dim=2) @ patches).amax(1), 40) / len(cells)


def _seconds(work: Callable[[], object], times: int) -> float:
    """The mean, and not the best, since other programs will slow the real work too."""
    work()  # The first time compiles and allocates.
    return timeit(work, number=times) / times
