"""How a recipe trains iCaps: perhaps the classifier alone, and then all networks together."""

from collections.abc import Collection, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.core.examples import Examples
from partwise.core.learner import Stage, shuffled_batches
from partwise.core.method import Task
from partwise.methods.icaps.nn import classifiers
from partwise.methods.icaps.nn.classifiers import CapsuleClassifier, ConceptClassifier, ImageShape
from partwise.methods.icaps.nn.losses import margin_loss
from partwise.methods.icaps.nn.matching import level_means_
from partwise.methods.icaps.nn.network import ICaps
from partwise.methods.icaps.nn.objective import NETWORKS, Objective
from partwise.methods.icaps.recipes.settings import ICapsRecipe
from partwise.methods.icaps.statistics import BATCH, CodeStatistics, encode_all, reduced_all
from partwise.methods.icaps.training.targets import ConceptTargets

ALONE_FACTOR = 2.0  # The classifier's rate while it trains alone.
RATE_FACTORS = {"critic": 0.5, "classifier": 0.25}
COLOUR_IMAGES = 256
STATISTICS_IMAGES = 5000
LEVELLED_IMAGES = 60_000
FEWEST_PER_CLASS = 20


class SavedState(nn.Module):
    """What a model folder keeps. The attribute names are those of the stored tensors."""

    def __init__(self, recipe: ICapsRecipe, task: Task) -> None:
        super().__init__()
        self.icaps = build(recipe, task)
        self.atlas = CodeStatistics(len(task.classes), recipe.concepts, recipe.residuals)


