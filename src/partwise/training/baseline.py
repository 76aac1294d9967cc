"""The black box that a model is compared with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import scale
from torch import Tensor

from partwise.backbones.features import Features
from partwise.core.class_groups import group_of
from partwise.core.console import track
from partwise.core.estimators import fit_standardised
from partwise.core.examples import Examples, joined
from partwise.core.learner import Learner
from partwise.core.method import Comparable, Task
from partwise.core.outputs import Outputs
from partwise.core.seeding import seeded
from partwise.decision.kinds import new_decision
from partwise.decision.metrics import mean_average_precision
from partwise.training.fitting import Run, Scored, scored
from partwise.training.partition import Fold
from partwise.training.views.probe_cv import ProbeCV

INVERSE_PENALTIES = (0.001, 0.01, 0.1, 1.0, 10.0)


class Baseline(NamedTuple):
    name: str | None = None
    accuracy: float | None = None
    mean_average_precision: float | None = None
    macro_f1: float | None = None


def fit_baseline(
    run: Run, *, from_scratch: bool, depths: Mapping[int, Features] | None = None
) -> Baseline:
    """A linear probe on a backbone, which is cheap, or else a network if `from_scratch`.

    `depths` are the features of each block that all images went through. Only the leading
    process gets the figures.
    """
    backbone, method = run.data.encoder.backbone, run.plan.method
    if not run.plan.has_multiple_classes:
        return Baseline()
    if backbone is not None and run.data.features is not None:
        if not run.data.workspace.processes.is_leader:
            return Baseline()
        return _linear_probe(run, depths or {backbone.depth: run.data.features})
    if from_scratch and isinstance(method, Comparable):
        return _black_box(run, method)
    return Baseline()


def _black_box(run: Run, method: Comparable) -> Baseline:
    plan, test = run.plan, run.partition.test

    def make() -> Learner:
        return method.black_box(plan.recipe, plan.task)[1]

    with seeded():
        name, _ = method.black_box(plan.recipe, plan.task)
    network = run.fit(make, "baseline").network
    needs_folds = not test or plan.task.multi_label
    folds = run.fit_folds(make, "baseline-fold") if needs_folds else []
    if not run.data.workspace.processes.is_leader:
        return Baseline(name)
    networks = [fold.network for fold in folds]
    outcome = scored(network, test, "Testing") if test else run.validate(network, networks)
    validated = run.validate(network, networks) if test and needs_folds else outcome
    return _measured(name, plan.task, validated, outcome)


def _measured(name: str, task: Task, validated: Scored | None, outcome: Scored | None) -> Baseline:
    """The figures of `outcome`. Like a model, it takes its thresholds from `validated`."""
    if validated is None or outcome is None:
        return Baseline(name)
    decision = new_decision(task.classes, multi_label=task.multi_label)
    decision = decision.calibrated(validated.scores, validated.labels)
    metrics = decision.metrics(
        Outputs(outcome.scores, np.ones(len(outcome.scores))), outcome.labels
    )
    return Baseline(name, metrics.accuracy, metrics.mean_average_precision, metrics.macro_f1)


@dataclass(frozen=True)
class _Pooling:
    """A probe's input: one vector per image. The embedding alone misses small defects."""

    depth: int
    images: Examples  # all of them, as that block's features
    with_cells: bool

    def __str__(self) -> str:
        cells = ", with its cells' mean and maximum" if self.with_cells else ""
        return f"logistic regression on the global embedding of block {self.depth}{cells}"

    def of(self, rows: np.ndarray) -> np.ndarray:
        assert self.images.embeddings is not None
        embeddings = self.images.embeddings(rows)
        if not self.with_cells:
            return embeddings

        def mean_and_maximum(image: Examples) -> list[Tensor]:
            cells = image.read().flatten(2)
            return [torch.cat([cells.mean(2), cells.amax(2)], 1)]

        (pooled,) = self.images[rows].collect(1, mean_and_maximum)
        return np.hstack([embeddings, pooled.numpy()])


def _best_pooling(run: Run, depths: Mapping[int, Features]) -> _Pooling:
    deepest_first = [(depth, run.data.reading(depths[depth])) for depth in sorted(depths)[::-1]]
    poolings = [_Pooling(*pair, cells) for pair in deepest_first for cells in (False, True)]
    probe = ProbeCV.on(run.partition.training, run.data.survey.clusters)
    if probe is None:
        return poolings[0]
    vectors = (scale(pooling.of(probe.rows).astype(float)) for pooling in poolings)
    losses = [probe.score(torch.from_numpy(values)).loss for values in vectors]
    return poolings[losses.index(min(losses))]


def _linear_probe(run: Run, depths: Mapping[int, Features]) -> Baseline:
    """Logistic regression, whose C is tuned on the same folds that calibrate the model."""
    training, folds, test = run.partition.training, run.partition.folds, run.partition.test
    rows, pooling = run.partition.learned_rows, _best_pooling(run, depths)
    values = pooling.of(rows)

    def inputs(examples: Examples) -> np.ndarray:
        return values[np.searchsorted(rows, examples.rows)]

    def predict(train: Examples, unseen: np.ndarray, c: float) -> np.ndarray:
        """Classes or, with several labels, each label's score from a probe of its own."""
        seen, labels = inputs(train), train.labels.numpy()
        if not train.multi_label:
            return np.asarray(_fit_probe(seen, labels, c).predict(unseen))
        scores = np.zeros((len(unseen), labels.shape[1]))
        for label, has in enumerate(labels.T):
            if 0 < has.mean() < 1:
                scores[:, label] = _fit_probe(seen, has, c).decision_function(unseen)
        return scores

    def quality(predicted: Scored) -> float:
        if training.multi_label:
            return mean_average_precision(predicted.scores, predicted.labels) or 0
        answers = run.decision.as_answers(predicted.scores)  # Judged as the model's are.
        return float(run.decision.is_right(answers, predicted.labels).mean())

    def out_of_fold(among: Sequence[Fold], c: float) -> Scored:
        predicted = [predict(fold.train, inputs(fold.validation), c) for fold in among]
        return Scored(joined([fold.validation for fold in among]), np.concatenate(predicted))

    by_c, tuning = {}, _of_one_group(folds, len(run.plan.task.classes))
    if run.partition.validation:
        for c in track(INVERSE_PENALTIES, "Tuning the baseline", len(INVERSE_PENALTIES)):
            by_c[c] = out_of_fold(tuning or folds, c)
    best = max(by_c, key=lambda c: quality(by_c[c]), default=1.0)
    outcome = validated = out_of_fold(folds, best) if tuning and not test else by_c.get(best)
    if test and (validated or not training.multi_label):  # Several labels need thresholds.
        outcome = Scored(test, predict(training, pooling.of(test.rows), best))
    if training.multi_label:
        return _measured(str(pooling), run.plan.task, validated, outcome)
    return Baseline(str(pooling), quality(outcome) if outcome else None)


def _of_one_group(folds: Sequence[Fold], classes: int) -> list[Fold]:
    """With many classes, smaller folds on which to tune: a fit costs images × classes."""
    chosen = group_of(torch.arange(classes), classes) == 0
    if chosen.all() or any(fold.train.multi_label for fold in folds):
        return []
    smaller = (
        Fold(fold.train.of_classes(chosen), fold.validation.of_classes(chosen)) for fold in folds
    )
    return [fold for fold in smaller if fold.validation]


def _fit_probe(inputs: np.ndarray, labels: np.ndarray, c: float) -> Pipeline:
    return fit_standardised(LogisticRegression(C=c, max_iter=500), inputs, labels)
