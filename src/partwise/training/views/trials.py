"""Trying views on the probe's images. search.py decides which to try."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from partwise.backbones.backbone import Backbone
from partwise.backbones.background import shared_background
from partwise.backbones.parts import PartLocator
from partwise.backbones.preparation import PreparedData, in_tiles
from partwise.backbones.preprocessing import Preprocessing
from partwise.core.console import log
from partwise.core.examples import Examples
from partwise.core.views import Candidate, View
from partwise.data.images import Images
from partwise.training.parts.trial import PartsTrial
from partwise.training.plan import Planner
from partwise.training.views.chosen import as_prepared, by_leader, seen_through, view_of
from partwise.training.views.descriptors import (
    CellDescriptors,
    describe_areas,
    describe_cells,
    describe_pixels,
)
from partwise.training.views.kinds import SMOOTHING, may_smooth, with_shared_parts
from partwise.training.views.probe_cv import ProbeCV, Score


class _Cells(NamedTuple):
    images: Examples
    background: Tensor | None
    matches: Tensor


class Trial(NamedTuple):
    view: View
    score: Score
    locator: PartLocator | None = None
    cells: _Cells | None = None
    in_tiles: tuple[Planner, PreparedData] | None = None


class Trials:
    """The views that have been tried so far, in their order."""

    def __init__(self, data: PreparedData, probe: ProbeCV, *, deepest_first: bool = False) -> None:
        self.deepest_first = deepest_first
        self.data, self.probe, self.processes = data, probe, data.workspace.processes
        self.entries: list[Trial] = []
        self.why_no_parts = ""

    @property
    def best(self) -> Score:
        return min((entry.score for entry in self.entries), key=lambda score: score.loss)

    @property
    def winner(self) -> Trial:
        # A model from scratch goes first, and then shared parts, which give every reason a place.
        ranked = self.entries
        if self.deepest_first:
            ranked = sorted(ranked, key=lambda x: (x.view.image_size, -(x.view.depth or 0)))
        ranked = sorted(ranked, key=lambda x: (bool(x.view.backbone), x.locator is None))
        return ranked[self.probe.winner([entry.score for entry in ranked])]

    def candidates(self, chosen: View) -> tuple[Candidate, ...]:
        return tuple(
            Candidate(
                **vars(entry.view),
                log_loss=entry.score.loss,
                accuracy=1 - entry.score.error,
                images=len(entry.score.right),
                chosen=entry.view == chosen,
            )
            for entry in self.entries
        )

    def try_pixels(self, view: View) -> Score:
        describe = partial(describe_pixels, self.data.everything.pixels, self.probe.rows)
        self.entries.append(Trial(view, score := self._score_of(describe)))
        return score

    def try_whole(self, planner: Planner, cuts: Sequence[Backbone]) -> None:
        """Each depth at the planner's size, from one pass of the sample through the backbone."""
        (plan, encoder), rows = planner.plan(cuts[-1]), self.probe.rows
        encoder = as_prepared(encoder, self.data)
        pixels = _Decoded(self.data.dataset.images, rows, encoder.preprocessing)
        digests = dict(enumerate(map(np.ndarray.tobytes, self.data.survey.digests[rows])))
        log.debug("Comparing views at %dx%d px on %d images", *plan.task.image_size, len(rows))
        found = encoder.cached_depths(cuts, pixels, digests, self.data.workspace)
        background, view = None, view_of(plan, encoder)
        if getattr(plan.recipe, "mask_background", False):
            background = shared_background(self.data.everything[rows], plan.task.input_shape[1:])
        positions, labels = np.arange(len(rows)), torch.from_numpy(self.probe.labels)
        for cut, features in zip(cuts, found, strict=True):
            images = Examples(features, pixels, cut.infer, positions, labels, features.embeddings)
            score, matches = self._of_cells(images, background, view.smoothing)
            cells = _Cells(images, background, matches)
            self.entries.append(Trial(replace(view, depth=cut.depth), score, cells=cells))
        sharing, self.why_no_parts = with_shared_parts(planner)
        if sharing is not None:  # The last block's parts are the cleanest.
            plan, _ = sharing.with_options(image_size=view.image_size).plan(cuts[-1])
            self._try_parts(view, PartsTrial(plan, images, cuts[-1], self.processes))

    def try_tiles(self, planner: Planner, cuts: Sequence[Backbone]) -> None:
        """Each depth with single cells, and with areas: a texture may be lost without them."""
        (plan, encoder), rows = planner.plan(cuts[-1]), self.probe.rows
        data, view = in_tiles(seen_through(encoder, self.data)), view_of(plan, encoder)
        log.debug("Comparing views in tiles of %dx%d px on %d images", *view.tile or (), len(rows))
        for cut, features in zip(cuts, data.features_of(cuts, data.everything[rows]), strict=True):
            images = data.reading(features)[rows]
            for smoothing in (1, SMOOTHING) if may_smooth(planner) else (view.smoothing,):
                of_patches, _ = self._of_cells(images, None, smoothing)
                of_areas = self._score_of(
                    partial(describe_areas, images, self.probe.folds, smoothing)
                )
                score = min(of_patches, of_areas, key=lambda score: score.loss)
                tried = replace(view, depth=cut.depth, smoothing=smoothing)
                self.entries.append(Trial(tried, score, in_tiles=(planner, data)))

    def is_texture(self, trial: Trial) -> bool:
        """By the best matches alone: the mean cell knows a texture already, and hides the gain."""
        if (cells := trial.cells) is None:
            return False

        def compare() -> bool:
            areas = self._described(cells.images, cells.background, SMOOTHING)
            scores = map(self.probe.score, (areas.matches, cells.matches))
            return self.probe.clearly_beats(*scores)

        return by_leader(self.processes, compare)

    def _try_parts(self, view: View, trial: PartsTrial) -> None:
        locator, self.why_no_parts = by_leader(self.processes, trial.verdict)
        if locator is not None:
            score = self._score_of(partial(trial.descriptors, locator))
            self.entries.append(Trial(replace(view, shared_parts=len(locator)), score, locator))

    def _score_of(self, describe: Callable[[], Tensor]) -> Score:
        return by_leader(self.processes, lambda: self.probe.score(describe()))

    def _of_cells(
        self, images: Examples, background: Tensor | None, smoothing: int
    ) -> tuple[Score, Tensor]:
        """With the descriptors of the best matches."""

        def described() -> tuple[Score, Tensor]:
            found = self._described(images, background, smoothing)
            return self.probe.score(torch.cat(found, 1)), found.matches

        return by_leader(self.processes, described)

    def _described(
        self, images: Examples, background: Tensor | None, smoothing: int
    ) -> CellDescriptors:
        with torch.autocast("cpu", torch.bfloat16, enabled=self.processes.bfloat16_on_cpu):
            return describe_cells(images, self.probe.clusters, background, smoothing)


@dataclass(frozen=True)
class _Decoded:
    """Some images, decoded only when their features are not in the cache."""

    images: Images
    rows: np.ndarray
    preprocessing: Preprocessing

    def __getitem__(self, positions: np.ndarray) -> Tensor:
        pictures = (self.images.read(row) for row in self.rows[positions].tolist())
        return torch.from_numpy(np.stack([*map(self.preprocessing, pictures)]))
