"""The two steps that follow training: testing each component's box, and shifting thresholds.

A late block's cell knows about the whole image, so a component can fire on a blank region because
of something elsewhere. An occlusion test marks such a component, which then gets no box.

A component matches its training images better than new ones, so thresholds that are set on those
miss new defects. If the good class is known by the absence of defects, each miss passes as good.
All detection thresholds are therefore shifted by one amount, which is fitted on held-out images.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.backbones.grid import region_index
from partwise.core.console import track
from partwise.core.examples import Examples, joined
from partwise.core.method import Weights
from partwise.methods.cbc.classifier import DETECTED, TrainedCBC
from partwise.methods.cbc.training.upkeep import best_similarities

IMAGES = 3  # the most that are tried for a component
LEAST_DROP = 0.1
LEAST_RATIO = 3.0
LARGEST_SHARE = 0.5  # of an image's cells. Above it, no region is left to compare with.
MOST_TESTED_ALONE = 40
SHIFTS_TRIED = 16

SHIFTS = torch.linspace(-1.2, 1.2, 25)  # in the sigmoid's logits
TEMPERATURES = torch.logspace(-2, 0, 21)
# In nats over the whole sample, at a shift of 1. It keeps a small sample from shifting far.
SHIFT_PENALTY = 2.0
MOST_SCORES = 500_000  # images × classes. One number needs no more to be fitted.


@torch.no_grad()
def depends_on_whole_image(
    model: TrainedCBC, training: Examples, known: Tensor | None = None
) -> Tensor:
    """For each component, whether it fails the occlusion test.

    To pass, its detection must drop far more when its box is hidden than when an equal area
    elsewhere is. A texture's component is found all over, so it must instead be found in its box
    alone. With many components, those of one class are tested together, to save backbone
    passes. Components in the mask `known` keep their earlier result.
    """
    owners = model.plans()[0].argmax(0)
    groups = torch.arange(len(owners)) if len(owners) <= MOST_TESTED_ALONE else owners
    untested = torch.ones_like(model.whole_image) if known is None else ~known
    failed, pending = model.whole_image.clone(), groups[untested].unique().tolist()
    for group in track(pending, "Testing boxes", len(pending)):
        tested = ((groups == group) & untested).nonzero().flatten()
        is_own = training.has(int(owners[tested[0]]))
        images, others = training[is_own].sample(8 * IMAGES), training[~is_own].sample(IMAGES)
        alone = model.only(tested)
        if training.tiles:  # A cell knows only its own tile.
            images, others = _best_tiles(alone, images), others.in_tiles().sample(IMAGES)
        failed[tested] = _fail(alone, images, others)
    return failed


def _best_tiles(model: TrainedCBC, images: Examples) -> Examples:
    """Of each image, the tile with the strongest detections."""
    best = []
    for tiles in map(Examples.in_tiles, images.chunks(1)):
        strengths = best_similarities(model.network, tiles).sum(1)
        best.append(tiles[strengths.argmax(keepdim=True)])
    return joined(best)


def _fail(model: TrainedCBC, images: Examples, others: Examples) -> Tensor:
    maps = model.module.detect(images.read())
    found = maps >= DETECTED
    present = found.flatten(2).any(2)
    shares = found.float().mean((2, 3)).where(present, torch.nan)
    everywhere = shares.nanmedian(0).values > LARGEST_SHARE
    undecided = ~everywhere & present.any(0)
    in_box, elsewhere, tries = torch.zeros(3, len(model.ids))
    for index in present.sum(1).argsort(descending=True, stable=True).tolist():
        if not (active := undecided & present[index]).any():
            continue
        pixels = images.pixels[images.rows[index : index + 1]]
        masks = _masks(found[index, active].any(0), model, pixels)
        hidden = [pixels.mean((2, 3), keepdim=True).where(mask, pixels) for mask in masks]
        after = model.module.detect(images.encode(torch.cat(hidden))).amax((2, 3))
        drops = (maps[index].amax((1, 2)) - after) * active
        in_box, elsewhere, tries = in_box + drops[0], elsewhere + drops[1].abs(), tries + active
        undecided &= (tries < IMAGES) & ~_passes(in_box, elsewhere, tries)
    passed = _passes(in_box, elsewhere, tries)
    for at in everywhere.nonzero().flatten().tolist():
        best = images[maps[:, at].amax((1, 2)).argsort(descending=True, stable=True)]
        passed[at] = _is_found_in_box_alone(model, best, others, at)
    return ~passed


def _is_found_in_box_alone(
    model: TrainedCBC, images: Examples, others: Examples, component: int
) -> bool:
    """Whether its box, pasted into another class's image, brings the component with it."""
    for image, other in zip(images.chunks(1), others.chunks(1), strict=False):
        region = tuple(model.locate(image.read())[1][0, component].tolist())
        pixels = other.pixels[other.rows].clone()
        box = region_index(region, pixels.shape[2:])
        pixels[0][box] = image.pixels[image.rows][0][box]
        before, after = (
            model.locate(x)[0][0, component] for x in (other.read(), other.encode(pixels))
        )
        if after >= DETECTED and after - before >= LEAST_DROP:
            return True
    return False


def _passes(in_box: Tensor, elsewhere: Tensor, tries: Tensor) -> Tensor:
    return in_box >= (LEAST_DROP * tries).maximum(LEAST_RATIO * elsewhere)


def _masks(found: Tensor, model: TrainedCBC, pixels: Tensor) -> list[Tensor]:
    """A mask over each place where a component is `found`, and a shifted copy as the control."""
    reach = round(model.geometry.grid.box[0] / model.geometry.grid.stride[0]) // 2
    boxes = F.max_pool2d(found[None].float(), 2 * reach + 1, 1, reach)[0]
    shifts = torch.stack([torch.randint(side, (SHIFTS_TRIED,)) for side in boxes.shape], 1).tolist()
    control = max((boxes.roll(shift, (0, 1)) * (1 - boxes) for shift in shifts), key=torch.sum)
    return [F.interpolate(mask[None, None], pixels.shape[2:]).bool() for mask in (boxes, control)]


@torch.no_grad()
def best_shift(folds: Sequence[tuple[TrainedCBC, Examples]]) -> float:
    """The shift with the least log loss on each network's held-out images, at any temperature."""
    most = MOST_SCORES // (len(folds) * len(folds[0][0].classes))
    if sum(len(unseen) for _, unseen in folds) > most * len(folds):
        folds = [(model, unseen.sample(most)) for model, unseen in folds]
    by_shift = torch.cat([_shifted_scores(*fold) for fold in folds], 1)
    labels = torch.cat([unseen.labels for _, unseen in folds])
    losses = [
        min(F.cross_entropy(scores / t, labels, reduction="sum") for t in TEMPERATURES)
        for scores in by_shift
    ]
    return float(SHIFTS[(torch.stack(losses) + SHIFT_PENALTY * SHIFTS**2).argmin()])


def shifted(weights: Weights, shift: float) -> Weights:
    centres = weights["detection.centre"] - shift / weights["detection.slope"]
    return {**weights, "detection.centre": centres}


def _shifted_scores(model: TrainedCBC, unseen: Examples) -> Tensor:
    """Shifts × N × C."""
    detection, cosines = model.module.detection, best_similarities(model.network, unseen)
    step = 1 / detection.get_buffer("slope")
    detections = (detection.probability((cosines + x * step)[:, :, None, None]) for x in SHIFTS)
    return torch.stack([model.module.reasoning(found).amax((2, 3, 4)) for found in detections])
