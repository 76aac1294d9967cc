"""The view stage: of the views that the options leave open, take the cheapest that is as good."""

import math
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np
import torch
from torch import Tensor

from partwise.backbones.backbone import Backbone
from partwise.backbones.background import shared_background
from partwise.backbones.cache import FeatureCache
from partwise.backbones.encoder import Encoder
from partwise.backbones.features import STORED_TYPE, Features
from partwise.backbones.parts import PartLocator
from partwise.backbones.pixels import load_pixels
from partwise.backbones.preparation import PreparedData
from partwise.backbones.preprocessing import Preprocessing
from partwise.backbones.sizes import larger_size, usual_size
from partwise.core.console import log
from partwise.core.errors import InputError
from partwise.core.examples import Examples
from partwise.core.notices import Notice
from partwise.core.seeding import seeded
from partwise.core.views import Candidate, View, ViewChoice
from partwise.core.wording import argument, percent
from partwise.data.images import Images
from partwise.training.checkpoints import Checkpoints
from partwise.training.parts.trial import PartsTrial
from partwise.training.plan import Plan, Planner
from partwise.training.views.descriptors import CellDescriptors, describe_cells, describe_pixels
from partwise.training.views.forecast import announce_duration
from partwise.training.views.kinds import SMOOTHING, may_smooth, with_shared_parts
from partwise.training.views.probe_cv import SEED, ProbeCV, Score

DEPTH_SHARES = (0.5, 0.75, 1.0)
LARGEST_GLYPH = 32  # Grey images up to this side are glyphs, which pictures explain best.
# By channels: the share of a guess's errors up to which pixels are enough. Colour gains the most.
PIXELS_SUFFICE = {1: 0.5, 3: 0.1}
# With this many images, a network from scratch ends far ahead of its probe on a sample.
MANY_IMAGES = 5000
ERRORS_REMAIN = 0.01

Outcome = TypeVar("Outcome")


@runtime_checkable
class Pretrainable(Protocol):
    """A method that can read a backbone, at the block that its setting `depth` names."""

    default_backbone: str


@dataclass(frozen=True)
class ChosenView:
    plan: Plan
    data: PreparedData
    checkpoints: Checkpoints
    choice: ViewChoice
    notices: tuple[Notice, ...] = ()
    depths: Mapping[int, Features] = field(default_factory=dict)  # the features of each block


def choose_view(
    planner: Planner, plan: Plan, data: PreparedData, checkpoints: Checkpoints
) -> ChosenView:
    """`plan` and `data` have the recipe's default view, which stays unless another is better."""
    search = _ViewSearch(planner, ChosenView(plan, data, checkpoints, ViewChoice()))
    chosen = search.run()
    if not search.entries and (backbone := data.encoder.backbone):  # A search announces its own.
        announce_duration(plan, data, data.encoder, [backbone])
    for candidate in chosen.choice.candidates:
        log.info("Tried %s", candidate)
    log.info("View: %s. %s", _view_of(chosen.plan, chosen.data.encoder), chosen.choice.reason)
    if chosen.plan.has_multiple_classes:
        log.info("Recipe %s", chosen.plan.recipe.describe())
    return chosen


class _Cells(NamedTuple):
    features: Features
    background: Tensor | None
    matches: Tensor


class _ScoredView(NamedTuple):
    view: View
    score: Score
    locator: PartLocator | None = None
    cells: _Cells | None = None


