"""The view stage: from the user's options to the images as the model will read them."""

from dataclasses import replace

from partwise.backbones.backbone import Backbone
from partwise.core.console import log
from partwise.core.views import ViewChoice
from partwise.training.job import OpenJob
from partwise.training.plan import Planner
from partwise.training.views.chosen import ChosenView, as_prepared, view_of
from partwise.training.views.forecast import announce_duration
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
        if not chosen.choice.candidates and encoder.backbone:  # A search announces its own.
            finest = planner if planner.tiles else None
            announce_duration(plan, data, data.encoder, [encoder.backbone], finest=finest)
    for candidate in chosen.choice.candidates:
        log.info("Tried %s", candidate)
    log.info("View: %s. %s", view_of(chosen.plan, chosen.data.encoder), chosen.choice.reason)
    if chosen.plan.has_multiple_classes:
        log.info("Recipe %s", chosen.plan.recipe.describe())
    return chosen
