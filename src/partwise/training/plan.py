"""What a run will train, chosen and checked before any long step."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from partwise.backbones.backbone import Backbone
from partwise.backbones.encoder import Encoder
from partwise.backbones.grid import Size
from partwise.backbones.loading import fetch_backbone
from partwise.backbones.parts import PartLocator
from partwise.backbones.preprocessing import Preprocessing
from partwise.backbones.tiling import TileLayout
from partwise.core.classifier import Classifier
from partwise.core.console import log
from partwise.core.errors import bad_setting
from partwise.core.learner import Learner
from partwise.core.method import (
    DataProfile,
    Method,
    Recipe,
    RecipeOptions,
    Task,
    Weights,
    reads_residuals,
)
from partwise.core.processes import ProcessGroup
from partwise.core.schemas import type_adapter
from partwise.core.seeding import seeded
from partwise.core.settings import with_overrides
from partwise.core.wording import argument
from partwise.data.dataset import Dataset
from partwise.data.picture import ValueRange
from partwise.methods import method_named
from partwise.methods.anomaly.classifier import restore_classifier
from partwise.training.marks import marked_rows

LARGEST_SIDE = 4096


@dataclass(frozen=True)
class Plan:
    method_name: str
    recipe: Recipe
    task: Task
    seed: int
    parent_id: str | None = None  # of the model that it starts from

    @property
    def method(self) -> Method:
        return method_named(self.method_name)

    @property
    def settings(self) -> dict[str, Any]:
        """The recipe as it is stored."""
        return dict(type_adapter(type(self.recipe)).dump_python(self.recipe, mode="json"))

    @property
    def has_multiple_classes(self) -> bool:
        """With only a normal class, the method has nothing to learn."""
        return len(self.task.classes) > 1

    @property
    def shared_parts(self) -> int:
        """How many the recipe asks for."""
        return getattr(self.recipe, "shared_parts", 0)

    @property
    def reads_residuals(self) -> bool:
        return reads_residuals(self.recipe)

    @property
    def smoothing(self) -> int:
        return getattr(self.recipe, "smoothing", 1)

    @property
    def is_timed_by_steps(self) -> bool:
        """Whether the training loop takes most of the time, and not a backbone's features."""
        return not self.task.pretrained or getattr(self.recipe, "has_generator", False)

    def fits_in_bfloat16(self, processes: ProcessGroup) -> bool:
        """On a CPU only if the recipe asks for that, and never with a generator."""
        is_asked = getattr(self.recipe, "mixed_precision", False) or processes.device.type != "cpu"
        return processes.bfloat16 and is_asked and not getattr(self.recipe, "has_generator", False)

    def learner(self) -> Learner:
        return self.method.learner(self.recipe, self.task)

    def checked(self) -> "Plan":
        """Refuse a recipe that can't work on this task, by building its learner once."""
        if self.has_multiple_classes:
            with seeded():
                self.learner()
        return self

    def locating(self, locator: PartLocator) -> "Plan":
        """With these shared parts."""
        recipe = with_overrides(self.recipe, {"shared_parts": len(locator)}, ["shared_parts"])
        return replace(self, recipe=recipe, task=replace(self.task, locator=locator.state_dict()))

    def restore(self, weights: Weights) -> Classifier:
        return restore_classifier(self.method, self.recipe, self.task, weights)


@dataclass(frozen=True)
class Planner:
    """Makes a plan from the images' headers and the user's options, and refuses a bad one."""

    classes: tuple[str, ...]
    profile: DataProfile
    method_name: str
    options: RecipeOptions
    seed: int
    value_range: ValueRange | None
    normal: str | None = None
    tiles: TileLayout | None = None

    def recipe(self) -> Recipe:
        return method_named(self.method_name).choose_recipe(self.profile, self.options)

    def plan(self, backbone: Backbone | None = None) -> tuple[Plan, Encoder]:
        """`backbone` is the recipe's, if it is open already."""
        recipe, channels = self.recipe(), self.profile.channels
        if self.tiles and not self.reads_tiles:
            raise bad_setting(
                "Only the recipe `patches`, without fine-tuning, can read images in tiles. Leave "
                f"out what asks for another model, such as {argument('method')}, "
                f"{argument('backbone')} or {argument('finetune')}, or else {argument('tile')}."
            )
        shape = (channels, *recipe.image_size)
        if recipe.backbone is not None:
            backbone = backbone or fetch_backbone(recipe.backbone)
            backbone = backbone.truncated(getattr(recipe, "depth", None))
            size = backbone.fit_size(recipe.image_size)
            if size != recipe.image_size:
                log.debug("The backbone takes whole patches, so the size becomes %dx%d.", *size)
            recipe = with_overrides(recipe, {"image_size": size}, ["image_size"])
            channels, shape = backbone.channels, backbone.feature_shape(size)
        pretrained, multi_label = backbone is not None, self.profile.multi_label
        task = Task(self.classes, recipe.image_size, shape, pretrained, multi_label, self.normal)
        task = replace(task, is_tiled=self.profile.is_tiled)
        plan = Plan(self.method_name, recipe, task, self.seed).checked()
        try:
            preprocessing = Preprocessing(*task.image_size, channels, self.value_range)
        except ValueError as error:
            raise bad_setting(f"Can't prepare the images: {error}.") from error
        preprocessing = preprocessing.in_tiles(self.tiles) if self.tiles else preprocessing
        return plan, Encoder(preprocessing, backbone)

    @property
    def reads_tiles(self) -> bool:
        return getattr(self.recipe(), "reads_tiles", False)

    @property
    def shrink(self) -> float:
        """How many times smaller a side of a typical image is read."""
        if self.tiles:
            return self.tiles.shrink
        area = self.profile.height * self.profile.width
        return math.sqrt(area / math.prod(self.recipe().image_size))

    def in_tiles(self, tile: Size, read_at: Size) -> "Planner":
        shrink = round(math.sqrt(math.prod(tile) / math.prod(read_at)), 2)
        layout = TileLayout(*tile, shrink, keeps_blank=self.normal is not None)
        tiled = replace(self, tiles=layout, profile=replace(self.profile, is_tiled=True))
        return tiled.with_options(image_size=read_at)

    def with_options(self, **changes: Any) -> "Planner":
        return replace(self, options=replace(self.options, **changes))


def profile_of(dataset: Dataset, height: int, width: int, channels: int) -> DataProfile:
    """Given a typical training image's shape."""
    return DataProfile(
        len(dataset.rows("train")),
        len(dataset.train_classes),
        height,
        width,
        channels,
        multi_label=dataset.multi_label,
        has_normal_class=dataset.normal is not None,
        has_marks=bool(marked_rows(dataset)),
    )


def checked_size(size: int | tuple[int, int] | None) -> tuple[int, int] | None:
    if size is None:
        return None
    sides = np.atleast_1d(size)
    if sides.dtype.kind != "i" or len(sides) > 2 or not all(1 <= s <= LARGEST_SIDE for s in sides):
        raise bad_setting(
            f"The image size is one side, or height and width, each from 1 to {LARGEST_SIDE} "
            f"pixels, not {size}."
        )
    return int(sides[0]), int(sides[-1])
