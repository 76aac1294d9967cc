"""The fit stage of `train --from`: the model and each of its folds go on from where they were."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from partwise.backbones.preparation import PreparedData, encode, whiten_
from partwise.core.console import log
from partwise.core.examples import Examples
from partwise.core.learner import Learner
from partwise.core.method import Continuable, Editable, PartChanges, Start, Weights
from partwise.core.seeding import seeded
from partwise.data.names import TEST, casefold
from partwise.inference.postprocessor import Part
from partwise.methods.anomaly.classifier import without_alarm
from partwise.store.bundle import ModelBundle, image_keys
from partwise.training.checkpoints import Checkpoints
from partwise.training.fitting import SEED_KEYS, Fit, Run, fit_model, scored
from partwise.training.history import History
from partwise.training.loop import fit
from partwise.training.packing import Packing
from partwise.training.partition import partition
from partwise.training.plan import Plan
from partwise.training.retraining.bans import extended
from partwise.training.retraining.editing.naming import names_after
from partwise.training.retraining.editing.pasting import with_pastes
from partwise.training.retraining.folds import continued_partition
from partwise.training.retraining.notices import not_kept

LEAST_SHARE = 0.2  # of the recipe's epochs
TRIED_IMAGES = 200


def warm_start(
    parent: ModelBundle,
    plan: Plan,
    prepared: PreparedData,
    checkpoints: Checkpoints,
    packing: Packing,
    *,
    all_epochs: bool,
) -> tuple[Run, Fit, Packing]:
    config, method = parent.config, plan.method
    data = _encoded(parent, plan, prepared)
    usable = data.survey.readable & (data.dataset.splits != TEST)
    history, is_new = (
        History.from_tensors(parent.history, data.survey.digests, usable),
        _is_new(parent, data),
    )
    with seeded(plan.seed, "bans"):
        pastes = extended(history.pastes, data.everything[usable], is_new)
    data = with_pastes(data, pastes)
    run = Run(plan, data, partition(data, plan.recipe, plan.seed), checkpoints)
    continues = bool(config.parts) and plan.has_multiple_classes and isinstance(method, Continuable)
    if continues:
        run, folds = _with_old_trials(run, history, is_new)
        share = (
            1.0 if all_epochs else _share_of_epochs(parent, run.partition.training, plan, is_new)
        )
        fitted = _continued(parent, run, folds, share)
        fitted = _anchored(run, fitted) if history.anchored else fitted
    else:
        fitted = fit_model(run)

    parts = (
        [Part(one.id, one.name) for one in plan.restore(fitted.weights).previews()]
        if fitted.weights
        else []
    )
    view = replace(
        config.provenance.view, candidates=(), reason=f"It is that of model {config.model_id}."
    )
    packing = replace(
        packing,
        names=names_after(config.parts, parts, {}) if continues else {},
        history=History(pastes=pastes, anchored=history.anchored),
        view=view,
        caveats=(
            *packing.caveats,
            *not_kept(parent, run, fitted, history, packing.data_path, continues=continues),
        ),
        edits=parent.edits if continues or not config.parts else (),
        ids_used=config.next_id if continues else 0,
    )
    return run, fitted, packing


def _encoded(parent: ModelBundle, plan: Plan, data: PreparedData) -> PreparedData:
    """In the parent's whitening, where its components live. Only one without any gets a new one."""
    is_first = plan.recipe.whiten and not parent.recipe.whiten
    if is_first:
        data = replace(data, encoder=copy.deepcopy(data.encoder))
    data = encode(data, whiten=False)
    if plan.recipe.whiten:
        whiten_(data, fit_to=data.training if is_first else None)
    return data


def _is_new(parent: ModelBundle, data: PreparedData) -> np.ndarray:
    """By row. Where the parent doesn't remember its images, only a new class's are surely new."""
    if "trained" in parent.history or "folds.0.ids" in parent.history:
        return ~parent.knows(image_keys(data.survey.digests))
    known = set(map(casefold, parent.config.classes))
    new = [label for label, name in enumerate(data.dataset.classes) if casefold(name) not in known]
    return np.isin(data.dataset.labels, new)


def _with_old_trials(
    run: Run, history: History, is_new: np.ndarray
) -> tuple[Run, Sequence[Weights]]:
    """With the old folds' weights. Without them, the folds train afresh."""
    fresh = run.partition
    is_alike = (
        len(history.checks) == len(fresh.trials) and bool(history.fold_weights) == fresh.uses_folds
    )
    if run.data.split("validation") or not is_alike:
        return run, ()
    kept = continued_partition(run.data, fresh, history, is_new)
    return replace(run, partition=kept), () if kept is fresh else history.fold_weights


def _share_of_epochs(
    parent: ModelBundle, training: Examples, plan: Plan, is_new: np.ndarray
) -> float:
    """More for each image that is new, and for each that the parent gets wrong."""
    with seeded(plan.seed, "tried"):
        tried = training.sample(TRIED_IMAGES)
    classifier = parent.method.restore(
        parent.recipe, parent.config.task, without_alarm(parent.weights)
    )
    answers = scored(classifier.module, tried, "Trying the old model").scores.argmax(axis=1)
    wrong = np.array(parent.config.classes)[answers] != np.array(plan.task.classes)[tried.labels]
    return min(1.0, LEAST_SHARE + float(is_new[training.rows].mean() + wrong.mean()))


def _continued(parent: ModelBundle, run: Run, folds: Sequence[Weights], share: float) -> Fit:
    plan, method, config = run.plan, run.plan.method, parent.config
    assert isinstance(method, Continuable)
    spelled = {casefold(name): name for name in plan.task.classes}
    task = replace(
        config.task,
        classes=tuple(spelled.get(casefold(name), name) for name in config.task.classes),
    )
    starts = (
        Start(task, weights, config.next_id, share)
        for weights in (without_alarm(parent.weights), *folds)
    )
    final, *of_folds = (
        partial(method.continued, plan.recipe, plan.task, start) for start in starts
    )
    log.info("Going on from model %s, for %.0f%% of the epochs", config.model_id, 100 * share)
    return fit_model(run, final, of_folds)


def _anchored(run: Run, fitted: Fit) -> Fit:
    """Each component becomes a training patch again."""
    plan, method = run.plan, run.plan.method
    assert isinstance(method, Editable)

    def refit(learner: Learner, examples: Examples) -> None:
        fit(lambda: learner, examples, title="Refitting", seed=(plan.seed, SEED_KEYS["refit"]))

    changes = PartChanges((), (), (), keep=None, merge=False, anchor=True)
    reshaping = method.reshaping(plan.recipe, plan.task, fitted.weights, changes, 0, refit)
    apply = partial(reshaping.apply, is_retrained=False)
    folds = zip(fitted.fold_weights, run.partition.trials, strict=False)
    with seeded(plan.seed, "anchor"):
        weights = apply(fitted.weights, run.partition.training, is_fold=False)
        return Fit(weights, [apply(own, trial.fit, is_fold=True) for own, trial in folds])
