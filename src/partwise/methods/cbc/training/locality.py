"""Testing each component's box: does it hold what the component responds to?

A late block's cell knows about the whole image, so a component can fire on a blank region because
of something elsewhere. Such a component is marked, and gets no box.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.console import track
from partwise.core.examples import Examples
from partwise.methods.cbc.classifier import DETECTED, TrainedCBC

IMAGES = 3  # for each component, unless an earlier one settles it
LEAST_DROP = 0.1
LEAST_RATIO = 3.0
LARGEST_SHARE = 0.5  # of an image's cells. Past it, no region is left to compare with.
MOST_TESTED_ALONE = 40
SHIFTS_TRIED = 16


@torch.no_grad()
def depends_on_whole_image(
    model: TrainedCBC, training: Examples, known: Tensor | None = None
) -> Tensor:
    """For each component, whether hiding where it is found fails to change it far more than hiding
    as much elsewhere. Among hundreds of components, a class's own share their backbone passes.

    Those that are `known` keep the marks that the model has.
    """
    owners = model.plans()[0].argmax(0)
    units = torch.arange(len(owners)) if len(owners) <= MOST_TESTED_ALONE else owners
    failed, units = (
        model.whole_image.clone(),
        units if known is None else units.masked_fill(known, -1),
    )
    open_units = units[units >= 0].unique().tolist()
    for unit in track(open_units, "Testing boxes", len(open_units)):
        tested = (units == unit).nonzero().flatten()
        images = training.of_class(int(owners[tested[0]])).sample(8 * IMAGES)
        failed[tested] = _fail(model, images, tested)
    return failed


def _fail(model: TrainedCBC, images: Examples, tested: Tensor) -> Tensor:
    maps = model.module.detect(images.read())[:, tested]
    found = maps >= DETECTED
    present = found.flatten(2).any(2)
    shares = found.float().mean((2, 3)).where(present, torch.nan)
    everywhere = shares.nanmedian(0).values > LARGEST_SHARE
    open_cases = ~everywhere & present.any(0)
    own, elsewhere, tries = torch.zeros(3, len(tested))
    for index in present.sum(1).argsort(descending=True, stable=True).tolist():
        if not (now := open_cases & present[index]).any():
            continue
        pixels = images.pixels[images.rows[index : index + 1]]
        hidden = [_hide(pixels, mask) for mask in _masks(found[index, now].any(0), model, pixels)]
        after = model.module.detect(images.encode(torch.cat(hidden)))[:, tested].amax((2, 3))
        drops = (maps[index].amax((1, 2)) - after) * now
        own, elsewhere, tries = own + drops[0], elsewhere + drops[1].abs(), tries + now
        open_cases &= (tries < IMAGES) & ~_holds(own, elsewhere, tries)
    return everywhere | ~_holds(own, elsewhere, tries)


def _holds(own: Tensor, elsewhere: Tensor, tries: Tensor) -> Tensor:
    return own >= (LEAST_DROP * tries).maximum(LEAST_RATIO * elsewhere)


def _masks(found: Tensor, model: TrainedCBC, pixels: Tensor) -> list[Tensor]:
    """The boxes of all the places where it is found, since a board may have several faults; and
    the same shapes moved as far off them as they will go."""
    reach = round(model.geometry.grid.box[0] / model.geometry.grid.stride[0]) // 2
    own = F.max_pool2d(found[None].float(), 2 * reach + 1, 1, reach)[0]
    shifts = torch.stack([torch.randint(side, (SHIFTS_TRIED,)) for side in own.shape], 1).tolist()
    other = max((own.roll(shift, (0, 1)) * (1 - own) for shift in shifts), key=torch.sum)
    return [F.interpolate(one[None, None], pixels.shape[2:]).bool() for one in (own, other)]


def _hide(pixels: Tensor, mask: Tensor) -> Tensor:
    return pixels.mean((2, 3), keepdim=True).where(mask, pixels)
