"""How a recipe trains iCaps: perhaps the classifier alone, and then perhaps all networks."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.examples import Examples
from partwise.core.learner import Stage, Turn, shuffled_batches
from partwise.core.method import Task
from partwise.methods.icaps.nn.classifiers import MarkClassifier
from partwise.methods.icaps.nn.losses import margin_loss
from partwise.methods.icaps.nn.network import ICaps
from partwise.methods.icaps.nn.objective import NETWORKS, Objective
from partwise.methods.icaps.nn.patterns import PatternClassifier
from partwise.methods.icaps.recipes.settings import ICapsRecipe
from partwise.methods.icaps.saved import SavedState, drawing_shape
from partwise.methods.icaps.statistics import encode_all, measure_detail, reduced_all
from partwise.methods.icaps.training.targets import ConceptTargets

ALONE_FACTOR = 2.0  # The classifier's rate while it trains alone.
RATE_FACTORS = {"critic": 0.5, "classifier": 0.25}
COLOUR_IMAGES = 256
STATISTICS_IMAGES = 5000
FLOW_IMAGES = 60_000
FEWEST_PER_CLASS = 20

# What the factors decide before training: targets for the capsules, or all of C_C.
Found = ConceptTargets | PatternClassifier | None


class TrainingState(SavedState):
    """With all else that training changes, so that checkpoints keep it."""

    def __init__(self, recipe: ICapsRecipe, task: Task, found: Found) -> None:
        concepts = recipe.concepts if found is None else found.concepts
        patterns = found if isinstance(found, PatternClassifier) else None
        super().__init__(recipe, task, concepts, patterns)
        self.targets = found if isinstance(found, ConceptTargets) else None
        self.spotter = None
        # On a backbone, C_C has no stem that reads pixels.
        if recipe.has_generator and recipe.marks_weight and task.pretrained:
            self.spotter = MarkClassifier(drawing_shape(recipe, task), len(task.classes))
        self.objective = Objective(
            self.icaps,
            recipe.loss_weights,
            class_distance=recipe.class_distance,
            critic_sees_traversals=recipe.critic_sees_traversals,
            classes_from_real_only=recipe.classes_from_real_only,
        )


class ICapsLearner:
    def __init__(self, recipe: ICapsRecipe, task: Task, found: Found = None) -> None:
        self.recipe, self.task = recipe, task
        self.network = TrainingState(recipe, task, found)
        self.is_classifier_fitted = isinstance(found, PatternClassifier)

    def start(self, examples: Examples) -> None:
        weights = examples.class_weights(len(self.task.classes), self.recipe.balance)
        self.network.objective.class_weights.copy_(weights)
        if isinstance(icaps := self.network.icaps, ICaps):
            icaps.generator.start_at_(reduced_all(icaps, examples.sample(COLOUR_IMAGES)))
        elif self.is_classifier_fitted:  # No stage follows.
            self._finish(examples)

    def stages(self, examples: Examples) -> Sequence[Stage]:
        recipe, icaps, stages = self.recipe, self.network.icaps, []
        alone = recipe.epochs
        if isinstance(icaps, ICaps):
            alone = min(round(recipe.epochs * recipe.classifier_first), recipe.epochs - 1)
            stages.append(self._together(icaps, recipe.epochs - alone))
        if not self.is_classifier_fitted or self.network.spotter:
            stages.insert(0, self._classifiers_alone(alone))
        if not stages:
            return []
        last = stages.pop()

        def after_epoch(epoch: int) -> None:
            if epoch == last.epochs - 1:
                self._finish(examples)

        return [*stages, replace(last, after_epoch=after_epoch)]

    def _classifiers_alone(self, epochs: int) -> Stage:
        recipe, objective, icaps = self.recipe, self.network.objective, self.network.icaps
        spotter = self.network.spotter
        classifier = None if self.is_classifier_fitted else icaps.classifier

        def turn(batch: Examples, _elapsed: float) -> Tensor:
            (inputs, labels, targets), losses = self._read(batch), []
            if classifier:
                capsules = classifier(inputs if self.task.pretrained else recipe.jitter(inputs))
                losses.append(
                    objective.total(objective.classifier_losses(capsules, labels, targets))
                )
            if spotter and isinstance(icaps, ICaps):
                logits = spotter(reduced_all(icaps, batch).to(self._device))
                losses.append(F.cross_entropy(logits, labels, objective.class_weights))
            (loss := torch.stack(losses).sum()).backward()
            return loss

        trained = [x for network in (classifier, spotter) if network for x in network.parameters()]
        optimizer = torch.optim.Adam(trained, recipe.learning_rate * ALONE_FACTOR, fused=True)
        return self._stage(epochs, optimizer, [turn])

    def _together(self, icaps: ICaps, epochs: int) -> Stage:
        recipe, objective = self.recipe, self.network.objective
        stem = self.network.spotter.stem if self.network.spotter else None
        names = [name for name in NETWORKS if name != "classifier" or not self.is_classifier_fitted]

        def turn(only: Collection[str], batch: Examples, elapsed: float) -> Tensor:
            inputs, labels, targets = self._read(batch)
            images = reduced_all(icaps, batch).to(self._device) if self.task.pretrained else inputs
            images = recipe.jitter(images) if recipe.augment_drawing else images
            if self.is_classifier_fitted:
                with torch.no_grad():
                    concepts = icaps.classifier.concepts_of(inputs)
                terms = objective.drawing_losses(
                    icaps, images, labels, concepts, is_steered=True, stem=stem
                )
            else:
                given = {"features": inputs if self.task.pretrained else None, "targets": targets}
                terms = objective(icaps, images, labels, **given, stem=stem)
            if elapsed < recipe.matching_delay:
                terms.pop("matching", None)
            fade = min(1.0, elapsed / recipe.fade_in) if recipe.fade_in else 1.0
            objective.backward(icaps, terms, fade=fade, only=only)
            return objective.total(terms)

        factors = RATE_FACTORS | dict.fromkeys(("encoder", "generator"), recipe.drawing_rate)
        groups = [
            {
                "params": list(network.parameters()),
                "lr": recipe.learning_rate * factors.get(name, 1.0),
                # Little momentum steadies the adversarial game, which C_C has no part in.
                "betas": (0.9 if name == "classifier" else 0.5, 0.999),
            }
            for name, network in icaps.named_children()
            if name in names
        ]
        updates = [[name] for name in names] if recipe.alternate else [names]
        turns = [partial(turn, only) for only in updates]
        stage = self._stage(epochs, torch.optim.Adam(groups, fused=True), turns)
        return replace(
            stage, batches=two_class_batches if recipe.two_class_batches else shuffled_batches
        )

    def _stage(self, epochs: int, optimizer: torch.optim.Optimizer, turns: Sequence[Turn]) -> Stage:
        return Stage(epochs, self.recipe.batch_size, optimizer, "late-decay", margin_loss, turns)

    def _read(self, batch: Examples) -> tuple[Tensor, Tensor, Tensor | None]:
        """Inputs, labels and the targets for c, which come from the images before augmentation."""
        inputs, labels = batch.read().to(self._device), batch.labels.to(self._device)
        targets = self.network.targets(inputs, labels) if self.network.targets else None
        return inputs, labels, targets

    @property
    def _device(self) -> torch.device:
        return self.network.objective.class_weights.device

    @torch.no_grad()
    def _finish(self, examples: Examples) -> None:
        """Fit what rests on the trained networks: the flow, and then the codes' statistics."""
        device, icaps, atlas = self._device, self.network.icaps.eval().cpu(), self.network.atlas
        if isinstance(icaps, ICaps) and icaps.encoder and self.recipe.matching_weight:
            concepts, means = encode_all(icaps, examples.sample(FLOW_IMAGES))
            icaps.flow.fit_(means, concepts)
        each = max(FEWEST_PER_CLASS, STATISTICS_IMAGES // len(self.task.classes))
        sample = examples.sample_per_class(each)
        atlas.fit_(encode_all(icaps, sample), sample.labels)
        if isinstance(icaps, ICaps):
            atlas.detail.fill_(measure_detail(icaps, sample))
        icaps.to(device)


def two_class_batches(labels: Tensor, steps: int) -> Sequence[Tensor]:
    """Sec. 3: each batch is half of one random class and half of another."""
    members = [(labels == label).nonzero().flatten() for label in labels.unique()]
    half = max(1, len(labels) // steps // 2)

    def batch() -> Tensor:
        pair = [members[index] for index in torch.randperm(len(members))[:2].tolist()]
        rows = torch.cat([indices[torch.randint(len(indices), (half,))] for indices in pair])
        return rows[torch.randperm(len(rows))]

    return [batch() for _ in range(steps)]
