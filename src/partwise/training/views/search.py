"""Of the views that the options leave open, the cheapest that tells the classes apart as well."""

import math
import shutil
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from partwise.backbones.backbone import Backbone
from partwise.backbones.background import shared_background
from partwise.backbones.cache import FeatureCache
from partwise.backbones.encoder import Encoder
from partwise.backbones.features import STORED_TYPE
from partwise.backbones.parts import PartLocator
from partwise.backbones.preparation import PreparedData, in_tiles
from partwise.backbones.preprocessing import Preprocessing
from partwise.backbones.sizes import larger_size, usual_size
from partwise.core.console import log
from partwise.core.errors import InputError
from partwise.core.examples import Examples
from partwise.core.notices import Notice
from partwise.core.views import Candidate, View, ViewChoice
from partwise.core.wording import argument, percent
from partwise.data.images import Images
from partwise.training.parts.trial import PartsTrial
from partwise.training.plan import Plan, Planner
from partwise.training.views.chosen import ChosenView, as_prepared, by_leader, seen_through, view_of
from partwise.training.views.descriptors import (
    CellDescriptors,
    describe_areas,
    describe_cells,
    describe_pixels,
)
from partwise.training.views.forecast import announce_duration, has_room_for_tiles
from partwise.training.views.kinds import SMOOTHING, Pretrainable, may_smooth, with_shared_parts
from partwise.training.views.probe_cv import ProbeCV, Score
from partwise.training.views.scales import finer_planners, tile_depths

DEPTH_SHARES = (0.5, 0.75, 1.0)
LARGEST_GLYPH = 32  # Grey images up to this side are glyphs, which pictures explain best.
# By channels: the share of a guess's errors up to which pixels are enough. Colour gains the most.
PIXELS_SUFFICE = {1: 0.5, 3: 0.1}
# With this many images, a network from scratch ends far ahead of its probe on a sample.
MANY_IMAGES = 5000
ERRORS_REMAIN = 0.01
STILL_POOR = 0.25  # of a guess's errors


class _Cells(NamedTuple):
    images: Examples
    background: Tensor | None
    matches: Tensor


class _ScoredView(NamedTuple):
    view: View
    score: Score
    locator: PartLocator | None = None
    cells: _Cells | None = None
    in_tiles: tuple[Planner, PreparedData] | None = None


