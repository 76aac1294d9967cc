"""Descriptors: one vector per image, made without labels, that stands in for a model."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.backbones.features import Features
from partwise.backbones.whitening import fit_whitening
from partwise.core.examples import Rows

WHITENING_CELLS = 24_000
COMMON_PATCHES = 128
RARE_PATCHES = 384
RARE_SHARE = 1 / 64  # of an image's cells
MEAN_WEIGHT = 0.5
FILTERS = 96
PIXEL_SIDE = 32


class CellDescriptors(NamedTuple):
    matches: Tensor
    means: Tensor


@torch.no_grad()
def describe_cells(
    features: Features, clusters: np.ndarray, background: Tensor | None = None, smoothing: int = 1
) -> CellDescriptors:
    """What components would see: the best match of each of some patches, and the mean cell.

    Most of the patches are rare ones, since a small defect is rare. Features are in rows 0 to N.
    Cells of the `background` (N × rows × columns) are left out, as they are for components.
    """
    count, length = len(clusters), features.height * features.width
    some = torch.randperm(count)[: max(8, WHITENING_CELLS // length)].numpy()[:, None]
    whitening = fit_whitening((features[row] for row in some), smoothing)

    def cells(row: int) -> Tensor:
        every = whitening(features[np.array([row])])[0].flatten(1).T.float()
        return F.normalize(every if background is None else every[~background[row].flatten()])

    def drawn(image: Tensor) -> Tensor:
        return image[torch.randint(len(image), ())]

    def rare(image: Tensor) -> Tensor:
        rarest = (image @ common.T).amax(1).argsort()[: max(4, round(RARE_SHARE * length))]
        return drawn(image[rarest])

    sources = torch.randperm(count)[torch.arange(COMMON_PATCHES + RARE_PATCHES) % count].tolist()
    common = torch.stack([drawn(cells(r)) for r in sources[:COMMON_PATCHES]])
    patches = torch.cat([common, torch.stack([rare(cells(r)) for r in sources[COMMON_PATCHES:]])])
    matches, means = torch.empty(count, len(patches)), torch.empty(count, features.depth)
    for row, image in enumerate(map(cells, range(count))):
        matches[row], means[row] = (image @ patches.T).amax(0), image.mean(0)
    # A patch matches its source image perfectly, which would leak: use the others' best match.
    related = torch.from_numpy(clusters[:, None] == clusters[sources])
    matches = matches.where(~related, matches.masked_fill(related, -1).amax(0))
    return CellDescriptors(_centred(matches), MEAN_WEIGHT * _centred(means))


@torch.no_grad()
def describe_pixels(pixels: Rows, rows: np.ndarray) -> Tensor:
    """What a network from scratch starts with: where random filters respond, and the colours."""
    images = torch.cat([F.adaptive_avg_pool2d(pixels[row], PIXEL_SIDE) for row in rows[:, None]])
    filters = torch.randn(FILTERS, images.shape[1], 5, 5)
    filters -= filters.mean((2, 3), keepdim=True)
    responses = [F.avg_pool2d(F.conv2d(part, filters).relu(), 7, 4) for part in images.split(32)]
    edges = F.normalize(torch.cat(responses).flatten(1)).sqrt()
    colours = F.avg_pool2d(images, 4).flatten(1)
    return torch.cat([_centred(edges), MEAN_WEIGHT * _centred(colours)], 1)


def _centred(values: Tensor) -> Tensor:
    centred = values - values.mean(0)
    norm: Tensor = centred.norm()
    return centred / norm.clamp_min(1e-12)
