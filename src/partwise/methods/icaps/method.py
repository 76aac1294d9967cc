"""iCaps as a method of partwise."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from partwise.backbones.sizes import DEFAULT_BACKBONE
from partwise.core.learner import Learner
from partwise.core.method import DataProfile, RecipeOptions, Task, Weights
from partwise.core.schemas import type_adapter
from partwise.methods.icaps.classifier import TrainedICaps
from partwise.methods.icaps.recipes import defaults
from partwise.methods.icaps.recipes.settings import ICapsRecipe
from partwise.methods.icaps.training import baselines
from partwise.methods.icaps.training.learner import ICapsLearner, SavedState


class ICapsMethod:
    title, part = "iCaps", "concept"
    default_backbone = DEFAULT_BACKBONE

    def choose_recipe(self, profile: DataProfile, options: RecipeOptions) -> ICapsRecipe:
        return defaults.choose(profile, options)

    def parse_recipe(self, stored: Mapping[str, Any]) -> ICapsRecipe:
        # A model that was saved without this key was trained without its loss.
        return type_adapter(ICapsRecipe).validate_python({"factor_weight": 0.0, **stored})

    def learner(self, recipe: ICapsRecipe, task: Task) -> ICapsLearner:
        return ICapsLearner(recipe, task)

    def black_box(self, recipe: ICapsRecipe, task: Task) -> tuple[str, Learner]:
        return baselines.NAMES[recipe.baseline], baselines.ICapsBaseline(recipe, task)

    def weights(self, learner: ICapsLearner) -> dict[str, Tensor]:
        state, kept = learner.network.state_dict().items(), ("icaps.", "atlas.")
        return {name: tensor.contiguous() for name, tensor in state if name.startswith(kept)}

    def restore(self, recipe: ICapsRecipe, task: Task, weights: Weights) -> TrainedICaps:
        with torch.random.fork_rng(devices=[]):  # Loading must not move the user's generator.
            saved = SavedState(recipe, task)
        saved.load_state_dict(weights)
        return TrainedICaps(saved.icaps, saved.atlas, task.classes)
