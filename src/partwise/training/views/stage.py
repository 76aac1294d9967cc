"""The view stage: from the user's options to the images as the model will read them."""

from dataclasses import replace

from partwise.backbones.backbone import Backbone
from partwise.core.console import log
from partwise.core.method import FindsConcepts
from partwise.core.views import View, ViewChoice
from partwise.core.wording import counted
from partwise.training.job import OpenJob
from partwise.training.plan import Plan, Planner
from partwise.training.views.chosen import ChosenView, as_prepared, view_of
from partwise.training.views.forecast import announce_disk_space, announce_duration
from partwise.training.views.inspection import choose_inspection_view, inspecting
from partwise.training.views.scales import AskedTile, starting_planner
from partwise.training.views.search import ViewSearch


def choose_view(
    work: OpenJob, planner: Planner, backbone: Backbone | None, tile: AskedTile
) -> ChosenView:
    """`backbone` is the user's, if that is a module."""
    asked = planner.options
    may_tile = tile is None and asked.image_size is None
    planner = starting_planner(planner, tile, work.dataset)
    if planner.normal:
        planner, backbone = inspecting(planner, backbone)
    plan, encoder = planner.plan(backbone)
    data = work.prepare(plan, encoder)
    data = replace(data, encoder=as_prepared(data.encoder, data))
    default = ChosenView(plan, data, work.checkpoints, ViewChoice())
    if planner.normal:
        may_cut = "depth" not in asked.settings
        chosen = choose_inspection_view(planner, default, may_tile=may_tile, may_cut=may_cut)
    else:
        chosen = ViewSearch(planner, default, may_tile=may_tile).run()
    plan, view = chosen.plan, view_of(chosen.plan, chosen.data.encoder)
    for candidate in chosen.choice.candidates:
        log.debug("Tried %s", candidate)
    log.debug("View: %s. %s", view, chosen.choice.reason)
    if plan.has_multiple_classes:
        log.debug("Recipe %s", plan.recipe.describe())
    log.info("The model will %s, and %s.", _reading(view), _looking_for(plan))
    has_told_of_tiles = bool(chosen.choice.candidates)  # A search does, before it cuts any.
    finest = planner if planner.tiles and not has_told_of_tiles else None
    if finest:
        announce_disk_space(finest, plan, chosen.data)
    announce_duration(plan, chosen.data, finest=finest)
    return chosen


def _reading(view: View) -> str:
    size = "in tiles of {}x{} px".format(*view.tile) if view.tile else None
    size = size or "at {}x{} px".format(*view.image_size)
    if view.backbone is None:
        return f"learn from the images' pixels {size}, with no pretrained network"
    return f"read each image {size} with the pretrained network {view.backbone}"


def _looking_for(plan: Plan) -> str:
    if not plan.has_multiple_classes:
        return "look for regions that are unlike any in the good parts"
    if isinstance(plan.method, FindsConcepts):
        return "find the concepts in which the classes differ"
    if not plan.task.pretrained:
        return "compare each image with typical pictures of each class"
    if plan.shared_parts:
        return f"compare how {counted(plan.shared_parts, 'recurring part')} look in each class"
    return f"look for {'textures' if plan.smoothing > 1 else 'details'} that are typical of a class"
