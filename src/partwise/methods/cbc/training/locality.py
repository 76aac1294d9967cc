"""An occlusion test of each component's box: does the box hold what the component responds to?

A late block's cell knows about the whole image, so a component can fire on a blank region because
of something elsewhere. Such a component is marked, and gets no box.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.console import track
from partwise.core.examples import Examples
from partwise.methods.cbc.classifier import DETECTED, TrainedCBC

IMAGES = 3  # the most that are tried for a component
LEAST_DROP = 0.1
LEAST_RATIO = 3.0
LARGEST_SHARE = 0.5  # of an image's cells. Above it, no region is left to compare with.
MOST_TESTED_ALONE = 40
SHIFTS_TRIED = 16


@torch.no_grad()
def depends_on_whole_image(
    model: TrainedCBC, training: Examples, known: Tensor | None = None
) -> Tensor:
    """For each component, whether it fails the test.

    To pass, its detection must drop far more when its box is hidden than when an equal area
    elsewhere is. With many components, those of one class are tested together, to save backbone
    passes. Components in the mask `known` keep their earlier result.
    """
    owners = model.plans()[0].argmax(0)
    groups = torch.arange(len(owners)) if len(owners) <= MOST_TESTED_ALONE else owners
    untested = torch.ones_like(model.whole_image) if known is None else ~known
    failed, pending = model.whole_image.clone(), groups[untested].unique().tolist()
    for group in track(pending, "Testing boxes", len(pending)):
        tested = ((groups == group) & untested).nonzero().flatten()
        images = training.of_class(int(owners[tested[0]])).sample(8 * IMAGES)
        failed[tested] = _fail(model, images, tested)
    return failed


def _fail(model: TrainedCBC, images: Examples, tested: Tensor) -> Tensor:
    maps = model.module.detect(images.read())[:, tested]
    found = maps >= DETECTED
    present = found.flatten(2).any(2)
    shares = found.float().mean((2, 3)).where(present, torch.nan)
    everywhere = shares.nanmedian(0).values > LARGEST_SHARE
    undecided = ~everywhere & present.any(0)
    in_box, elsewhere, tries = torch.zeros(3, len(tested))
    for index in present.sum(1).argsort(descending=True, stable=True).tolist():
        if not (active := undecided & present[index]).any():
            continue
        pixels = images.pixels[images.rows[index : index + 1]]
        masks = _masks(found[index, active].any(0), model, pixels)
        hidden = [pixels.mean((2, 3), keepdim=True).where(mask, pixels) for mask in masks]
        after = model.module.detect(images.encode(torch.cat(hidden)))[:, tested].amax((2, 3))
        drops = (maps[index].amax((1, 2)) - after) * active
        in_box, elsewhere, tries = in_box + drops[0], elsewhere + drops[1].abs(), tries + active
        undecided &= (tries < IMAGES) & ~_passes(in_box, elsewhere, tries)
    return everywhere | ~_passes(in_box, elsewhere, tries)


def _passes(in_box: Tensor, elsewhere: Tensor, tries: Tensor) -> Tensor:
    return in_box >= (LEAST_DROP * tries).maximum(LEAST_RATIO * elsewhere)


def _masks(found: Tensor, model: TrainedCBC, pixels: Tensor) -> list[Tensor]:
    """A mask over each place where a component is `found`, and a shifted copy as the control."""
    reach = round(model.geometry.grid.box[0] / model.geometry.grid.stride[0]) // 2
    boxes = F.max_pool2d(found[None].float(), 2 * reach + 1, 1, reach)[0]
    shifts = torch.stack([torch.randint(side, (SHIFTS_TRIED,)) for side in boxes.shape], 1).tolist()
    control = max((boxes.roll(shift, (0, 1)) * (1 - boxes) for shift in shifts), key=torch.sum)
    return [F.interpolate(mask[None, None], pixels.shape[2:]).bool() for mask in (boxes, control)]