class TrainingState(SavedState):
    """With all else that training changes, so that checkpoints keep it."""

    def __init__(self, recipe: ICapsRecipe, task: Task) -> None:
        super().__init__(recipe, task)
        self.targets, self.spotter = None, None
        if recipe.factor_weight:
            self.targets = ConceptTargets(task, recipe.concepts, recipe.factor_spread)
        if recipe.marks_weight and task.pretrained:  # C_C then has no stem that reads pixels.
            self.spotter = classifiers.MarkClassifier(self.icaps.image_shape, len(task.classes))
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
    def __init__(self, recipe: ICapsRecipe, task: Task) -> None:
        self.recipe, self.task = recipe, task
        self.network = TrainingState(recipe, task)

    def start(self, examples: Examples) -> None:
        weights = examples.class_weights(len(self.task.classes), self.recipe.balance)
        self.network.objective.class_weights.copy_(weights)
        icaps = self.network.icaps
        icaps.generator.start_at_(reduced_all(icaps, examples.sample(COLOUR_IMAGES)))
        if self.network.targets:
            self.network.targets.fit_(examples)

    def stages(self, examples: Examples) -> Sequence[Stage]:
        recipe = self.recipe
        alone = min(round(recipe.epochs * recipe.classifier_first), recipe.epochs - 1)
        return [self._classifier_alone(alone), self._together(recipe.epochs - alone, examples)]

    def _classifier_alone(self, epochs: int) -> Stage:
        recipe, objective = self.recipe, self.network.objective
        classifier, spotter = self.network.icaps.classifier, self.network.spotter

        def turn(batch: Examples, _elapsed: float) -> Tensor:
            inputs, labels, targets = self._read(batch)
            capsules = classifier(inputs if self.task.pretrained else recipe.jitter(inputs))
            loss = objective.total(objective.classifier_losses(capsules, labels, targets))
            if spotter:
                logits = spotter(self._pictures(batch))
                loss = loss + F.cross_entropy(logits, labels, objective.class_weights)
            loss.backward()
            return loss

        trained = [*classifier.parameters(), *(spotter.parameters() if spotter else ())]
        return Stage(
            epochs=epochs,
            batch_size=recipe.batch_size,
            optimizer=torch.optim.Adam(trained, recipe.learning_rate * ALONE_FACTOR, fused=True),
            schedule="late-decay",
            loss=margin_loss,
            turns=[turn],
        )

    def _together(self, epochs: int, examples: Examples) -> Stage:
        recipe, icaps, objective = self.recipe, self.network.icaps, self.network.objective
        stem = self.network.spotter.stem if self.network.spotter else None

        def turn(only: Collection[str], batch: Examples, elapsed: float) -> Tensor:
            inputs, labels, targets = self._read(batch)
            images = self._pictures(batch) if self.task.pretrained else inputs
            images = recipe.jitter(images) if recipe.augment_drawing else images
            features = inputs if self.task.pretrained else None
            terms = objective(icaps, images, labels, features=features, targets=targets, stem=stem)
            if elapsed < recipe.matching_delay:
                terms.pop("matching", None)
            fade = min(1.0, elapsed / recipe.fade_in) if recipe.fade_in else 1.0
            objective.backward(icaps, terms, fade=fade, only=only)
            return objective.total(terms)

        def after_epoch(epoch: int) -> None:
            if epoch == epochs - 1:
                icaps.eval()
                if recipe.matching_weight:
                    self._level_residuals(examples.sample(LEVELLED_IMAGES))
                self._fit_statistics(examples)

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
            after_epoch=after_epoch,
        )

    def _read(self, batch: Examples) -> tuple[Tensor, Tensor, Tensor | None]:
        """Inputs, labels and the targets for c, which come from the images before augmentation."""
        inputs, labels = batch.read().to(self._device), batch.labels.to(self._device)
        targets = self.network.targets(inputs, labels) if self.network.targets else None
        return inputs, labels, targets

    def _pictures(self, batch: Examples) -> Tensor:
        return reduced_all(self.network.icaps, batch).to(self._device)

    @property
    def _device(self) -> torch.device:
        return self.network.objective.class_weights.device

    @torch.no_grad()
    def _level_residuals(self, examples: Examples) -> None:
        icaps, encoder = self.network.icaps, self.network.icaps.encoder
        if encoder is None:
            return

        def features(batch: Examples) -> list[Tensor]:
            concepts = classifiers.longest(icaps.classifier(batch.read().to(self._device)))
            return [encoder.features(self._pictures(batch), concepts).cpu()]

        weight, bias = (tensor[: icaps.residuals] for tensor in encoder.head[-1].parameters())
        level_means_(weight, bias, examples.collect(BATCH, features)[0], examples.labels)

    def _fit_statistics(self, examples: Examples) -> None:
        each = max(FEWEST_PER_CLASS, STATISTICS_IMAGES // len(self.task.classes))
        sample = examples.sample_per_class(each)
        self.network.atlas.fit_(encode_all(self.network.icaps, sample), sample.labels)


def build(recipe: ICapsRecipe, task: Task) -> ICaps:
    return ICaps(
        drawing_shape(recipe, task),
        len(task.classes),
        concepts=recipe.concepts,
        residuals=recipe.residuals,
        classifier=build_classifier(recipe, task),
        width=recipe.width,
        encoder=recipe.encoder,
        encoder_sees_concepts=recipe.encoder_sees_concepts,
    )


def drawing_shape(recipe: ICapsRecipe, task: Task) -> ImageShape:
    return (3, *recipe.drawing_size) if task.pretrained else task.input_shape


def build_classifier(recipe: ICapsRecipe, task: Task) -> ConceptClassifier:
    if task.pretrained:
        return classifiers.CellClassifier(task.input_shape[0], len(task.classes), recipe.concepts)
    sizes = (task.input_shape, len(task.classes), recipe.concepts)
    if recipe.classifier == "cnn":
        return classifiers.ConvClassifier(*sizes)
    make = CapsuleClassifier.full if recipe.classifier == "full" else CapsuleClassifier.small
    return make(*sizes)


def two_class_batches(labels: Tensor, steps: int) -> Sequence[Tensor]:
    """Sec. 3: each batch is half of one random class and half of another."""
    members = [(labels == label).nonzero().flatten() for label in labels.unique()]
    half = max(1, len(labels) // steps // 2)

    def batch() -> Tensor:
        pair = [members[index] for index in torch.randperm(len(members))[:2].tolist()]
        rows = torch.cat([indices[torch.randint(len(indices), (half,))] for indices in pair])
        return rows[torch.randperm(len(rows))]

    return [batch() for _ in range(steps)]
