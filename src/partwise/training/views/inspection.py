"""The view of a model with a normal class, whose real defects are too few for a search.

It is fixed unless the images are large. Then small made-up defects choose the scale and the block.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from partwise.backbones.backbone import Backbone
from partwise.backbones.loading import fetch_backbone
from partwise.backbones.preparation import PreparedData, in_tiles
from partwise.backbones.sizes import larger_size
from partwise.core.console import log
from partwise.core.errors import bad_setting
from partwise.core.method import Editable
from partwise.core.views import Candidate, View, ViewChoice
from partwise.core.wording import argument
from partwise.methods import method_named
from partwise.training.plan import Planner
from partwise.training.views.chosen import SEARCHING, ChosenView, seen_through, view_of
from partwise.training.views.forecast import (
    announce_disk_space,
    announce_duration,
    has_room_for_tiles,
)
from partwise.training.views.kinds import Pretrainable
from partwise.training.views.scales import finer_planners
from partwise.training.views.small_defects import GoodParts, found_defects

# Deep enough to know what belongs where. The last block's cells no longer point at a defect.
DEPTH_SHARE = 0.75
SHALLOW_SHARE = 0.5  # It sees finer marks, and costs less.
NEARLY_ALL = 0.9  # of the made-up defects
LEAST_GAIN = 0.1  # by which one view must beat a cheaper one, and by the standard error


class _TriedView(NamedTuple):
    view: View
    found: np.ndarray  # for each defect
    planner: Planner
    data: PreparedData


def inspecting(planner: Planner, opened: Backbone | None) -> tuple[Planner, Backbone]:
    """At a large size where the images allow it, since downscaling hides small defects."""
    options, profile = planner.options, planner.profile
    method, settings = method_named(planner.method_name), dict(options.settings)
    if options.backbone == "none" or not isinstance(method, Pretrainable):
        raise bad_setting(
            "Learning from a normal class needs a pretrained backbone. Leave out "
            f"{argument('backbone', 'none')}."
        )
    if profile.classes == 1:
        if not isinstance(method, Editable):
            raise bad_setting(
                f"{method.title} can't learn from good parts alone. Add some defective images, or "
                f"leave out {argument('method')}."
            )
        if options.finetune:
            raise bad_setting(
                f"Fine-tuning needs defective images. Leave out {argument('finetune', True)}."
            )
        if options.recipe == getattr(method, "parts_recipe", "") or "shared_parts" in settings:
            raise bad_setting(
                "Shared parts need at least two classes, and these data have only good parts. "
                f"Leave out {argument('recipe')} and the setting shared_parts."
            )
    size = options.image_size or larger_size((profile.height, profile.width))
    name = options.backbone or method.default_backbone
    planner = planner.with_options(backbone=name, image_size=size, settings=settings)
    planner.recipe()  # A bad setting is refused before any download.
    backbone = opened or fetch_backbone(name)
    if backbone.patch_size is not None:  # Others are read only at their end.
        settings.setdefault("depth", math.ceil(DEPTH_SHARE * backbone.depth))
    return planner.with_options(settings=settings), backbone


def choose_inspection_view(
    planner: Planner, default: ChosenView, *, may_tile: bool, may_cut: bool
) -> ChosenView:
    """`may_tile` and `may_cut` are whether the user left the scale open, and the block."""
    data, backbone = default.data, default.data.encoder.backbone
    assert backbone is not None
    scales, parts = [planner, *(finer_planners(planner) if may_tile else ())], None
    if scales[-1].tiles:
        normal = data.training.of_class(planner.classes.index(str(planner.normal)))
        parts = GoodParts.of(normal, data.survey.clusters, default.plan.task.input_shape[1:])
        scales = scales[
            : 1 + sum(bool(parts and not parts.are_resolved_at(x.shrink)) for x in scales)
        ]
    finest = scales[-1] if scales[-1].tiles else None
    if finest is None or parts is None:
        reason = (
            "No other view was tried, since a model with a normal class compares views only for "
            "large images."
        )
        return replace(default, choice=ViewChoice(backbone.depth, reason=reason))

    log.info(SEARCHING)
    announce_disk_space(finest, default.plan, data)
    announce_duration(default.plan, data, finest=finest)
    cuts, shallow = [backbone], math.ceil(backbone.depth * SHALLOW_SHARE / DEPTH_SHARE)
    if may_cut and backbone.patch_size is not None and shallow < backbone.depth:
        cuts.insert(0, backbone.truncated(shallow))
    tried: list[_TriedView] = []
    for scale in scales:
        if tried and max(entry.found.mean() for entry in tried) >= NEARLY_ALL:
            break
        if tried and not has_room_for_tiles(scale, default.plan, data):
            break
        tried += _tried(scale, data, parts, cuts)
    best = max(tried, key=lambda entry: entry.found.mean())
    winner = next(entry for entry in tried if not _clearly_beats(best.found, entry.found))
    candidates = tuple(
        Candidate(
            **vars(entry.view),
            log_loss=None,
            accuracy=float(entry.found.mean()),
            images=len(parts.tried),
            chosen=entry is winner,
        )
        for entry in tried
    )
    reason = (
        "Small made-up defects were drawn on good parts, and no other view found clearly more of "
        "them."
    )
    settings = {**planner.options.settings, "depth": winner.view.depth} if len(cuts) > 1 else None
    plan, encoder = winner.planner.with_options(settings=settings or planner.options.settings).plan(
        backbone
    )
    choice = ViewChoice(winner.view.depth, candidates, reason)
    return default.switched(plan, seen_through(encoder, winner.data), choice)


def _tried(
    planner: Planner, data: PreparedData, parts: GoodParts, cuts: list[Backbone]
) -> list[_TriedView]:
    """In the order of preference: for tiles the cheaper block, and for whole images the usual."""
    plan, encoder = planner.plan(cuts[-1])
    data, view = in_tiles(seen_through(encoder, data)), view_of(plan, encoder)
    found = zip(cuts, found_defects(data, parts, cuts), strict=True)
    tried = [_TriedView(replace(view, depth=cut.depth), x, planner, data) for cut, x in found]
    return tried if planner.tiles else tried[::-1]


def _clearly_beats(found: np.ndarray, other: np.ndarray) -> bool:
    gains = found - other
    return bool(gains.mean() > max(gains.std() / math.sqrt(len(gains)), LEAST_GAIN))