class _ViewSearch:
    """Every process runs the search, and all use the leader's scores."""

    def __init__(self, planner: Planner, default: ChosenView) -> None:
        self.planner, self.default, self.data = planner, default, default.data
        self.processes = default.data.workspace.processes
        self.entries: list[_ScoredView] = []
        self.why_no_parts = ""
        self.probe = ProbeCV.on(self.data.training, self.data.survey.clusters)
        self.backbone = default.data.encoder.backbone
        self.native_size = (planner.profile.height, planner.profile.width)

    def run(self) -> ChosenView:
        options, method = self.planner.options, self.default.plan.method
        if self.data.dataset.normal is not None:
            return self._keep("With a normal class, the options and the images' size fix it.")
        is_named = options.recipe or self.default.plan.shared_parts
        if is_named or options.backbone == "none" or not isinstance(method, Pretrainable):
            return self._keep("The recipe fixes it.")
        if self.backbone is None:
            return self._from_small_images(method.default_backbone)
        is_fixed = len(self.truncations) == 1 and self.larger is None
        if is_fixed and with_shared_parts(self.planner)[0] is None:
            return self._keep("The options and the backbone leave no other.")
        if self.probe is None:
            return self._keep("There are too few images to compare views.")
        return self._among_depths_and_sizes(self.probe, self.default.plan, self.data.encoder)

    def _from_small_images(self, name: str) -> ChosenView:
        probe, profile = self.probe, self.planner.profile
        if profile.channels == 1 and max(self.native_size) <= LARGEST_GLYPH:
            reason = "Tiny grey images are best explained by components that are pictures."
            return self._keep(reason)
        if probe is None:
            return self._keep("There are too few images to compare views.")
        pixels = self.data.everything.pixels
        scratch = self._by_leader(lambda: probe.score(describe_pixels(pixels, probe.rows)))
        self.entries.append(_ScoredView(_view_of(self.default.plan, self.data.encoder), scratch))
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
        prepared = self._as_prepared(encoder)
        announce_duration(plan, self.data, prepared, self.truncations, self.larger, len(probe.rows))
        self._try_depths(probe, plan, encoder)
        why_not_larger = self._why_not_larger(plan)
        if why_not_larger is None:
            larger = self.planner.with_options(image_size=self.larger)
            self._try_depths(probe, *larger.plan(self.backbone))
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
        reason = f"{reason} {self._kind_reason(winner)}".strip()
        if smooths := self._is_texture(probe, winner):
            reason += " Each matches an area, which did clearly better than one cell."
        return self._switch_to(probe, winner, reason, smooths=smooths)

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
            areas = self._described(probe, cells.features, cells.background, SMOOTHING)
            return probe.clearly_beats(probe.score(areas.matches), probe.score(cells.matches))

        return self._by_leader(compare)

    def _by_leader(self, work: Callable[[], Outcome]) -> Outcome:
        with seeded(SEED, "race"):
            outcomes = [work()] if self.processes.is_leader else []
        return self.processes.from_leader(outcomes)[0]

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
        encoder = self._as_prepared(encoder)
        pixels = _Decoded(self.data.dataset.images, probe.rows, encoder.preprocessing)
        digests = dict(enumerate(map(np.ndarray.tobytes, self.data.survey.digests[probe.rows])))
        log.info("Comparing views at %dx%d px on %d images", *plan.task.image_size, len(digests))
        found = encoder.cached_depths(self.truncations, pixels, digests, self.data.workspace)
        background, view = None, _view_of(plan, encoder)
        if getattr(plan.recipe, "mask_background", False):
            grid = plan.task.input_shape[1:]
            background = shared_background(self.data.everything[probe.rows], grid)
        for backbone, features in zip(self.truncations, found, strict=True):
            self._try_cells(probe, replace(view, depth=backbone.depth), features, background)
        planner, self.why_no_parts = with_shared_parts(self.planner)
        if planner is not None:  # The last block's parts are the cleanest.
            backbone, features = self.truncations[-1], found[-1]
            plan, _ = planner.with_options(image_size=view.image_size).plan(backbone)
            rows, labels = np.arange(len(probe.rows)), torch.from_numpy(probe.labels)
            examples = Examples(features, pixels, backbone.infer, rows, labels, features.embeddings)
            self._try_parts(probe, view, PartsTrial(plan, examples, backbone, self.processes))

    def _try_cells(
        self, probe: ProbeCV, view: View, features: Features, background: Tensor | None
    ) -> None:
        def described() -> tuple[Score, Tensor]:
            found = self._described(probe, features, background, view.smoothing)
            return probe.score(torch.cat(found, 1)), found.matches

        score, matches = self._by_leader(described)
        self.entries.append(_ScoredView(view, score, cells=_Cells(features, background, matches)))

    def _described(
        self, probe: ProbeCV, features: Features, background: Tensor | None, smoothing: int
    ) -> CellDescriptors:
        with torch.autocast("cpu", torch.bfloat16, enabled=self.processes.bfloat16_on_cpu):
            return describe_cells(features, probe.clusters, background, smoothing)

    def _try_parts(self, probe: ProbeCV, view: View, trial: PartsTrial) -> None:
        locator, self.why_no_parts = self._by_leader(trial.verdict)
        if locator is not None:
            score = self._by_leader(lambda: probe.score(trial.descriptors(locator)))
            self.entries.append(
                _ScoredView(replace(view, shared_parts=len(locator)), score, locator)
            )

    def _switch_to(
        self, probe: ProbeCV, winner: _ScoredView, reason: str, *, smooths: bool
    ) -> ChosenView:
        view, settings = winner.view, dict(self.planner.options.settings)
        planner = (winner.locator and with_shared_parts(self.planner)[0]) or self.planner
        if len(self.truncations) > 1:
            settings["depth"] = view.depth
        if smooths:
            settings["smoothing"] = SMOOTHING
        backbone = next(cut for cut in self.truncations if cut.depth == view.depth)
        planner = planner.with_options(image_size=view.image_size, settings=settings)
        plan, encoder = planner.plan(backbone)
        plan = plan if winner.locator is None else plan.locating(winner.locator)
        data = self._reloaded(self._as_prepared(encoder))
        depths = {}
        if len(probe.rows) == len(data.training) and len(self.truncations) > 1:
            # The search has cached all training images at each depth, so the baseline can try all.
            found = data.features_of(self.truncations)
            depths = dict(zip((cut.depth for cut in self.truncations), found, strict=True))
        kind = f"{plan.recipe.name}-{plan.smoothing}"
        name = "{}x{}-{}-{}".format(*view.image_size, backbone.digest[:8], kind)
        checkpoints = self.default.checkpoints.of_view(name)
        return ChosenView(plan, data, checkpoints, self._choice(view, reason), depths=depths)

    def _keep(self, reason: str, *notices: Notice) -> ChosenView:
        choice = self._choice(_view_of(self.default.plan, self.data.encoder), reason)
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

    def _as_prepared(self, encoder: Encoder) -> Encoder:
        """The encoder with the value range and the region that the images were prepared with."""
        prepared = self.data.encoder.preprocessing
        preprocessing = replace(encoder.preprocessing, value_range=prepared.value_range)
        return Encoder(preprocessing, encoder.backbone).within(prepared.roi)

    def _reloaded(self, encoder: Encoder) -> PreparedData:
        data = replace(self.data, encoder=encoder)
        if encoder.preprocessing == self.data.encoder.preprocessing:
            return data
        folder = data.workspace.new_folder()
        *_, pixels = load_pixels(
            data.dataset, encoder.preprocessing, folder, self.processes, choose_range=False
        )
        data.workspace.keep(pixels)
        return replace(data, everything=replace(data.everything, inputs=pixels, pixels=pixels))


@dataclass(frozen=True)
class _Decoded:
    """Some images, decoded only when their features are not in the cache."""

    images: Images
    rows: np.ndarray
    preprocessing: Preprocessing

    def __getitem__(self, positions: np.ndarray) -> Tensor:
        pictures = (self.images.read(row) for row in self.rows[positions].tolist())
        return torch.from_numpy(np.stack([*map(self.preprocessing, pictures)]))


def _view_of(plan: Plan, encoder: Encoder) -> View:
    depth = encoder.backbone.depth if encoder.backbone else None
    kind = {"shared_parts": plan.shared_parts, "smoothing": plan.smoothing}
    return View(plan.recipe.backbone, depth, plan.task.image_size, **kind)


def _offline(name: str, scratch: Score) -> Notice:
    return Notice(
        "no_backbone",
        f"The backbone {name} could not be downloaded, so this model was trained from scratch. A "
        f"probe on the pixels gets {percent(scratch.error)} of these images wrong, and a backbone "
        "often removes most such errors. Train again online, or pass a copy of it as "
        f"{argument('backbone')}.",
    )
