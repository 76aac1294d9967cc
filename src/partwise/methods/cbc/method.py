"""CBC as a method of partwise."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from partwise.backbones.sizes import DEFAULT_BACKBONE
from partwise.core.examples import Examples
from partwise.core.learner import Learner
from partwise.core.method import DataProfile, PartChanges, RecipeOptions, Start, Task, Weights
from partwise.core.schemas import type_adapter
from partwise.methods.cbc.classifier import TrainedCBC, restore
from partwise.methods.cbc.editing.continuing import ContinuedLearner
from partwise.methods.cbc.editing.draft import Draft
from partwise.methods.cbc.editing.reshaping import CBCReshaping
from partwise.methods.cbc.nn.subsets import COMPONENT_DIMENSION
from partwise.methods.cbc.recipes import defaults
from partwise.methods.cbc.recipes.settings import CBCRecipe
from partwise.methods.cbc.training import baselines
from partwise.methods.cbc.training.learner import CBCLearner
from partwise.methods.cbc.training.refinement import best_shift, depends_on_whole_image, shifted


class CBCMethod:
    title, part = "CBC", "component"
    default_backbone = DEFAULT_BACKBONE
    takes_several_labels = True
    parts_recipe = "parts"

    def choose_recipe(self, profile: DataProfile, options: RecipeOptions) -> CBCRecipe:
        return defaults.choose(profile, options)

    def parse_recipe(self, stored: Mapping[str, Any]) -> CBCRecipe:
        return type_adapter(CBCRecipe).validate_python(stored)

    def learner(self, recipe: CBCRecipe, task: Task) -> CBCLearner:
        return CBCLearner(recipe, task)

    def black_box(self, recipe: CBCRecipe, task: Task) -> tuple[str, Learner]:
        return baselines.NAMES[recipe.baseline], baselines.CBCBaseline(recipe, task)

    def weights(self, learner: CBCLearner) -> dict[str, Tensor]:
        positions, marks = learner.survivors()
        state = learner.network.state_dict().items()
        weights = {name: value for name, value in state if not name.startswith("notes.")}
        for name in weights.keys() & COMPONENT_DIMENSION.keys():
            weights[name] = weights[name].index_select(COMPONENT_DIMENSION[name], positions)
        return {name: tensor.contiguous() for name, tensor in (weights | marks).items()}

    def continued(self, recipe: CBCRecipe, task: Task, start: Start) -> ContinuedLearner:
        return ContinuedLearner(recipe, task, start)

    def likeness(self, old: Weights, new: Weights) -> dict[int, float]:
        was, now = (
            dict(zip(fit["ids"].tolist(), fit["components.values"].flatten(1), strict=True))
            for fit in (old, new)
        )
        return {id: float(F.cosine_similarity(was[id], now[id], 0)) for id in was.keys() & now}

    def refine(
        self,
        recipe: CBCRecipe,
        task: Task,
        fits: Sequence[Weights],
        training: Examples,
        unseen: Sequence[Examples],
    ) -> list[Weights]:
        final, *folds = fits
        final = dict(final)
        known = final.pop("tested", None)  # boxes that the parent of a continued model has tested
        if recipe.fit_thresholds and recipe.has_thresholds and unseen:
            models = [restore(recipe, task, fit) for fit in folds or [final]]
            shift = best_shift(list(zip(models, unseen, strict=True)))
            final, *folds = (shifted(fit, shift) for fit in (final, *folds))
        if recipe.test_boxes and recipe.reads_cells:
            marks = depends_on_whole_image(restore(recipe, task, final), training, known)
            final = {**final, "whole_image": marks}
        return [final, *folds]

    def restore(self, recipe: CBCRecipe, task: Task, weights: Weights) -> TrainedCBC:
        return restore(recipe, task, weights)

    def holds(self, recipe: CBCRecipe, task: Task, weights: Weights) -> list[tuple[int, int, str]]:
        return Draft.of(recipe, task, weights).holds

    def reshaping(
        self,
        recipe: CBCRecipe,
        task: Task,
        weights: Weights,
        changes: PartChanges,
        next_id: int,
        fit: Callable[[Learner, Examples], object],
    ) -> CBCReshaping:
        return CBCReshaping(Draft.of(recipe, task, weights), changes, next_id, fit)
