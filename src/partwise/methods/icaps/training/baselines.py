"""The classifiers that iCaps is compared with: a plain CNN, and its own capsules alone."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import nn

from partwise.core.examples import Examples
from partwise.core.learner import Stage
from partwise.core.method import Task
from partwise.methods.icaps.nn.classifiers import PlainCNN
from partwise.methods.icaps.nn.losses import margin_loss
from partwise.methods.icaps.nn.network import ConceptNetwork
from partwise.methods.icaps.recipes.settings import ICapsRecipe
from partwise.methods.icaps.saved import build_capsules, drawing_shape
from partwise.methods.icaps.training.learner import ALONE_FACTOR

NAMES = {"cnn": "a plain CNN of the same size", "capsules": "the capsule classifier alone"}


class ICapsBaseline:
    """Trains for all of the recipe's epochs, with its augmentation.

    The CNN always reads pixels, at the size that iCaps draws.
    """

    def __init__(self, recipe: ICapsRecipe, task: Task) -> None:
        self.recipe, self.task = recipe, task
        classes, concepts = len(task.classes), recipe.concepts
        self.network: nn.Module = (
            PlainCNN(drawing_shape(recipe, task), classes)
            if recipe.baseline == "cnn"
            else ConceptNetwork(build_capsules(recipe, task, concepts), classes, concepts)
        )

    def start(self, examples: Examples) -> None:
        """Random weights are all that it needs."""

    def stages(self, examples: Examples) -> Sequence[Stage]:
        recipe = self.recipe
        weights = examples.class_weights(len(self.task.classes), recipe.balance)
        loss = F.cross_entropy if recipe.baseline == "cnn" else margin_loss
        rate = recipe.learning_rate * ALONE_FACTOR
        share = 1 if recipe.augment_drawing else recipe.classifier_first
        if self.task.pretrained:  # A backbone's cells are never augmented.
            share = 1 if recipe.baseline == "cnn" else 0
        jittered = round(recipe.epochs * share)
        stage = Stage(
            epochs=recipe.epochs,
            batch_size=recipe.batch_size,
            optimizer=torch.optim.Adam(self.network.parameters(), rate, fused=True),
            schedule="one-cycle",
            loss=lambda scores, labels: loss(scores, labels, weights.to(scores.device)),
            augment=lambda inputs, epoch: recipe.jitter(inputs) if epoch < jittered else inputs,
        )
        return [stage]
