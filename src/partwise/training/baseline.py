"""The black box that a model is compared with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import scale

from partwise.backbones.features import Features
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
    """On a backbone it is cheap, so there always is one. Only the leader gets its accuracy.

    `depths` are the features of every block that the images went through.
    """
    backbone, method = run.data.encoder.backbone, run.plan.method
    if not run.plan.has_multiple_classes:
        return Baseline()
    if backbone is not None and run.data.features is not None:
        if not run.data.workspace.processes.is_leader:
            return Baseline()
        return _linear_probe(run, depths or {backbone.depth: run.data.features})
    return (
        _black_box(run, method) if from_scratch and isinstance(method, Comparable) else Baseline()
    )


def _black_box(run: Run, method: Comparable) -> Baseline:
    plan, test = run.plan, run.partition.test

    def make() -> Learner:
        return method.black_box(plan.recipe, plan.task)[1]

    with seeded():
        name, _ = method.black_box(plan.recipe, plan.task)
    network = run.fit(make, "baseline", "Baseline").network
    needs_folds = not test or plan.task.multi_label
    folds = run.fit_folds(make, "baseline-fold", "Baseline fold") if needs_folds else []
    if not run.data.workspace.processes.is_leader:
        return Baseline(name)
    networks = [fold.network for fold in folds]
    outcome = scored(network, test, "Testing") if test else run.validate(network, networks)
    validated = run.validate(network, networks) if test and needs_folds else outcome
    return _measured(name, plan.task, validated, outcome)


def _measured(name: str, task: Task, validated: Scored | None, outcome: Scored | None) -> Baseline:
    """Several labels get thresholds from the `validated` scores, as the model's do."""
    if validated is None or outcome is None:
        return Baseline(name)
    decision = new_decision(task.classes, multi_label=task.multi_label)
    decision = decision.calibrated(validated.scores, validated.labels)
    found = decision.metrics(Outputs(outcome.scores, np.ones(len(outcome.scores))), outcome.labels)
    return Baseline(name, found.accuracy, found.mean_average_precision, found.macro_f1)


@dataclass(frozen=True)
class _Summary:
    """One vector an image. The embedding alone is a weak rival on small defects."""

    depth: int
    features: Features
    with_cells: bool

    def __str__(self) -> str:
        cells = ", with its cells' mean and maximum" if self.with_cells else ""
        return f"logistic regression on the global embedding of block {self.depth}{cells}"

    def of(self, rows: np.ndarray) -> np.ndarray:
        embeddings = self.features.embeddings(rows)
        if not self.with_cells:
            return embeddings
        pooled = torch.empty(len(rows), 2 * self.features.depth)
        for at, row in enumerate(rows[:, None]):
            cells = self.features[row][0].flatten(1)
            pooled[at] = torch.cat([cells.mean(1), cells.amax(1)])
        return np.hstack([embeddings, pooled.numpy()])


def _best_summary(run: Run, depths: Mapping[int, Features]) -> _Summary:
    deepest_first = sorted(depths.items(), reverse=True)
    summaries = [_Summary(*pair, cells) for pair in deepest_first for cells in (False, True)]
    probe = ProbeCV.on(run.partition.training, run.data.survey.clusters)
    if probe is None:
        return summaries[0]
    return min(
        summaries,
        key=lambda summary: (
            probe.score(torch.from_numpy(scale(summary.of(probe.rows).astype(float)))).loss
        ),
    )


def _linear_probe(run: Run, depths: Mapping[int, Features]) -> Baseline:
    """Chosen out of fold, and tuned on the same folds that calibrate the model."""
    training, folds, test = run.partition.training, run.partition.folds, run.partition.test
    rows = np.unique(joined([training, *(fold.validation for fold in folds)]).rows)
    summary = _best_summary(run, depths)
    values, labels = summary.of(rows), run.data.dataset.labels[rows]
    if training.multi_label:
        return _label_probes(run, summary, rows, values)
    splits = [
        (np.isin(rows, fold.train.rows), np.isin(rows, fold.validation.rows)) for fold in folds
    ]
    strength, accuracy = tune_probe(values, labels, splits)
    if test:
        used = np.isin(rows, training.rows)
        probe = fit_probe(values[used], labels[used], strength)
        accuracy = float(probe.score(summary.of(test.rows), test.labels.numpy()))
    return Baseline(str(summary), accuracy)


def _label_probes(run: Run, summary: _Summary, rows: np.ndarray, values: np.ndarray) -> Baseline:
    """A probe for each label. `values` are the summary of the sorted `rows`."""
    folds, test = run.partition.folds, run.partition.test
    if not folds:
        return Baseline(str(summary))

    def scores(fit: Examples, of: np.ndarray, strength: float) -> np.ndarray:
        train = values[np.searchsorted(rows, fit.rows)]
        return np.column_stack(
            [
                fit_probe(train, has, strength).decision_function(of)
                if 0 < has.mean() < 1
                else np.zeros(len(of))
                for has in fit.labels.numpy().T
            ]
        )

    checks, tried = joined([fold.validation for fold in folds]), {}
    for strength in track(INVERSE_PENALTIES, "Tuning the baseline", len(INVERSE_PENALTIES)):
        each = [
            scores(fold.train, values[np.searchsorted(rows, fold.validation.rows)], strength)
            for fold in folds
        ]
        tried[strength] = Scored(checks, np.concatenate(each))
    best = max(tried, key=lambda c: mean_average_precision(tried[c].scores, tried[c].labels) or 0)
    outcome = tried[best]
    if test:
        outcome = Scored(test, scores(run.partition.training, summary.of(test.rows), best))
    return _measured(str(summary), run.plan.task, tried[best], outcome)


def tune_probe(
    embeddings: np.ndarray, labels: np.ndarray, splits: Sequence[tuple[np.ndarray, np.ndarray]]
) -> tuple[float, float | None]:
    """The C that is most accurate over these (train, validation) masks, and that accuracy."""
    if not splits:
        return 1.0, None
    accuracies = {}
    for strength in track(INVERSE_PENALTIES, "Tuning the baseline", len(INVERSE_PENALTIES)):
        hits = [
            fit_probe(embeddings[fit], labels[fit], strength).predict(embeddings[check])
            == labels[check]
            for fit, check in splits
        ]
        accuracies[strength] = float(np.concatenate(hits).mean())
    best = max(accuracies, key=accuracies.__getitem__)
    return best, accuracies[best]


def fit_probe(embeddings: np.ndarray, labels: np.ndarray, strength: float) -> Pipeline:
    return fit_standardised(LogisticRegression(C=strength, max_iter=500), embeddings, labels)
