"""Of the views that the options leave open, the cheapest that tells the classes apart as well."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import torch

from partwise.backbones.backbone import Backbone
from partwise.backbones.cache import FeatureCache
from partwise.backbones.encoder import Encoder
from partwise.backbones.features import STORED_TYPE
from partwise.backbones.sizes import larger_size, usual_size
from partwise.core.console import log
from partwise.core.errors import InputError
from partwise.core.method import FindsConcepts
from partwise.core.notices import Notice
from partwise.core.views import View, ViewChoice
from partwise.core.wording import argument, percent
from partwise.training.plan import Plan, Planner
from partwise.training.views.chosen import SEARCHING, ChosenView, as_prepared, seen_through, view_of
from partwise.training.views.forecast import (
    announce_disk_space,
    announce_duration,
    has_room_for_tiles,
)
from partwise.training.views.kinds import SMOOTHING, Pretrainable, may_smooth, with_shared_parts
from partwise.training.views.probe_cv import ProbeCV, Score
from partwise.training.views.scales import finer_planners
from partwise.training.views.trials import Trials

DEPTH_SHARES = (0.5, 0.75, 1.0)
TILE_DEPTH_SHARES = (0.5, 0.75)  # The last block's cells no longer point at something small.
LARGEST_GLYPH = 32  # Grey images up to this side are glyphs, which pictures explain best.
# By channels: the share of a guess's errors up to which pixels are enough. Colour gains the most.
PIXELS_SUFFICE = {1: 0.5, 3: 0.1}
# With this many images, a network from scratch ends far ahead of its probe on a sample.
MANY_IMAGES = 5000
ERRORS_REMAIN = 0.01
STILL_POOR = 0.25  # of a guess's errors
FEW_ERRORS = "Hardly any errors remained"
TOO_FEW = "There are too few images to compare views."
CHEAPEST = "No slower view was clearly more accurate."
DEEPEST = "Later blocks give more meaningful concepts, and no other view was clearly more accurate."


class ViewSearch:
    """`default` stays unless another is better. `may_tile` is whether tiles' scale is left open."""

    def __init__(self, planner: Planner, default: ChosenView, *, may_tile: bool) -> None:
        self.planner, self.default, self.data = planner, default, default.data
        self.processes, self.backbone = self.data.workspace.processes, self.data.encoder.backbone
        self.native_size = (planner.profile.height, planner.profile.width)
        self.finer = finer_planners(planner) if may_tile else []
        probe = ProbeCV.on(self.data.training, self.data.survey.clusters)
        # A concept should mean something to a person, as a later block's cells do.
        deepest = isinstance(default.plan.method, FindsConcepts)
        self.trials = Trials(self.data, probe, deepest_first=deepest) if probe else None

    def run(self) -> ChosenView:
        options, method = self.planner.options, self.default.plan.method
        is_named = options.recipe or self.default.plan.shared_parts
        if self.planner.tiles:
            return self._among_tiles(self.trials) if self.trials else self._keep(TOO_FEW)
        if is_named or options.backbone == "none" or not isinstance(method, Pretrainable):
            return self._keep("The options left no other view to try.")
        if self.backbone is None:
            return self._from_small_images(method.default_backbone)
        is_fixed = len(self.truncations) == 1 and self.larger is None
        if is_fixed and with_shared_parts(self.planner)[0] is None:
            return self._keep("The options and the backbone left no other view to try.")
        if self.trials is None:
            return self._keep(TOO_FEW)
        return self._among_depths_and_sizes(self.trials, self.default.plan, self.data.encoder)

    def _among_tiles(self, trials: Trials) -> ChosenView:
        cuts, finest = self._cuts(TILE_DEPTH_SHARES), [self.planner, *self.finer][-1]
        log.info(SEARCHING)
        compared = len(trials.probe.rows)
        announce_disk_space(finest, self.default.plan, self.data)
        announce_duration(self.default.plan, self.data, cuts, compared=compared, finest=finest)
        trials.try_tiles(self.planner, cuts)
        reason = f"{CHEAPEST} {self._try_finer(trials, helped=True)}".strip()
        return self._switch_to(trials, trials.winner.view, reason)

    def _from_small_images(self, name: str) -> ChosenView:
        trials, profile = self.trials, self.planner.profile
        if profile.channels == 1 and max(self.native_size) <= LARGEST_GLYPH:
            reason = "Tiny grey images need no backbone, so the model learns from their pixels."
            return self._keep(reason)
        if trials is None:
            return self._keep(TOO_FEW)
        scratch = trials.try_pixels(view_of(self.default.plan, self.data.encoder))
        if scratch.error <= PIXELS_SUFFICE[profile.channels] * trials.probe.error_of_guessing:
            return self._keep("The pixels alone tell the classes apart, so no backbone was tried.")
        self.planner = self.planner.with_options(backbone=name)
        planned, obstacle = None, None
        try:
            planned = self.planner.plan()
        except InputError as error:
            obstacle = error.kind
        obstacles = self.processes.from_all(obstacle)
        if "backbone" in obstacles:
            return self._keep("The backbone could not be downloaded.", _offline(name, scratch))
        if planned is None:
            return self._keep(
                "The settings apply only to training from scratch, so no backbone was tried."
            )
        self.backbone = planned[1].backbone
        return self._among_depths_and_sizes(trials, *planned)

    def _among_depths_and_sizes(self, trials: Trials, plan: Plan, encoder: Encoder) -> ChosenView:
        log.info(SEARCHING)
        data = replace(self.data, encoder=as_prepared(encoder, self.data))
        if finest := self.finer[-1] if self.finer else None:
            announce_disk_space(finest, plan, data)
        announce_duration(
            plan,
            data,
            self.truncations,
            larger=self.larger,
            compared=len(trials.probe.rows),
            finest=finest,
        )
        trials.try_whole(self.planner, self.truncations)
        why_not_larger, why_not_finer, usual = self._why_not_larger(trials, plan), "", trials.best
        if why_not_larger is None:
            trials.try_whole(self.planner.with_options(image_size=self.larger), self.truncations)
            helped = trials.probe.clearly_beats(trials.best, usual)
            why_not_finer = self._try_finer(trials, helped=helped)
        winner, first = trials.winner, trials.entries[0]
        from_scratch = self.data.encoder.backbone is None
        if from_scratch and winner is first:
            return self._keep("The backbone was not clearly better.")
        is_close = from_scratch and winner.score.error > first.score.error / 2
        if is_close and self.planner.profile.images > MANY_IMAGES:
            return self._keep("With this many images, training from scratch should catch up.")
        reason = DEEPEST if trials.deepest_first else CHEAPEST
        if winner is first or winner.locator:
            reason = "No other view was clearly more accurate."
        if why_not_larger:
            reason += f" {why_not_larger}, so no larger size was tried."
        reason = " ".join(filter(None, [reason, why_not_finer, _kind_reason(trials)]))
        if may_smooth(self.planner) and trials.is_texture(winner):
            reason += (
                " They match small areas, which was clearly more accurate than matching single "
                "spots."
            )
            return self._switch_to(trials, replace(winner.view, smoothing=SMOOTHING), reason)
        return self._switch_to(trials, winner.view, reason)

    def _try_finer(self, trials: Trials, *, helped: bool) -> str:
        """Each scale costs four times the last, so it goes on only while there is much to gain.

        `helped` is whether the last step to more pixels did. Returns why it stopped, if it did.
        """
        for planner in self.finer:
            before = trials.best
            is_poor = before.error > STILL_POOR * trials.probe.error_of_guessing
            if before.error <= ERRORS_REMAIN or not (helped or is_poor):
                return "More pixels had little left to gain, so no finer tiles were tried."
            if not has_room_for_tiles(planner, self.default.plan, self.data):
                return "Finer tiles would not fit on the disk or in memory."
            trials.try_tiles(planner, self._cuts(TILE_DEPTH_SHARES))
            helped = trials.probe.clearly_beats(trials.best, before)
        return ""

    @cached_property
    def truncations(self) -> list[Backbone]:
        return self._cuts(DEPTH_SHARES)

    def _cuts(self, shares: Sequence[float]) -> list[Backbone]:
        backbone = self.backbone
        assert backbone is not None
        if "depth" in self.planner.options.settings or backbone.patch_size is None:
            return [backbone]
        depths = {math.ceil(share * backbone.depth) for share in shares}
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

    def _why_not_larger(self, trials: Trials, plan: Plan) -> str | None:
        if self.larger is None:
            return "The size is fixed" if self.is_size_fixed else "The images are not much larger"
        if min(entry.score.error for entry in trials.entries) <= ERRORS_REMAIN:
            return FEW_ERRORS
        growth = math.prod(self.larger) / math.prod(plan.task.image_size)
        features = growth * math.prod(plan.task.input_shape) * STORED_TYPE.itemsize
        pixels = math.prod(self.larger) * self.planner.profile.channels * torch.float32.itemsize
        images = len(self.data.dataset)
        free = shutil.disk_usage(self.data.workspace.new_folder()).free
        fits = images * features <= FeatureCache.from_environment().cap
        if all(self.processes.from_all(fits and images * (2 * features + pixels) <= free)):
            return None
        return "More pixels would not fit in the cache or on the disk"

    def _switch_to(self, trials: Trials, view: View, reason: str) -> ChosenView:
        """`view` is the winner's, perhaps with larger components."""
        winner, settings = trials.winner, dict(self.planner.options.settings)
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
        choice = ViewChoice(view.depth, trials.candidates(winner.view), reason)
        chosen = self.default.switched(plan, data, choice)
        if view.tile or len(trials.probe.rows) < len(data.training) or len(self.truncations) == 1:
            return chosen
        # The search has cached all training images at each depth, so the baseline can try all.
        found = zip(self.truncations, data.features_of(self.truncations), strict=True)
        return replace(chosen, depths={cut.depth: features for cut, features in found})

    def _keep(self, reason: str, *notices: Notice) -> ChosenView:
        view = view_of(self.default.plan, self.data.encoder)
        choice = ViewChoice(view.depth, self.trials.candidates(view) if self.trials else (), reason)
        return replace(self.default, choice=choice, notices=notices)


def _kind_reason(trials: Trials) -> str:
    if trials.winner.locator is not None:
        return (
            "The images have parts that recur in every class, so the model compares how those look."
        )
    cause = trials.why_no_parts
    if any(entry.locator is not None for entry in trials.entries):
        cause = "that was clearly more accurate than shared parts"
    return f"Components may match anywhere in an image, since {cause}." if cause else ""


def _offline(name: str, scratch: Score) -> Notice:
    return Notice(
        "no_backbone",
        f"The backbone {name} could not be downloaded, so this model was trained from scratch, "
        "and is probably less accurate: a quick test on the pixels alone got "
        f"{percent(scratch.error)} of the images wrong. Train again online, or give a copy of the "
        f"backbone's folder as {argument('backbone')}.",
    )
