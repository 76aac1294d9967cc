"""iCaps as a method of partwise."""

from collections.abc import Mapping
from typing import Any

import torch
from pydantic import TypeAdapter
from torch import Tensor

from partwise.icaps import baselines, recipes
from partwise.icaps.learner import ICapsLearner, Trainee
from partwise.icaps.settings import Recipe
from partwise.icaps.trained import TrainedICaps
from partwise.method import Facts, Learner, Task, Wishes


class ICapsMethod:
    title, part = "iCaps", "concept"

    def choose_recipe(self, facts: Facts, wishes: Wishes) -> Recipe:
        return recipes.choose(facts, wishes)

    def parse_recipe(self, stored: Mapping[str, Any]) -> Recipe:
        return TypeAdapter(Recipe).validate_python(stored)

    def learner(self, recipe: Recipe, task: Task) -> ICapsLearner:
        return ICapsLearner(recipe, task)

    def black_box(self, recipe: Recipe, task: Task) -> tuple[str, Learner]:
        return baselines.NAMES[recipe.baseline], baselines.Baseline(recipe, task)

    def weights(self, learner: ICapsLearner) -> dict[str, Tensor]:
        state = learner.network.state_dict().items()
        return {name: one.contiguous() for name, one in state if not name.startswith("objective.")}

    def restore(self, recipe: Recipe, task: Task, weights: Mapping[str, Tensor]) -> TrainedICaps:
        with torch.random.fork_rng(devices=[]):  # Loading must not move the user's generator.
            whole = Trainee(recipe, task)
        del whole.objective
        whole.load_state_dict(weights)
        return TrainedICaps(whole.icaps, whole.atlas, task.classes)
