"""The fit stage: the final model, and the folds that calibrate it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from partwise.backbones.preparation import PreparedData
from partwise.core.arguments import argument
from partwise.core.errors import TrainingError
from partwise.core.examples import Examples, joined
from partwise.core.learner import Learner
from partwise.core.method import Refinable, Weights
from partwise.core.notices import Notice
from partwise.core.seeding import seeded
from partwise.decision.anomaly import Alarm
from partwise.training.checkpoints import Checkpoints
from partwise.training.loop import fit, score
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

    @property
    def accuracy(self) -> float:
        return float((self.scores.argmax(axis=1) == self.labels).mean())


@dataclass(frozen=True)
class Fit:
    weights: Weights
    fold_weights: Sequence[Weights]
    learner: Learner | None = None  # None after an edit
    alarm: Alarm | None = None
    validated: Scored | None = None  # with the alarm, which the folds' weights lack
    caveats: Sequence[Notice] = ()


@dataclass(frozen=True)
class Run:
    """What the stages share."""

    plan: Plan
    data: PreparedData
    partition: Partition
    checkpoints: Checkpoints

    def fit(self, make: Callable[[], Learner], stage: str, title: str) -> Learner:
        return self._fit(make, self.partition.training, stage, SEED_KEYS[stage], title)

    def fit_folds(
        self,
        make: Callable[[], Learner],
        stage: str,
        title: str,
        own: Sequence[Callable[[], Learner]] = (),
    ) -> list[Learner]:
        """A learner for each fold, if the partition has folds. Each may have its `own` maker."""
        trials = self.partition.trials if self.partition.uses_folds else ()
        return [
            self._fit(
                own[n - 1] if own else make,
                trial.fit,
                f"{stage}-{n}",
                f"{SEED_KEYS[stage]} {of}",
                f"{title} {of}",
            )
            for n, trial in enumerate(trials, 1)
            for of in [f"{n} of {len(trials)}"]
        ]

    def validate(self, final: nn.Module, folds: Sequence[nn.Module]) -> Scored | None:
        """The held-out or out-of-fold scores, if the data allow any."""
        checks = [trial.check for trial in self.partition.trials]
        if not checks:
            return None
        pairs = zip(folds or [final], checks, strict=True)
        scores = [scored(network, check, "Validating").scores for network, check in pairs]
        return Scored(joined(checks), np.concatenate(scores))

    def _fit(
        self, make: Callable[[], Learner], examples: Examples, name: str, key: str, title: str
    ) -> Learner:
        # A fold's own check must not steer it, and the final model has seen every fold.
        trials = () if self.partition.uses_folds else self.partition.trials
        return fit(
            make,
            examples,
            watched=trials[0].check if trials else examples,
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
    learner, classes = (
        run.fit(final or run.plan.learner, "final", "Training"),
        run.plan.task.classes,
    )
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
        unseen = [trial.check for trial in run.partition.trials]
        with seeded(plan.seed, "refining"):
            fits = method.refine(plan.recipe, plan.task, fits, run.partition.training, unseen)
    final, *folds = processes.from_leader(fits)
    return Fit(final, folds, fit.learner)


def fit_folds(run: Run, own: Sequence[Callable[[], Learner]] = ()) -> list[Weights]:
    if not run.plan.has_multiple_classes:
        return []
    learners = run.fit_folds(run.plan.learner, "fold", "Fold", own)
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
