"""iCaps as a method of partwise."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from partwise.backbones.sizes import DEFAULT_BACKBONE
from partwise.core.console import log
from partwise.core.examples import Examples
from partwise.core.learner import Learner
from partwise.core.method import DataProfile, RecipeOptions, Task, Weights
from partwise.core.schemas import type_adapter
from partwise.core.wording import counted
from partwise.methods.icaps.classifier import DrawingICaps, TrainedICaps
from partwise.methods.icaps.nn.network import ICaps
from partwise.methods.icaps.recipes import defaults
from partwise.methods.icaps.recipes.settings import ICapsRecipe
from partwise.methods.icaps.saved import SavedState
from partwise.methods.icaps.training import baselines
from partwise.methods.icaps.training.concepts import fit_concepts
from partwise.methods.icaps.training.learner import Found, ICapsLearner
from partwise.methods.icaps.training.targets import fit_targets


class ICapsMethod:
    title, part = "iCaps", "concept"
    default_backbone = DEFAULT_BACKBONE

    def choose_recipe(self, profile: DataProfile, options: RecipeOptions) -> ICapsRecipe:
        return defaults.choose(profile, options)

    def parse_recipe(self, stored: Mapping[str, Any]) -> ICapsRecipe:
        # A model that was saved without this key was trained without its loss.
        return type_adapter(ICapsRecipe).validate_python({"factor_weight": 0.0, **stored})

    def find_concepts(
        self, recipe: ICapsRecipe, task: Task, training: Examples, clusters: np.ndarray
    ) -> Found:
        if not recipe.factor_weight:
            return None
        found = (
            fit_concepts(training, clusters, task, recipe.concepts)
            if recipe.reads_patterns
            else fit_targets(training, task, recipe.concepts, recipe.factor_spread)
        )
        if found.concepts < recipe.concepts:
            count = counted(found.concepts, "concept")
            log.info("Found only %s in these images.", count)
        return found

    def learner(self, recipe: ICapsRecipe, task: Task, found: Found = None) -> ICapsLearner:
        return ICapsLearner(recipe, task, found)

    def black_box(self, recipe: ICapsRecipe, task: Task) -> tuple[str, Learner]:
        return baselines.NAMES[recipe.baseline], baselines.ICapsBaseline(recipe, task)

    def weights(self, learner: ICapsLearner) -> dict[str, Tensor]:
        return learner.network.weights()

    def restore(self, recipe: ICapsRecipe, task: Task, weights: Weights) -> TrainedICaps:
        with torch.random.fork_rng(devices=[]):  # Loading must not move the user's generator.
            saved = SavedState.restored(recipe, task, weights)
        if isinstance(saved.icaps, ICaps):
            return DrawingICaps(saved.icaps, saved.atlas, task.classes, insists=bool(recipe.draw))
        return TrainedICaps(saved.icaps, saved.atlas, task.classes)
