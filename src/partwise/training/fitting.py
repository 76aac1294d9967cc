"""The fit stage: the final model, and the folds that calibrate it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from torch import Tensor, nn

from partwise.backbones.preparation import PreparedData
from partwise.core.errors import TrainingError
from partwise.core.examples import Examples
from partwise.core.learner import Learner
from partwise.core.method import Editable, PartChanges, Refinable, Weights
from partwise.core.notices import Notice
from partwise.core.seeding import seeded
from partwise.core.wording import argument
from partwise.decision.base import Decision
from partwise.training import loop
from partwise.training.checkpoints import Checkpoints
from partwise.training.loop import score
from partwise.training.partition import Partition
from partwise.training.plan import Plan

COLLAPSE_SAMPLE = 500
# A seed's weights depend on these strings, so they can never change.
SEED_KEYS = {
    "final": "Training",
    "fold": "Fold",
    "baseline": "Baseline",
    "baseline-fold": "Baseline fold",
    "finetuning": "Fine-tuning",
    "refit": "Refitting the reasoning",
}


@dataclass(frozen=True)
class Scored:
    """Scores (N × C) for examples that the scoring model never trained on."""

    examples: Examples
    scores: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        return self.examples.labels.numpy()


@dataclass(frozen=True)
class Fit:
    weights: Weights
    fold_weights: Sequence[Weights]
    learner: Learner | None = None  # None after an edit
    earlier_bank: Weights = field(default_factory=dict)  # to reuse if its images are the same
    validated: Scored | None = None  # with the threshold, which the folds' weights lack
    notices: Sequence[Notice] = ()


@dataclass(frozen=True)
class Run:
    """What the stages share."""

    plan: Plan
    data: PreparedData
    partition: Partition
    checkpoints: Checkpoints
    decision: Decision  # with the targets, and not yet fitted to this run

    def fit(self, make: Callable[[], Learner], stage: str, title: str) -> Learner:
        return self._fit(make, self.partition.training, stage, SEED_KEYS[stage], title)

    def fit_folds(
        self,
        make: Callable[[], Learner],
        stage: str,
        title: str,
        make_each: Sequence[Callable[[], Learner]] = (),
    ) -> list[Learner]:
        """A learner for each fold of a cross-validation: from `make_each`, or else from `make`."""
        folds, learners = self.partition.folds if self.partition.cross_validated else (), []
        for n, fold in enumerate(folds, 1):
            names = (
                f"{stage}-{n}",
                *(f"{name} {n} of {len(folds)}" for name in (SEED_KEYS[stage], title)),
            )
            learners.append(self._fit(make_each[n - 1] if make_each else make, fold.train, *names))
        return learners

    def validate(self, final: nn.Module, folds: Sequence[nn.Module]) -> Scored | None:
        """The held-out or out-of-fold scores, if the data allow any."""
        if (examples := self.partition.validation) is None:
            return None
        pairs = zip(folds or [final], self.partition.folds, strict=True)
        scores = [scored(network, fold.validation, "Validating").scores for network, fold in pairs]
        return Scored(examples, np.concatenate(scores))

    def _fit(
        self, make: Callable[[], Learner], examples: Examples, name: str, key: str, title: str
    ) -> Learner:
        # A fold's validation images must not steer it, and the final model has seen them all.
        held_out = () if self.partition.cross_validated else self.partition.folds
        return loop.fit(
            make,
            examples,
            watched=held_out[0].validation if held_out else examples,
            title=title,
            seed=(self.plan.seed, key),
            processes=self.data.workspace.processes,
            checkpoint=self.checkpoints[name],
        )


def fit_model(
    run: Run,
    final: Callable[[], Learner] | None = None,
    folds: Sequence[Callable[[], Learner]] = (),
) -> Fit:
    """`final` and `folds` make learners that start from other weights than the plan's."""
    if not run.plan.has_multiple_classes:
        return Fit({}, [])
    learner = run.fit(final or run.plan.learner, "final", "Training")
    classes = run.plan.task.classes
    with seeded(run.plan.seed):
        sample = run.partition.training.sample_per_class(max(2, COLLAPSE_SAMPLE // len(classes)))
    predicted = np.unique(scored(learner.network, sample, "Checking").scores.argmax(axis=1))
    if len(predicted) == 1 and not run.plan.task.multi_label:
        raise _diverged(f"it gives every image the class '{classes[predicted[0]]}'")
    return refined(run, Fit(run.plan.method.weights(learner), fit_folds(run, folds), learner))


def refined(run: Run, fit: Fit) -> Fit:
    """With what the method learns from trying its trained networks out."""
    plan, method, processes = run.plan, run.plan.method, run.data.workspace.processes
    fits = [fit.weights, *fit.fold_weights]
    if processes.is_leader and isinstance(method, Refinable):
        unseen = [fold.validation for fold in run.partition.folds]
        with seeded(plan.seed, "refining"):
            fits = method.refine(plan.recipe, plan.task, fits, run.partition.training, unseen)
    final, *folds = processes.from_leader(fits)
    return Fit(final, folds, fit.learner)


def reshaped(
    run: Run,
    fit: Fit,
    old: Weights,
    changes: PartChanges,
    next_id: int,
    *,
    is_retrained: bool = False,
) -> Fit:
    """Change the parts of `old` in the model, and alike in the folds that calibrate it."""
    plan, method = run.plan, run.plan.method
    assert isinstance(method, Editable)

    def refit(learner: Learner, examples: Examples) -> None:
        loop.fit(lambda: learner, examples, title="Refitting", seed=(plan.seed, SEED_KEYS["refit"]))

    reshaping = method.reshaping(plan.recipe, plan.task, old, changes, next_id, refit)
    apply = partial(reshaping.apply, is_retrained=is_retrained)
    folds = zip(fit.fold_weights, run.partition.folds, strict=False)
    return Fit(
        apply(fit.weights, run.partition.training, is_fold=False),
        [apply(weights, fold.train, is_fold=True) for weights, fold in folds],
    )


def fit_folds(run: Run, make_each: Sequence[Callable[[], Learner]] = ()) -> list[Weights]:
    if not run.plan.has_multiple_classes:
        return []
    learners = run.fit_folds(run.plan.learner, "fold", "Fold", make_each)
    return list(map(run.plan.method.weights, learners))


def scored(network: nn.Module, examples: Examples, description: str) -> Scored:
    scores: Tensor = score(network, examples, description)
    if not scores.isfinite().all():
        raise _diverged("its scores are NaN")
    return Scored(examples, scores.numpy())


def _diverged(symptom: str) -> TrainingError:
    return TrainingError(
        f"Training diverged: {symptom}. No model was saved. Check that the classes differ in the "
        f"images, then try more {argument('epochs')} or a lower learning_rate with "
        f"{argument('settings')}.",
        kind="diverged",
    )
