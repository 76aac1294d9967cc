"""CBC as a method of partwise."""

from collections.abc import Mapping
from typing import Any

import torch
from pydantic import TypeAdapter
from torch import Tensor

from partwise.cbc import architecture, baselines, recipes
from partwise.cbc.classifier import TrainedCBC
from partwise.cbc.learner import CBCLearner
from partwise.cbc.settings import Recipe
from partwise.method import Facts, Learner, Task, Wishes

# The tensors that have an entry for each component, and the dimension that counts them.
COMPONENT_DIMENSION = {
    "components.values": 0,
    "detection.centre": 0,
    "detection.log_sigma": 0,
    "detection.slope": 0,
    "reasoning.a": 2,
    "reasoning.allowed": 1,
    "reasoning.b": 2,
    "reasoning.prior_logits": 0,
}


class CBCMethod:
    title, part = "CBC", "component"

    def choose_recipe(self, facts: Facts, wishes: Wishes) -> Recipe:
        return recipes.choose(facts, wishes)

    def parse_recipe(self, stored: Mapping[str, Any]) -> Recipe:
        return TypeAdapter(Recipe).validate_python(stored)

    def learner(self, recipe: Recipe, task: Task) -> CBCLearner:
        return CBCLearner(recipe, task)

    def black_box(self, recipe: Recipe, task: Task) -> tuple[str, Learner]:
        return baselines.NAMES[recipe.baseline], baselines.Baseline(recipe, task)

    def weights(self, learner: CBCLearner) -> dict[str, Tensor]:
        """Without the components that no class reasons over. The rest keep their ids."""
        ids = (learner.network.reasoning.importance() > 0).any(0).nonzero().flatten()
        state = learner.network.state_dict().items()
        weights = {name: value for name, value in state if not name.startswith("notes.")}
        weights["ids"] = ids
        for name in weights.keys() & COMPONENT_DIMENSION.keys():
            weights[name] = weights[name].index_select(COMPONENT_DIMENSION[name], ids)
        return {name: tensor.contiguous() for name, tensor in weights.items()}

    def restore(self, recipe: Recipe, task: Task, weights: Mapping[str, Tensor]) -> TrainedCBC:
        state = dict(weights)
        ids = state.pop("ids").tolist()
        state.pop("held", None)  # Only an edit needs to know what is held.
        with torch.random.fork_rng(devices=[]):  # Loading must not move the user's generator.
            network = architecture.build(recipe, task, len(ids))
        network.load_state_dict(state)
        return TrainedCBC(network, ids, architecture.measure(recipe, task), task.classes)
