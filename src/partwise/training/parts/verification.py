"""Testing shared parts themselves. Accuracy can't: a late block's every cell knows the class."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from sklearn.linear_model import Ridge
from torch import Tensor

from partwise.backbones.frozen import BackboneOutput
from partwise.backbones.grid import Grid
from partwise.backbones.parts import PartLocator, part_regions
from partwise.core.estimators import fit_standardised
from partwise.core.examples import Examples

IMAGES = 16
LEAST_IN_BOX = 0.5  # of a part's attention. A texture's is spread over the image.
SHIFT = 0.15  # of each side
SAME_PLACE = 0.1  # likewise
LEAST_FOLLOWED = 0.65  # of the images
FEWEST_PARTS = 4
MOST_LEFT = 1 / 3  # of the evidence for the class, once the subject is hidden
PENALTY = 0.3  # of the probe that measures that evidence, for each feature

Read = Callable[[Tensor], BackboneOutput]  # from pixels
# Why a model gets no shared parts.
NO_RECURRING_PARTS = "no parts recur at one place in each image"
PARTS_STAY_PUT = "the parts that were found don't move with the image"
CLASS_SHOWS_ELSEWHERE = "the class still shows when the parts that were found are hidden"


class Verdict(NamedTuple):
    """The parts that passed or, if too few did, the reason."""

    locator: PartLocator | None
    failure: str = ""


@torch.no_grad()
def verify_parts(locator: PartLocator, examples: Examples, read: Read, grid: Grid) -> Verdict:
    """Keep the parts that lie at one place and move with the image, on a subject that decides."""
    order = torch.randperm(len(examples))
    count = min(IMAGES, len(examples) // 2)
    tested, others = examples[order[:count]], examples[order[count:]]
    features = tested.read()
    sightings = locator(features)
    attention, visibility = sightings.attention, sightings.visibility
    regions = part_regions(attention, grid)
    passes = _share_in_boxes(attention, regions).median(0).values >= LEAST_IN_BOX
    if passes.sum() < FEWEST_PARTS:
        return Verdict(None, NO_RECURRING_PARTS)
    pixels = tested.pixels[tested.rows]
    moved = part_regions(locator(read(_moved(pixels))[0]).attention, grid)
    passes &= _share_followed(regions, moved, visibility > 0) >= LEAST_FOLLOWED
    if passes.sum() < FEWEST_PARTS:
        return Verdict(None, PARTS_STAY_PUT)
    subject = F.interpolate((locator.subject(features) > 0)[:, None].float(), pixels.shape[2:])
    _, hidden = read(pixels.lerp(pixels.mean((2, 3), keepdim=True), subject))
    if not _loses_its_class(tested, hidden, others):
        return Verdict(None, CLASS_SHOWS_ELSEWHERE)
    return Verdict(locator.only(passes.nonzero().flatten().tolist()))


def _share_in_boxes(attention: Tensor, regions: Tensor) -> Tensor:
    down, across = ((torch.arange(side) + 0.5) / side for side in attention.shape[2:])
    left, top, right, bottom = regions[..., None].unbind(2)
    rows, columns = (down >= top) & (down <= bottom), (across >= left) & (across <= right)
    return (attention * rows[..., None] * columns[:, :, None]).sum((2, 3))


def _moved(pixels: Tensor) -> Tensor:
    """Mirrored, then shifted down and to the right."""
    height, width = pixels.shape[2:]
    padding = (round(SHIFT * width), 0, round(SHIFT * height), 0)
    return F.pad(pixels.flip(3), padding, "replicate")[:, :, :height, :width]


def _share_followed(regions: Tensor, moved: Tensor, visible: Tensor) -> Tensor:
    """For each part, how often it is found where `_moved` took it, unless that is off the image."""
    before, after = ((boxes[..., :2] + boxes[..., 2:]) / 2 for boxes in (regions, moved))
    expected = torch.stack([1 - before[..., 0], before[..., 1]], 2) + SHIFT
    counted = visible & (expected < 1 - SAME_PLACE / 2).all(2)
    followed: Tensor = (after - expected).norm(dim=2) <= SAME_PLACE
    return (followed & counted).sum(0) / counted.sum(0).clamp_min(1)


def _loses_its_class(tested: Examples, hidden: Tensor, others: Examples) -> bool:
    """By a probe on the whole image's embedding, which knows nothing of the parts."""
    assert tested.embeddings is not None
    classes = int(max(tested.labels.max(), others.labels.max())) + 1
    targets, own = others.mask(classes).float().numpy(), tested.mask(classes).numpy()
    probe = fit_standardised(
        Ridge(PENALTY * hidden.shape[1]), tested.embeddings(others.rows), targets
    )
    scores = map(probe.predict, (tested.embeddings(tested.rows), hidden.numpy()))
    # Centred, since hiding also moves all images' scores alike, which says nothing of their class.
    whole, without = ((values - values.mean(0))[own].mean() for values in scores)
    return bool(without < MOST_LEFT * whole)
