"""iCaps as a method of partwise."""

from collections.abc import Mapping
from typing import Any

import torch
from pydantic import TypeAdapter
from torch import Tensor

from partwise.backbones.sizes import DEFAULT_BACKBONE
from partwise.core.learner import Learner
from partwise.core.method import DataProfile, RecipeOptions, Task, Weights
from partwise.methods.icaps.classifier import TrainedICaps
from partwise.methods.icaps.recipes import defaults
from partwise.methods.icaps.recipes.settings import Recipe
from partwise.methods.icaps.training import baselines
from partwise.methods.icaps.training.learner import ICapsLearner, SavedState


class ICapsMethod:
    title, part = "iCaps", "concept"
    default_backbone = DEFAULT_BACKBONE

    def choose_recipe(self, profile: DataProfile, options: RecipeOptions) -> Recipe:
        return defaults.choose(profile, options)

    def parse_recipe(self, stored: Mapping[str, Any]) -> Recipe:
        return TypeAdapter(Recipe).validate_python(stored)

    def learner(self, recipe: Recipe, task: Task) -> ICapsLearner:
        return ICapsLearner(recipe, task)

    def black_box(self, recipe: Recipe, task: Task) -> tuple[str, Learner]:
        return baselines.NAMES[recipe.baseline], baselines.Baseline(recipe, task)

    def weights(self, learner: ICapsLearner) -> dict[str, Tensor]:
        state, kept = learner.network.state_dict().items(), ("icaps.", "atlas.")
        return {name: one.contiguous() for name, one in state if name.startswith(kept)}

    def restore(self, recipe: Recipe, task: Task, weights: Weights) -> TrainedICaps:
        with torch.random.fork_rng(devices=[]):  # Loading must not move the user's generator.
            whole = SavedState(recipe, task)
        whole.load_state_dict(weights)
        return TrainedICaps(whole.icaps, whole.atlas, task.classes)