class ViewSearch:
    """`default` stays unless another is better. `may_tile` is whether tiles' scale is left open."""

    def __init__(self, planner: Planner, default: ChosenView, *, may_tile: bool) -> None:
        self.may_tile = may_tile
        self.planner, self.default, self.data = planner, default, default.data
        self.processes = default.data.workspace.processes
        self.entries: list[_ScoredView] = []
        self.why_no_parts = ""
        self.probe = ProbeCV.on(self.data.training, self.data.survey.clusters)
        self.backbone = default.data.encoder.backbone
        self.native_size = (planner.profile.height, planner.profile.width)

    def run(self) -> ChosenView:
        options, method = self.planner.options, self.default.plan.method
        if self.planner.tiles:
            return self._in_tiles_only()
        is_named = options.recipe or self.default.plan.shared_parts
        if is_named or options.backbone == "none" or not isinstance(method, Pretrainable):
            return self._keep("The recipe fixes it.")
        if self.backbone is None:
            return self._from_small_images(method.default_backbone)
        is_fixed = len(self.truncations) == 1 and self.larger is None and not self.finer
        if is_fixed and with_shared_parts(self.planner)[0] is None:
            return self._keep("The options and the backbone leave no other.")
        if self.probe is None:
            return self._keep("There are too few images to compare views.")
        return self._among_depths_and_sizes(self.probe, self.default.plan, self.data.encoder)

    def _in_tiles_only(self) -> ChosenView:
        if self.probe is None:
            return self._keep("There are too few images to compare views.")
        cuts, finest = tile_depths(self.planner, self.backbone), [self.planner, *self.finer][-1]
        announce_duration(self.default.plan, self.data, self.data.encoder, cuts, finest=finest)
        self._try_tiles(self.probe, self.planner)
        why_not_finer = self._try_finer(self.probe, helped=True)
        winner = self.entries[self.probe.winner([entry.score for entry in self.entries])]
        reason = f"It is the cheapest that no other clearly beat. {why_not_finer}"
        return self._switch_to(self.probe, winner, reason.strip())

    def _from_small_images(self, name: str) -> ChosenView:
        probe, profile = self.probe, self.planner.profile
        if profile.channels == 1 and max(self.native_size) <= LARGEST_GLYPH:
            reason = "Tiny grey images are best explained by components that are pictures."
            return self._keep(reason)
        if probe is None:
            return self._keep("There are too few images to compare views.")
        pixels = self.data.everything.pixels
        scratch = by_leader(
            self.processes, lambda: probe.score(describe_pixels(pixels, probe.rows))
        )
        self.entries.append(_ScoredView(view_of(self.default.plan, self.data.encoder), scratch))
        if scratch.error <= PIXELS_SUFFICE[profile.channels] * probe.error_of_guessing:
            return self._keep("The pixels alone tell the classes apart, so no backbone was tried.")
        self.planner = self.planner.with_options(backbone=name)
        planned, obstacle = None, None
        try:
            planned = self.planner.plan()
        except InputError as error:
            obstacle = error.kind
        obstacles = self.processes.from_all(obstacle)
        if "backbone" in obstacles:
            return self._keep("The backbone could not be had.", _offline(name, scratch))
        if planned is None:
            return self._keep("The settings are those of a model from scratch.")
        self.backbone = planned[1].backbone
        return self._among_depths_and_sizes(probe, *planned)

    def _among_depths_and_sizes(self, probe: ProbeCV, plan: Plan, encoder: Encoder) -> ChosenView:
        prepared = as_prepared(encoder, self.data)
        announce_duration(
            *(plan, self.data, prepared, self.truncations),
            larger=self.larger,
            compared=len(probe.rows),
            finest=self.finer[-1] if self.finer else None,
        )
        self._try_depths(probe, plan, encoder)
        why_not_larger, why_not_finer, usual = self._why_not_larger(plan), "", self._best
        if why_not_larger is None:
            larger = self.planner.with_options(image_size=self.larger)
            self._try_depths(probe, *larger.plan(self.backbone))
            why_not_finer = self._try_finer(probe, helped=probe.clearly_beats(self._best, usual))
        # A model from scratch goes first, and then shared parts, which give every reason a place.
        ranked = sorted(self.entries, key=lambda x: (bool(x.view.backbone), x.locator is None))
        winner = ranked[probe.winner([entry.score for entry in ranked])]
        from_scratch = self.data.encoder.backbone is None
        if from_scratch and winner is self.entries[0]:
            return self._keep("The backbone was not clearly better.")
        is_close = from_scratch and winner.score.error > self.entries[0].score.error / 2
        if is_close and self.planner.profile.images > MANY_IMAGES:
            return self._keep("With this many images, training from scratch should catch up.")
        reason = "It is the cheapest that no other clearly beat."
        if winner is self.entries[0] or winner.locator:
            reason = "No other was clearly better."
        if why_not_larger:
            reason += f" {why_not_larger}, so no larger size was tried."
        reason = " ".join(filter(None, [reason, why_not_finer, self._kind_reason(winner)]))
        if self._is_texture(probe, winner):
            reason += " Each matches an area, which did clearly better than one cell."
            chosen = replace(winner.view, smoothing=SMOOTHING)
            return self._switch_to(probe, winner, reason, chosen)
        return self._switch_to(probe, winner, reason)

    def _try_finer(self, probe: ProbeCV, *, helped: bool) -> str:
        """Each scale costs four times the last, so it goes on only while there is much to gain.

        `helped` is whether the last step to more pixels did. Returns why it stopped, if it did.
        """
        for planner in self.finer:
            before = self._best
            is_poor = before.error > STILL_POOR * probe.error_of_guessing
            if before.error <= ERRORS_REMAIN or not (helped or is_poor):
                return "More pixels had little left to gain, so no finer tiles were tried."
            if not has_room_for_tiles(planner, self.default.plan, self.data):
                return "Finer tiles would not fit on the disk."
            self._try_tiles(probe, planner)
            helped = probe.clearly_beats(self._best, before)
        return ""

    def _try_tiles(self, probe: ProbeCV, planner: Planner) -> None:
        """Each depth with single cells, and with areas: a texture may be lost without them."""
        cuts = tile_depths(planner, self.backbone)
        plan, encoder = planner.plan(cuts[-1])
        data, view = in_tiles(seen_through(encoder, self.data)), view_of(plan, encoder)
        log.info(
            "Comparing views in tiles of %dx%d px on %d images", *view.tile or (), len(probe.rows)
        )
        found = data.features_of(cuts, data.everything[probe.rows])
        for backbone, features in zip(cuts, found, strict=True):
            images = data.reading(features)[probe.rows]
            for smoothing in (1, SMOOTHING) if may_smooth(planner) else (view.smoothing,):
                tried = replace(view, depth=backbone.depth, smoothing=smoothing)
                of_patches, _ = self._scored(probe, images, None, smoothing)
                areas = by_leader(
                    self.processes, partial(describe_areas, images, probe.folds, smoothing)
                )
                score = min(of_patches, probe.score(areas), key=lambda score: score.loss)
                self.entries.append(_ScoredView(tried, score, in_tiles=(planner, data)))

    @property
    def _best(self) -> Score:
        return min((entry.score for entry in self.entries), key=lambda score: score.loss)

    @cached_property
    def finer(self) -> list[Planner]:
        return finer_planners(self.planner) if self.may_tile else []

    def _kind_reason(self, winner: _ScoredView) -> str:
        if winner.locator is not None:
            return "Components are the classes' looks of shared parts, which passed their tests."
        cause = self.why_no_parts
        if any(entry.locator is not None for entry in self.entries):
            cause = "they were clearly more accurate than shared parts"
        return f"Components are free patches, since {cause}." if cause else ""

    def _is_texture(self, probe: ProbeCV, winner: _ScoredView) -> bool:
        """By the best matches alone: the mean cell knows a texture already, and hides the gain."""
        if (cells := winner.cells) is None or not may_smooth(self.planner):
            return False

        def compare() -> bool:
            areas = self._described(probe, cells.images, cells.background, SMOOTHING)
            return probe.clearly_beats(probe.score(areas.matches), probe.score(cells.matches))

        return by_leader(self.processes, compare)

    @cached_property
    def truncations(self) -> list[Backbone]:
        backbone = self.backbone
        assert backbone is not None
        if "depth" in self.planner.options.settings or backbone.patch_size is None:
            return [backbone]
        depths = {math.ceil(share * backbone.depth) for share in DEPTH_SHARES}
        return [backbone.truncated(depth) for depth in sorted(depths)]

    @property
    def larger(self) -> tuple[int, int] | None:
        return None if self.is_size_fixed else larger_size(self.native_size)

    @property
    def is_size_fixed(self) -> bool:
        """By the user, or by a backbone that takes no other."""
        assert self.backbone is not None
        usual, fit = usual_size(self.native_size), self.backbone.fit_size
        is_rigid = fit(usual) == fit((2 * usual[0], 2 * usual[1]))
        return is_rigid or self.planner.options.image_size is not None

    def _why_not_larger(self, plan: Plan) -> str | None:
        if self.larger is None:
            return "The size is fixed" if self.is_size_fixed else "The images have few more pixels"
        if min(entry.score.error for entry in self.entries) <= ERRORS_REMAIN:
            return "Hardly any errors remained"
        growth = math.prod(self.larger) / math.prod(plan.task.image_size)
        features = growth * math.prod(plan.task.input_shape) * STORED_TYPE.itemsize
        pixels = math.prod(self.larger) * self.planner.profile.channels * torch.float32.itemsize
        images = len(self.data.dataset)
        free = shutil.disk_usage(self.data.workspace.new_folder()).free
        fits = images * features <= FeatureCache.from_environment().cap
        if all(self.processes.from_all(fits and images * (2 * features + pixels) <= free)):
            return None
        return "More pixels would not fit in the cache or on the disk"

    def _try_depths(self, probe: ProbeCV, plan: Plan, encoder: Encoder) -> None:
        """Score each depth at this size, from one pass of the sample through the backbone."""
        encoder = as_prepared(encoder, self.data)
        pixels = _Decoded(self.data.dataset.images, probe.rows, encoder.preprocessing)
        digests = dict(enumerate(map(np.ndarray.tobytes, self.data.survey.digests[probe.rows])))
        log.info("Comparing views at %dx%d px on %d images", *plan.task.image_size, len(digests))
        found = encoder.cached_depths(self.truncations, pixels, digests, self.data.workspace)
        background, view = None, view_of(plan, encoder)
        if getattr(plan.recipe, "mask_background", False):
            grid = plan.task.input_shape[1:]
            background = shared_background(self.data.everything[probe.rows], grid)
        rows, labels = np.arange(len(probe.rows)), torch.from_numpy(probe.labels)
        for backbone, features in zip(self.truncations, found, strict=True):
            images = Examples(features, pixels, backbone.infer, rows, labels, features.embeddings)
            score, matches = self._scored(probe, images, background, view.smoothing)
            cells = _Cells(images, background, matches)
            self.entries.append(
                _ScoredView(replace(view, depth=backbone.depth), score, cells=cells)
            )
        planner, self.why_no_parts = with_shared_parts(self.planner)
        if planner is not None:  # The last block's parts are the cleanest.
            plan, _ = planner.with_options(image_size=view.image_size).plan(backbone)
            self._try_parts(probe, view, PartsTrial(plan, images, backbone, self.processes))

    def _scored(
        self, probe: ProbeCV, images: Examples, background: Tensor | None, smoothing: int
    ) -> tuple[Score, Tensor]:
        """With the descriptors of the best matches."""

        def described() -> tuple[Score, Tensor]:
            found = self._described(probe, images, background, smoothing)
            return probe.score(torch.cat(found, 1)), found.matches

        return by_leader(self.processes, described)

    def _described(
        self, probe: ProbeCV, images: Examples, background: Tensor | None, smoothing: int
    ) -> CellDescriptors:
        with torch.autocast("cpu", torch.bfloat16, enabled=self.processes.bfloat16_on_cpu):
            return describe_cells(images, probe.clusters, background, smoothing)

    def _try_parts(self, probe: ProbeCV, view: View, trial: PartsTrial) -> None:
        locator, self.why_no_parts = by_leader(self.processes, trial.verdict)
        if locator is not None:
            score = by_leader(self.processes, lambda: probe.score(trial.descriptors(locator)))
            self.entries.append(
                _ScoredView(replace(view, shared_parts=len(locator)), score, locator)
            )

    def _switch_to(
        self, probe: ProbeCV, winner: _ScoredView, reason: str, view: View | None = None
    ) -> ChosenView:
        """`view` is the winner's own, unless it has been adjusted since."""
        view, settings = view or winner.view, dict(self.planner.options.settings)
        planner, data = winner.in_tiles or (self.planner, self.data)
        planner = (winner.locator and with_shared_parts(planner)[0]) or planner
        assert self.backbone is not None
        if self.backbone.patch_size is not None:
            settings["depth"] = view.depth
        if view.smoothing > 1:
            settings["smoothing"] = view.smoothing
        planner = planner.with_options(image_size=view.image_size, settings=settings)
        plan, encoder = planner.plan(self.backbone)
        plan = plan if winner.locator is None else plan.locating(winner.locator)
        data = seen_through(encoder, data)
        chosen = self.default.switched(plan, data, self._choice(winner.view, reason))
        if view.tile or len(probe.rows) < len(data.training) or len(self.truncations) == 1:
            return chosen
        # The search has cached all training images at each depth, so the baseline can try all.
        found = zip(self.truncations, data.features_of(self.truncations), strict=True)
        return replace(chosen, depths={cut.depth: features for cut, features in found})

    def _keep(self, reason: str, *notices: Notice) -> ChosenView:
        choice = self._choice(view_of(self.default.plan, self.data.encoder), reason)
        return replace(self.default, choice=choice, notices=notices)

    def _choice(self, chosen: View, reason: str) -> ViewChoice:
        candidates = tuple(
            Candidate(
                **vars(entry.view),
                log_loss=entry.score.loss,
                accuracy=1 - entry.score.error,
                images=len(entry.score.right),
                chosen=entry.view == chosen,
            )
            for entry in self.entries
        )
        return ViewChoice(chosen.depth, candidates, reason)


@dataclass(frozen=True)
class _Decoded:
    """Some images, decoded only when their features are not in the cache."""

    images: Images
    rows: np.ndarray
    preprocessing: Preprocessing

    def __getitem__(self, positions: np.ndarray) -> Tensor:
        pictures = (self.images.read(row) for row in self.rows[positions].tolist())
        return torch.from_numpy(np.stack([*map(self.preprocessing, pictures)]))


def _offline(name: str, scratch: Score) -> Notice:
    return Notice(
        "no_backbone",
        f"The backbone {name} could not be downloaded, so this model was trained from scratch. A "
        f"probe on the pixels gets {percent(scratch.error)} of these images wrong, and a backbone "
        "often removes most such errors. Train again online, or pass a copy of it as "
        f"{argument('backbone')}.",
    )
