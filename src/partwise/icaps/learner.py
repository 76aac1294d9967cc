"""How a recipe trains iCaps: perhaps the classifier alone, and then all networks together."""

from collections.abc import Collection, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from partwise.icaps.atlas import Atlas, encode_all
from partwise.icaps.classifiers import CapsuleClassifier, ConceptClassifier, ConvClassifier
from partwise.icaps.losses import margin_loss
from partwise.icaps.network import ICaps
from partwise.icaps.objective import NETWORKS, Objective
from partwise.icaps.settings import Recipe
from partwise.method import Examples, Stage, Task, shuffled_batches

ALONE_FACTOR = 2.0  # The classifier's rate while it trains alone.
RATE_FACTORS = {"critic": 0.5, "classifier": 0.25}
COLOUR_IMAGES = 256
ATLAS_IMAGES = 5000
FEWEST_PER_CLASS = 20


class Trainee(nn.Module):
    """The networks with all else that training changes, so that checkpoints keep it."""

    def __init__(self, recipe: Recipe, task: Task) -> None:
        super().__init__()
        self.icaps = build(recipe, task)
        self.atlas = Atlas(len(task.classes), recipe.concepts, recipe.residuals)
        self.objective = Objective(
            self.icaps,
            recipe.loss_weights,
            class_distance=recipe.class_distance,
            critic_sees_traversals=recipe.critic_sees_traversals,
            classes_from_real_only=recipe.classes_from_real_only,
        )

    def forward(self, images: Tensor) -> Tensor:
        lengths: Tensor = self.icaps(images)
        return lengths


class ICapsLearner:
    def __init__(self, recipe: Recipe, task: Task) -> None:
        self.recipe, self.task = recipe, task
        self.network = Trainee(recipe, task)

    def start(self, examples: Examples) -> None:
        weights = examples.class_weights(len(self.task.classes), self.recipe.balance)
        self.network.objective.class_weights.copy_(weights)
        self.network.icaps.generator.start_at_(examples.sample(COLOUR_IMAGES).read())

    def stages(self, examples: Examples) -> Sequence[Stage]:
        recipe = self.recipe
        alone = min(round(recipe.epochs * recipe.classifier_first), recipe.epochs - 1)
        return [self._classifier_alone(alone), self._together(recipe.epochs - alone, examples)]

    def _classifier_alone(self, epochs: int) -> Stage:
        recipe, objective = self.recipe, self.network.objective
        classifier = self.network.icaps.classifier

        def turn(images: Tensor, labels: Tensor, _elapsed: float) -> Tensor:
            loss = objective.total(objective.classifier_losses(classifier(images), labels))
            loss.backward()
            return loss

        rate = recipe.learning_rate * ALONE_FACTOR
        return Stage(
            epochs=epochs,
            batch_size=recipe.batch_size,
            optimizer=torch.optim.Adam(classifier.parameters(), rate, fused=True),
            schedule="late-decay",
            loss=margin_loss,
            turns=[turn],
            augment=lambda images, _epoch: recipe.jitter(images),
        )

    def _together(self, epochs: int, examples: Examples) -> Stage:
        recipe, icaps, objective = self.recipe, self.network.icaps, self.network.objective

        def turn(only: Collection[str], images: Tensor, labels: Tensor, elapsed: float) -> Tensor:
            found = objective(icaps, images, labels)
            if elapsed < recipe.matching_delay:
                found.pop("matching", None)
            fade = min(1.0, elapsed / recipe.fade_in) if recipe.fade_in else 1.0
            objective.backward(icaps, found, fade=fade, only=only)
            return objective.total(found)

        def after_epoch(epoch: int) -> None:
            if epoch == epochs - 1:
                self._chart(examples)

        factors = RATE_FACTORS | dict.fromkeys(("encoder", "generator"), recipe.drawing_rate)
        groups = [
            {
                "params": list(network.parameters()),
                "lr": recipe.learning_rate * factors.get(name, 1.0),
                # Little momentum steadies the adversarial game, which C_C has no part in.
                "betas": (0.9 if name == "classifier" else 0.5, 0.999),
            }
            for name, network in icaps.named_children()
        ]
        updates = [(name,) for name in NETWORKS] if recipe.alternate else [NETWORKS]
        return Stage(
            epochs=epochs,
            batch_size=recipe.batch_size,
            optimizer=torch.optim.Adam(groups, fused=True),
            schedule="late-decay",
            loss=margin_loss,
            turns=[partial(turn, only) for only in updates],
            batches=two_class_batches if recipe.two_class_batches else shuffled_batches,
            augment=lambda images, _: recipe.jitter(images) if recipe.augment_drawing else images,
            after_epoch=after_epoch,
        )

    def _chart(self, examples: Examples) -> None:
        each = max(FEWEST_PER_CLASS, ATLAS_IMAGES // len(self.task.classes))
        sample = examples.sample_per_class(each)
        self.network.atlas.fit_(encode_all(self.network.icaps.eval(), sample), sample.labels)


def build(recipe: Recipe, task: Task) -> ICaps:
    return ICaps(
        task.input_shape,
        len(task.classes),
        concepts=recipe.concepts,
        residuals=recipe.residuals,
        classifier=build_classifier(recipe, task),
        width=recipe.width,
        encoder=recipe.encoder,
        encoder_sees_concepts=recipe.encoder_sees_concepts,
    )


def build_classifier(recipe: Recipe, task: Task) -> ConceptClassifier:
    sizes = (task.input_shape, len(task.classes), recipe.concepts)
    if recipe.classifier == "cnn":
        return ConvClassifier(*sizes)
    if recipe.classifier == "full":
        return CapsuleClassifier.full(*sizes)
    return CapsuleClassifier.small(*sizes)


def two_class_batches(labels: Tensor, steps: int) -> Sequence[Tensor]:
    """Sec. 3: each batch is half of one random class and half of another."""
    members = [(labels == label).nonzero().flatten() for label in labels.unique()]
    half = max(1, len(labels) // steps // 2)

    def batch() -> Tensor:
        pair = [members[index] for index in torch.randperm(len(members))[:2].tolist()]
        rows = torch.cat([own[torch.randint(len(own), (half,))] for own in pair])
        return rows[torch.randperm(len(rows))]

    return [batch() for _ in range(steps)]
