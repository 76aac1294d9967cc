"""The outcome of the view stage, and how prepared images move from one view to another."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from partwise.backbones.encoder import Encoder
from partwise.backbones.features import Features
from partwise.backbones.pixels import load_pixels
from partwise.backbones.preparation import PreparedData
from partwise.core.notices import Notice
from partwise.core.processes import ProcessGroup
from partwise.core.seeding import seeded
from partwise.core.views import View, ViewChoice
from partwise.training.checkpoints import Checkpoints
from partwise.training.plan import Plan
from partwise.training.views.probe_cv import SEED

Outcome = TypeVar("Outcome")

SEARCHING = "Trying several ways of looking at the images, to find the best."


@dataclass(frozen=True)
class ChosenView:
    plan: Plan
    data: PreparedData
    checkpoints: Checkpoints
    choice: ViewChoice
    notices: tuple[Notice, ...] = ()
    depths: Mapping[int, Features] = field(default_factory=dict)  # the features of each block

    def switched(self, plan: Plan, data: PreparedData, choice: ViewChoice) -> "ChosenView":
        """A resumed run may choose another view, so each has checkpoints of its own."""
        assert data.encoder.backbone is not None
        view = view_of(plan, data.encoder)
        sides = "x".join(map(str, (*view.image_size, *(view.tile or ()))))
        name = f"{sides}-{data.encoder.backbone.digest[:8]}-{plan.recipe.name}-{plan.smoothing}"
        return ChosenView(plan, data, self.checkpoints.of_view(name), choice)


def view_of(plan: Plan, encoder: Encoder) -> View:
    tiles = encoder.preprocessing.tiles
    return View(
        plan.recipe.backbone,
        encoder.backbone.depth if encoder.backbone else None,
        plan.task.image_size,
        shared_parts=plan.shared_parts,
        smoothing=plan.smoothing,
        tile=tiles.size if tiles else None,
    )


def as_prepared(encoder: Encoder, data: PreparedData) -> Encoder:
    """The encoder with the value range, the region and the scale that the images have."""
    prepared, tiles = data.encoder.preprocessing, encoder.preprocessing.tiles
    tiles = tiles and replace(tiles, microns_per_pixel=data.survey.microns_per_pixel)
    preprocessing = replace(encoder.preprocessing, value_range=prepared.value_range, tiles=tiles)
    return Encoder(preprocessing, encoder.backbone).within(prepared.roi)


def seen_through(encoder: Encoder, data: PreparedData) -> PreparedData:
    """The images as this encoder takes them. They are decoded again if that is another size."""
    encoder = as_prepared(encoder, data)
    if encoder.preprocessing == data.encoder.preprocessing:
        return replace(data, encoder=encoder)
    folder, processes = data.workspace.new_folder(), data.workspace.processes
    again, _, pixels = load_pixels(
        data.dataset, encoder.preprocessing, folder, processes, choose_range=False
    )
    # Read for tiles, an image isn't reduced, and gives its scale.
    survey = replace(data.survey, digests=again.digests, microns_per_pixel=again.microns_per_pixel)
    everything = replace(data.everything, inputs=pixels, pixels=pixels, tiles=None)
    data = replace(data, survey=survey, everything=everything, tile_digests={})
    return replace(data, encoder=as_prepared(encoder, data))


def by_leader(processes: ProcessGroup, work: Callable[[], Outcome]) -> Outcome:
    """Every process runs a search, and all use the leader's scores."""
    with seeded(SEED, "race"):
        outcomes = [work()] if processes.is_leader else []
    return processes.from_leader(outcomes)[0]
