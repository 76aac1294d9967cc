"""The fit stage: the final model, and the folds that calibrate it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from torch import nn

from partwise.backbones.preparation import PreparedData
from partwise.core.console import silenced
from partwise.core.errors import TrainingError
from partwise.core.examples import Examples, Rows
from partwise.core.learner import Learner
from partwise.core.method import Editable, FindsConcepts, PartChanges, Refinable, Weights
from partwise.core.notices import Notice
from partwise.core.seeding import seeded
from partwise.core.views import View
from partwise.decision.base import Decision
from partwise.inference.postprocessor import TrainingSize
from partwise.methods.anomaly.network import Novelty
from partwise.training import loop
from partwise.training.checkpoints import Checkpoints
from partwise.training.excerpts import excerpts_of
from partwise.training.loop import after_overflow, score
from partwise.training.marks import MarkedCells, learns_from_marks, marked_rows
from partwise.training.partition import Partition
from partwise.training.plan import Plan, profile_of
from partwise.training.remedies import CHECK_THE_DATA, Remedies
from partwise.training.time_left import StepTimer

MakeLearner = Callable[[], Learner]

COLLAPSE_SAMPLE = 500  # images on which to check that a model predicts more than one class
# By checkpoint name. Each title also seeds its stage, so changing one changes a seed's weights.
TITLES = {
    "final": "Training",
    "fold": "Fold",
    "baseline": "Baseline",
    "baseline-fold": "Baseline fold",
    "finetuning": "Fine-tuning",
}
REFIT_SEED_KEY = "Refitting the reasoning"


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
    validated: Scored | None = None  # scores with the alarm threshold, which the folds lack
    notices: Sequence[Notice] = ()


@dataclass(frozen=True)
class Run:
    """What the stages share."""

    plan: Plan
    data: PreparedData
    partition: Partition
    checkpoints: Checkpoints
    decision: Decision  # with the targets, and not yet fitted to this run
    novelty: Weights = field(default_factory=dict)  # with a normal class, its bank
    residuals: Rows | None = None  # from that bank, of all but the test images

    @cached_property
    def marked(self) -> Examples:
        """All images, with their marks if the recipe can learn from those."""
        plan, dataset, everything = self.plan, self.data.dataset, self.data.everything
        if not (learns_from_marks(plan.recipe) and marked_rows(dataset)):
            return everything
        marks = MarkedCells(dataset, plan.task.input_shape[1:], everything.tiles)
        return replace(everything, marks=marks)

    @cached_property
    def learning(self) -> Partition:
        """The partition as the method's own network reads it: with marks, and as residuals."""
        return self.partition.reading(self._as_learned)

    @cached_property
    def fitting(self) -> Partition:
        """`learning` as its weights are fitted: with an excerpt in place of each large image."""
        if not self.plan.task.is_tiled:
            return self.learning
        rows, workspace = self.partition.learned_rows, self.data.workspace
        return self.partition.reading(excerpts_of(self._as_learned, rows, workspace))

    @property
    def _as_learned(self) -> Examples:
        if not self.plan.reads_residuals:
            return self.marked
        assert self.residuals is not None
        features_of, residuals_of = self.marked.encode, Novelty(self.novelty).residuals
        return replace(
            self.marked, inputs=self.residuals, encode=lambda x: residuals_of(features_of(x))
        )

    def remedies(self, tried: Sequence[View] = ()) -> Remedies:
        size = TrainingSize.of(self.data.survey.sizes).shape or self.plan.task.image_size
        profile = profile_of(self.data.dataset, *size, self.data.encoder.preprocessing.channels)
        return Remedies(self.plan, profile, tried)

    def fit(self, make: MakeLearner, stage: str, timer: StepTimer | None = None) -> Learner:
        return self._fit(make, self.fitting.training, stage, TITLES[stage], timer)

    def fit_folds(
        self, make: MakeLearner, stage: str, make_each: Sequence[MakeLearner] = ()
    ) -> list[Learner]:
        """A learner for each fold of a cross-validation: from `make_each`, or else from `make`."""
        folds = self.fitting.folds if self.partition.cross_validated else ()
        learners = []
        for n, fold in enumerate(folds, 1):
            make_fold = make_each[n - 1] if make_each else make
            title = f"{TITLES[stage]} {n} of {len(folds)}"
            learners.append(self._fit(make_fold, fold.train, f"{stage}-{n}", title))
        return learners

    def validate(self, final: nn.Module, folds: Sequence[nn.Module]) -> Scored | None:
        """The held-out or out-of-fold scores, if the data allow any."""
        if (examples := self.partition.validation) is None:
            return None
        pairs = zip(folds or [final], self.learning.folds, strict=True)
        scores = [scored(network, fold.validation, "Validating").scores for network, fold in pairs]
        return Scored(examples, np.concatenate(scores))

    def validate_fit(self, fit: Fit) -> Scored | None:
        final, *folds = map(self.plan.restore, (fit.weights, *fit.fold_weights))
        return self.validate(final.module, [fold.module for fold in folds])

    def _fit(
        self,
        make: MakeLearner,
        examples: Examples,
        name: str,
        title: str,
        timer: StepTimer | None = None,
    ) -> Learner:
        # In cross-validation the schedule follows the training loss, so that no fold's validation
        # images influence its fit.
        held_out = () if self.partition.cross_validated else self.fitting.folds
        return loop.fit(
            make,
            examples,
            watched=held_out[0].validation if held_out else examples,
            title=title,
            seed=(self.plan.seed, title),
            processes=self.data.workspace.processes,
            checkpoint=self.checkpoints[name],
            timer=timer,
        )


