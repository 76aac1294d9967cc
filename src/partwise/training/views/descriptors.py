"""Descriptors: one vector per image, made without its own label, that stands in for a model."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.backbones.narrowing import held_out_matches
from partwise.backbones.whitening import fit_whitening
from partwise.core.console import track
from partwise.core.examples import Examples, Rows

WHITENING_CELLS = 24_000
COMMON_PATCHES = 128
RARE_PATCHES = 384
RARE_SHARE = 1 / 64  # of an image's cells, or of one tile's: a small defect is no larger in a panel
MEAN_WEIGHT = 0.5
AREA_CELLS, MOST_EACH = 200_000, 1024  # of all images, and of one
FILTERS = 96
PIXEL_SIDE = 32


class CellDescriptors(NamedTuple):
    matches: Tensor
    means: Tensor


@torch.no_grad()
def describe_cells(
    images: Examples, clusters: np.ndarray, background: Tensor | None = None, smoothing: int = 1
) -> CellDescriptors:
    """What components would see: the best match of each of some patches, and the mean cell.

    Most of the patches are rare ones, since a small defect is rare. The inputs are not whitened.
    Cells of the `background` (N × rows × columns) are left out, as they are for components.
    """
    count, unit_cells = len(images), _unit_cells(images, smoothing)
    depth, length = images.in_tiles()[:1].read().flatten(2).shape[1:]

    @lru_cache(maxsize=1)
    def cells(at: int) -> Tensor:
        every = unit_cells(at)
        return every if background is None else every[~background[at].flatten()]

    @lru_cache(maxsize=1)
    def rarest(at: int) -> Tensor:
        image = cells(at)
        return image[(image @ common.T).amax(1).argsort()[: max(4, round(RARE_SHARE * length))]]

    def drawn(cells_of: Callable[[int], Tensor], sources: list[int]) -> Tensor:
        """A cell from each source. They are read in order, so that none is read twice."""
        found = torch.empty(len(sources), depth)
        for place in track(
            np.argsort(sources, kind="stable").tolist(), "Drawing patches", len(sources)
        ):
            among = cells_of(sources[place])
            found[place] = among[torch.randint(len(among), ())]
        return found

    sources = torch.randperm(count)[torch.arange(COMMON_PATCHES + RARE_PATCHES) % count].tolist()
    common = drawn(cells, sources[:COMMON_PATCHES])
    patches = torch.cat([common, drawn(rarest, sources[COMMON_PATCHES:])])
    matches, means = torch.empty(count, len(patches)), torch.empty(count, depth)
    for row, image in enumerate(track(map(cells, range(count)), "Matching patches", count)):
        matches[row], means[row] = (image @ patches.T).amax(0), image.mean(0)
    # A patch matches its source image perfectly, which would leak: use the others' best match.
    related = torch.from_numpy(clusters[:, None] == clusters[sources])
    matches = matches.where(~related, matches.masked_fill(related, -1).amax(0))
    return CellDescriptors(_centred(matches), MEAN_WEIGHT * _centred(means))


@torch.no_grad()
def describe_areas(images: Examples, folds: np.ndarray, smoothing: int) -> Tensor:
    """For large images: the best match of each class's own direction, from the other folds."""
    each, unit_cells = min(MOST_EACH, AREA_CELLS // len(images)), _unit_cells(images, smoothing)
    every = track(map(unit_cells, range(len(images))), "Comparing areas", len(images))
    cells = torch.stack([image[torch.randint(len(image), (each,))] for image in every])
    members = map(images.has, images.classes())
    matches = [held_out_matches(cells, has, torch.from_numpy(folds)) for has in members]
    return _centred(torch.stack(matches, 1))


def _unit_cells(images: Examples, smoothing: int) -> Callable[[int], Tensor]:
    """From an image's position to its whitened cells: L × D."""
    tiles = images.in_tiles()
    some = tiles.sample(max(8, WHITENING_CELLS // tiles[:1].read()[0, 0].numel()))
    whitening = fit_whitening((inputs for inputs, _ in some.batches(1)), smoothing)

    def cells(at: int) -> Tensor:
        white = whitening(images[at : at + 1].in_tiles().read())
        return F.normalize(white.movedim(1, -1).flatten(0, 2).float())

    return cells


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
