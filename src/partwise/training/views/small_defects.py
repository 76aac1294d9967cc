"""How well a view finds small made-up defects, which is all that good parts alone can tell."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.backbones.backbone import Backbone
from partwise.backbones.background import has_plain_background
from partwise.backbones.grid import Size
from partwise.backbones.preparation import PreparedData
from partwise.backbones.preprocessing import Preprocessing
from partwise.backbones.sizes import CELL
from partwise.backbones.tiling import TileLayout, cut
from partwise.core.boxes import moved, scaled
from partwise.core.console import track
from partwise.core.examples import Examples
from partwise.core.seeding import seeded
from partwise.data.large.overview import IN_TILES
from partwise.data.made_up_defects import SIDES, with_defect
from partwise.data.picture import Picture
from partwise.data.value_range import range_of
from partwise.methods.anomaly import bank
from partwise.training.normality.directions import MADE_UP_EMPHASIS, most_changed
from partwise.training.normality.residuals import search_precision
from partwise.training.views.chosen import by_leader
from partwise.training.views.probe_cv import SEED

REFERENCES, TRIED = 12, 6  # good images: to learn from, and to draw on
FEWEST_TRIED = 2
DEFECTS = 48
# Defects are 4% to 12% of this many of the image's own pixels across. Parts on a plain background
# get larger ones. They differ from each other in small marks, and their whole shape counts too.
ON_SURFACE, ON_PARTS = 140, 1024
AREA_SIDE = 448
POOL_CELLS = bank.POOL_CELLS // 6


class GoodParts(NamedTuple):
    """The rows of two sets of good images that share no cluster."""

    references: np.ndarray
    tried: np.ndarray
    defect_scale: int

    @classmethod
    def of(cls, normal: Examples, clusters: np.ndarray, cells: Size) -> "GoodParts | None":
        """None if there are too few."""
        with seeded(SEED, "good parts"):
            rows = normal.sample(len(normal)).rows
        distinct = rows[np.sort(np.unique(clusters[rows], return_index=True)[1])]
        tried = distinct[: min(TRIED, len(distinct) // 3)]
        references = rows[~np.isin(clusters[rows], clusters[tried])][:REFERENCES]
        if len(tried) < FEWEST_TRIED:
            return None
        wholes = replace(normal, tiles=None)[np.isin(normal.rows, references)]
        return cls(
            references, tried, ON_PARTS if has_plain_background(wholes, cells) else ON_SURFACE
        )

    def are_resolved_at(self, shrink: float) -> bool:
        """Whether the smallest defect fills a cell, so that a finer scale has nothing to add."""
        return min(SIDES) * self.defect_scale / shrink >= CELL


def found_defects(
    data: PreparedData, parts: GoodParts, backbones: Sequence[Backbone]
) -> list[np.ndarray]:
    """For each backbone and defect: the share of good images that are less novel than its image.

    That is 0 if the most novel cell isn't on the defect.
    """
    sample = data.everything[np.r_[parts.references, parts.tried]]
    of_good = map(data.reading, data.features_of(backbones, sample))
    spoiled, changes = map(torch.stack, zip(*_spoiled(data, parts), strict=True))
    rows, workspace = np.arange(len(spoiled)), data.workspace
    of_spoiled = data.encoder.cached_depths(
        backbones, spoiled, data.digests_of(spoiled, rows), workspace
    )
    return [
        by_leader(workspace.processes, partial(_found, data, parts, good, features[rows], changes))
        for good, features in zip(of_good, of_spoiled, strict=True)
    ]


def _found(
    data: PreparedData, parts: GoodParts, good: Examples, spoiled: Tensor, changes: Tensor
) -> np.ndarray:
    """With a small bank, scored as a model of this view would. `spoiled` are features."""
    pool = bank.draw_cells([good[parts.references].in_tiles()], POOL_CELLS)
    precision, is_tiled = search_precision(data.workspace.processes), good.tiles is not None
    cells, _ = bank.build_bank(pool, torch.from_numpy(data.clusters), precision)

    def residuals(features: Tensor) -> Tensor:
        return bank.residuals(features, cells.units, cells.weights).mT.reshape(features.shape)

    of_defects = residuals(spoiled)
    direction = F.normalize(most_changed(of_defects, changes).sum(0, keepdim=True))
    direction *= math.sqrt(MADE_UP_EMPHASIS) * is_tiled

    def maps_of(grids: Tensor) -> Tensor:
        context = bank.context_shares(is_tiled=is_tiled)
        return bank.novelty_in_context(grids, context, direction).flatten(1)

    tried = (maps_of(residuals(image.in_tiles().read())) for image in good[parts.tried].chunks(1))
    usual, maps = torch.stack([bank.image_novelty(x).max() for x in tried]), maps_of(of_defects)
    changed = F.adaptive_max_pool2d(changes, spoiled.shape[2:])
    is_hit = F.max_pool2d(changed, 3, 1, 1).flatten(1).gather(1, maps.argmax(1, keepdim=True)) > 0
    return np.asarray(((bank.image_novelty(maps)[:, None] > usual) & is_hit).float().mean(1))


def _spoiled(data: PreparedData, parts: GoodParts) -> Iterator[tuple[Tensor, Tensor]]:
    """For each defect, the pixels of its image or tile, and how much they changed (1 × H × W)."""
    to, rows = data.encoder.preprocessing, parts.tried
    for turn, row in enumerate(track(rows.tolist(), "Drawing small defects", len(rows))):
        numbers = range(turn, DEFECTS, len(rows))
        canvases = _canvases(data.dataset.images.read(row, IN_TILES), to, parts, numbers)
        for number, (picture, inside) in zip(numbers, canvases, strict=True):
            levels = range_of(picture, to.value_range, to.roi)
            scale = parts.defect_scale * picture.pixels.shape[1] / picture.size[0]
            before, after = to(picture), to(with_defect(picture, inside, levels, number, scale))
            yield torch.from_numpy(after), torch.from_numpy(abs(after - before)).sum(0, True)


def _canvases(
    whole: Picture, to: Preprocessing, parts: GoodParts, numbers: Sequence[int]
) -> Iterator[tuple[Picture, np.ndarray]]:
    """For each defect, the image or the tile to draw it on, and the pixels where it may lie.

    Those are of one area of the image that isn't blank, which is the same for every view.
    """
    side = max(parts.defect_scale, AREA_SIDE)
    with cut(whole, TileLayout(side, side), to.value_range, to.roi) as areas:
        chosen = [areas.any_box(number) for number in numbers]
    with cut(whole, to.tiles or TileLayout(*whole.size[::-1]), to.value_range, to.roi) as image:
        for area in chosen:
            frame = image.nearest(area)
            picture = image.read(frame) if to.tiles else whole
            shape, within = picture.pixels.shape[:2], moved(area, -frame[0], -frame[1])
            left, top, right, bottom = np.clip(scaled(within, picture.size, shape[::-1]), 0, None)
            inside = np.zeros(shape, bool)
            inside[top:bottom, left:right] = image.inside(frame, shape)[top:bottom, left:right]
            yield picture, inside | ~inside.any()