def fit_model(
    run: Run,
    final: MakeLearner | None = None,
    folds: Sequence[MakeLearner] = (),
    *,
    baseline_follows: bool = False,
) -> Fit:
    """`final` and `folds` make learners that start from other weights than the plan's."""
    if not run.plan.has_multiple_classes:
        return Fit({}, [])
    timer = StepTimer(_fits_to_come(run, baseline_follows)) if run.plan.is_timed_by_steps else None
    learner = run.fit(final or _new_learner(run, run.fitting.training), "final", timer)
    classes = run.plan.task.classes
    with seeded(run.plan.seed):
        sample = run.fitting.training.sample_per_class(max(2, COLLAPSE_SAMPLE // len(classes)))
        sample = sample.sample(COLLAPSE_SAMPLE)
    predicted = np.unique(scored(learner.network, sample, "Checking").scores.argmax(axis=1))
    if len(predicted) == 1 and not run.plan.task.multi_label:
        symptom = f"the model gives every image the class '{classes[predicted[0]]}'"
        raise _diverged(symptom, run.remedies().for_collapse())
    return refined(run, Fit(run.plan.method.weights(learner), fit_folds(run, folds), learner))


def _fits_to_come(run: Run, baseline_follows: bool) -> int:
    """The run's work, counted in fits of the final model."""
    # Together, the folds train on each image once less than there are folds.
    fits = len(run.partition.folds) if run.partition.cross_validated else 1
    # Beside iCaps' generator, a baseline costs little.
    return fits + (baseline_follows and not isinstance(run.plan.method, FindsConcepts))


def _new_learner(run: Run, examples: Examples) -> MakeLearner:
    plan, method, processes = run.plan, run.plan.method, run.data.workspace.processes
    if not isinstance(method, FindsConcepts):
        return plan.learner
    found = None
    if processes.is_leader:  # Another processor might find one concept more.
        with seeded(plan.seed, "concepts"):
            found = method.find_concepts(plan.recipe, plan.task, examples, run.data.survey.clusters)
    return partial(method.learner, plan.recipe, plan.task, processes.from_leader(found))


def refined(run: Run, fit: Fit) -> Fit:
    """Let a `Refinable` method adjust its trained weights, given the unseen images."""
    plan, method, processes = run.plan, run.plan.method, run.data.workspace.processes
    fits = [fit.weights, *fit.fold_weights]
    if processes.is_leader and isinstance(method, Refinable):
        unseen = [fold.validation for fold in run.learning.folds]
        with seeded(plan.seed, "refining"):
            fits = method.refine(plan.recipe, plan.task, fits, run.learning.training, unseen)
    final, *folds = processes.from_leader(fits)
    return Fit(final, folds, fit.learner)


def reshaped(
    run: Run, fit: Fit, old: Weights, changes: PartChanges, next_id: int, *, retrained: bool
) -> Fit:
    """Apply `changes`, which name the parts of `old`, to the model and to each of its folds."""
    plan, method = run.plan, run.plan.method
    assert isinstance(method, Editable)

    def refit(learner: Learner, examples: Examples) -> None:
        loop.fit(lambda: learner, examples, title="Refitting", seed=(plan.seed, REFIT_SEED_KEY))

    reshaping = method.reshaping(plan.recipe, plan.task, old, changes, next_id, refit)
    apply = partial(reshaping.apply, is_retrained=retrained)
    folds = zip(fit.fold_weights, run.fitting.folds, strict=False)
    return Fit(
        apply(fit.weights, run.fitting.training, is_fold=False),
        [apply(weights, fold.train, is_fold=True) for weights, fold in folds],
    )


def fit_folds(run: Run, make_each: Sequence[MakeLearner] = ()) -> list[Weights]:
    if not run.plan.has_multiple_classes:
        return []
    if run.partition.cross_validated and not make_each:
        with silenced():  # What a fold finds is of no interest to the user.
            make_each = [_new_learner(run, fold.train) for fold in run.fitting.folds]
    learners = run.fit_folds(run.plan.learner, "fold", make_each)
    return list(map(run.plan.method.weights, learners))


def scored(network: nn.Module, examples: Examples, description: str) -> Scored:
    scores = score(network, examples, description)
    if not scores.isfinite().all():
        raise _diverged("the model's scores are NaN", after_overflow())
    return Scored(examples, scores.numpy())


def _diverged(symptom: str, remedies: str) -> TrainingError:
    message = f"Training failed: {symptom}. No model was saved. {CHECK_THE_DATA} {remedies}"
    return TrainingError(message.strip(), kind="diverged")
