"""Fitting the model, the folds that calibrate it, and its baseline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from partwise.api.preparation import Partition
from partwise.backbones.backbone import Backbone
from partwise.backbones.features import Features
from partwise.errors import TrainingError
from partwise.method import Examples, Finetuning, Learner, Method, Recipe, Task
from partwise.team import Team
from partwise.training import probe
from partwise.training.checkpoints import Checkpoints
from partwise.training.finetuning import Finetuner
from partwise.training.loop import fit, score, seeded

COLLAPSE_SAMPLE = 500


@dataclass(frozen=True)
class Scored:
    """Scores (N × C) for examples that the scoring model never trained on."""

    examples: Examples
    scores: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        return self.examples.labels.numpy()

    @property
    def accuracy(self) -> float:
        return float((self.scores.argmax(axis=1) == self.labels).mean())


@dataclass(frozen=True)
class Fitter:
    method: Method
    recipe: Recipe
    task: Task
    partition: Partition
    checkpoints: Checkpoints
    seed: int
    team: Team

    def final(self) -> Learner:
        learner = self._fit(self._learner, self.partition.training, "Training")
        self._require_sane(learner)
        return learner

    def finetune_(self, backbone: Backbone, learner: Learner, settings: Finetuning) -> None:
        """Go on training the final learner, together with the backbone's last blocks."""
        images = replace(self.partition.training, inputs=self.partition.training.pixels)
        self._fit(lambda: Finetuner(backbone, learner, settings), images, "Fine-tuning")
        backbone.freeze_()

    def folds(self) -> list[Learner]:
        """A learner for each fold, if the partition has folds."""
        return self._folds(self._learner, "Fold")

    def validate(self, final: nn.Module, folds: Sequence[nn.Module]) -> Scored | None:
        """The held-out or out-of-fold scores, if the data allow any."""
        checks = [trial.check for trial in self.partition.trials]
        if not checks:
            return None
        pairs = zip(folds or [final], checks, strict=True)
        scores = [scored(network, check, "Validating").scores for network, check in pairs]
        return Scored(joined(checks), np.concatenate(scores))

    def black_box(self) -> tuple[str, float | None]:
        """Train the method's baseline from scratch: its name, and its accuracy."""

        def make() -> Learner:
            return self.method.black_box(self.recipe, self.task)[1]

        with seeded():
            name, _ = self.method.black_box(self.recipe, self.task)
        network = self._fit(make, self.partition.training, "Baseline").network
        test = self.partition.test
        folds = [] if test else [learner.network for learner in self._folds(make, "Baseline fold")]
        if not self.team.leads:
            return name, None
        if test:
            return name, scored(network, test, "Testing").accuracy
        validated = self.validate(network, folds)
        return name, validated.accuracy if validated else None

    def linear_probe(self, features: Features) -> tuple[str, float | None]:
        """The baseline on a backbone, tuned on the same trials that calibrate the model."""
        if not self.team.leads:
            return probe.NAME, None
        training, test = self.partition.training, self.partition.test
        known = joined([training, *(trial.check for trial in self.partition.trials)])
        rows, first = np.unique(known.rows, return_index=True)
        embeddings, labels = features.embeddings(rows), known.labels.numpy()[first]
        splits = [
            (np.isin(rows, trial.fit.rows), np.isin(rows, trial.check.rows))
            for trial in self.partition.trials
        ]
        strength, accuracy = probe.tune_probe(embeddings, labels, splits)
        if test:
            used = np.isin(rows, training.rows)
            fitted = probe.fit_probe(embeddings[used], labels[used], strength)
            accuracy = float(fitted.score(features.embeddings(test.rows), test.labels.numpy()))
        return probe.NAME, accuracy

    def _learner(self) -> Learner:
        return self.method.learner(self.recipe, self.task)

    def _folds(self, make: Callable[[], Learner], title: str) -> list[Learner]:
        trials = self.partition.trials if self.partition.uses_folds else ()
        return [
            self._fit(make, trial.fit, f"{title} {number} of {len(trials)}")
            for number, trial in enumerate(trials, 1)
        ]

    def _fit(self, make: Callable[[], Learner], examples: Examples, name: str) -> Learner:
        # A fold's own check must not steer it, and the final model has seen every fold.
        watched = examples
        if self.partition.trials and not self.partition.uses_folds:
            watched = self.partition.trials[0].check
        return fit(
            make,
            examples,
            watched=watched,
            name=name,
            seed=self.seed,
            team=self.team,
            checkpoint=self.checkpoints[name],
        )

    def _require_sane(self, learner: Learner) -> None:
        each = max(2, COLLAPSE_SAMPLE // len(self.task.classes))
        with seeded(self.seed):
            sample = self.partition.training.sample_per_class(each)
        predicted = np.unique(scored(learner.network, sample, "Checking").scores.argmax(axis=1))
        if len(predicted) == 1:
            raise _diverged(f"it gives every image the class '{self.task.classes[predicted[0]]}'")


def scored(network: nn.Module, examples: Examples, description: str) -> Scored:
    scores: Tensor = score(network, examples, description)
    if not scores.isfinite().all():
        raise _diverged("its scores are NaN")
    return Scored(examples, scores.numpy())


def joined(parts: list[Examples]) -> Examples:
    first = parts[0]
    rows, labels = np.concatenate([p.rows for p in parts]), torch.cat([p.labels for p in parts])
    return replace(first, rows=rows, labels=labels)


def _diverged(symptom: str) -> TrainingError:
    return TrainingError(
        f"Training diverged: {symptom}. No model was saved. Check that the classes differ in the "
        "images, then try more --epochs or a lower rate with --set learning_rate=….",
        kind="diverged",
    )
