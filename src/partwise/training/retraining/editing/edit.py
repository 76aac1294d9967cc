"""`edit`: change a model, refit what that affects, and pack it as a new one."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from partwise.backbones.preparation import PreparedData
from partwise.core.arguments import argument
from partwise.core.console import log
from partwise.core.errors import InputError, bad_edit
from partwise.core.examples import Examples
from partwise.core.learner import Learner
from partwise.core.method import Editable
from partwise.core.results import Metrics
from partwise.core.seeding import seeded
from partwise.core.wording import quoted
from partwise.data.sources import Source, source_path
from partwise.data.sources.options import TableOptions
from partwise.decision.base import Policy
from partwise.decision.metrics import measure
from partwise.methods.anomaly.classifier import without_alarm
from partwise.store.bundle import ModelBundle
from partwise.store.config import Config
from partwise.store.destination import claim, require_outside
from partwise.training.anomaly.alarm import add_alarm
from partwise.training.baseline import Baseline
from partwise.training.calibration import calibrate
from partwise.training.checkpoints import Checkpoints
from partwise.training.devices import join_processes
from partwise.training.fitting import SEED_KEYS, Fit, Run, fit_folds, fit_model
from partwise.training.history import History
from partwise.training.loop import fit
from partwise.training.packing import Packing, pack
from partwise.training.partition import Fold, Partition, partition
from partwise.training.plan import Plan
from partwise.training.retraining.editing.changes import Changes
from partwise.training.retraining.editing.log import logged
from partwise.training.retraining.editing.naming import named_by_user, names_after
from partwise.training.retraining.editing.pasting import with_pastes
from partwise.training.retraining.editing.renaming import rename
from partwise.training.retraining.editing.repair import Shortcut, judge_repair, plan_repair
from partwise.training.scoring import score_model


def edit(
    bundle: ModelBundle,
    changes: Changes,
    out: Path | None,
    data: "Source | None",
    test: "Source | None",
    table: TableOptions | None,
    *,
    skip_bad: bool,
    device: str,
    force: bool,
) -> ModelBundle:
    config, needs_data = bundle.config, changes.parts or changes.policy or changes.alarm
    source = training_data(config, data) if needs_data else None
    require_outside(out, source, test)
    with claim(out, force=force) if out else nullcontext() as destination:
        if source is None:
            named = rename(bundle, changes.names)
            edited = logged(bundle, named, changes, bundle.scorecard.metrics)
        else:
            processes = join_processes(device)  # As in training, whose cached features it finds.
            with bundle.encoded(
                source, table, test, processes, skip_bad=skip_bad, as_trained=True
            ) as encoded:
                edited = _with_data(bundle, changes, encoded, source_path(source))
        if destination:
            destination.publish(edited)
    return edited


def _with_data(
    bundle: ModelBundle, changes: Changes, data: PreparedData, path: Path | None
) -> ModelBundle:
    """`path` is where the data lie."""
    config, engine = bundle.config, bundle.engine
    if missing := set(range(len(config.train_classes))) - set(data.training.classes()):
        absent = quoted([config.classes[label] for label in sorted(missing)])
        raise bad_edit(
            f"These data have no training images of {absent}. Give {argument('data')} them all."
        )
    usable = data.survey.readable & (data.dataset.splits != "test")
    history = History.from_tensors(bundle.history, data.survey.digests, usable)
    plan = Plan(config.method, bundle.recipe, config.task, config.provenance.seed)
    with seeded(plan.seed, "edit"):
        bans = [list(bundle.previews).index(part) for part in changes.parts.bans]
        shortcut = Shortcut.find(engine.classifier, data.everything[usable], bans)
        pastes = [*history.pastes, *(plan_repair(shortcut) if shortcut else ())]
        plain = Run(plan, data, _partition(data, plan, history), _checkpoints(data))
        folds = history.fold_weights or fit_folds(plain)  # Format 1 has none.
        old = Fit(without_alarm(bundle.weights), folds)
        pasted = with_pastes(data, pastes)
        run = Run(plan, pasted, plain.partition.reading(pasted.everything), _checkpoints(data))
        start = fit_model(run) if shortcut else old
        refit = _reshaped(run, start, bundle, changes, history, is_retrained=bool(shortcut))
        alarm, bank = changes.alarm or config.alarm, None if shortcut else bundle.weights
        refit = add_alarm(run, refit, alarm, private=bundle.is_private, old=bank)
        history = replace(history, pastes=pastes, anchored=history.anchored or changes.parts.anchor)
        edited = _pack(run, refit, bundle, changes, history, path, is_retrained=bool(shortcut))
        repair = judge_repair(shortcut, bundle.margins, edited.margins) if shortcut else None
        before = _score_old(run, old, bundle)
    unlearnt = max(0, len(run.partition.training) - edited.config.provenance.training_images)
    if unlearnt:
        log.warning("An edit doesn't train on new images. Train with %s.", argument("from_model"))
    return logged(bundle, edited, changes, before, repair, unlearnt)


def training_data(config: Config, given: "Source | None") -> Source:
    if given is not None:
        return given
    recorded = config.provenance.data
    if recorded is None or not Path(recorded).exists():
        where = f"{recorded} is gone" if recorded else "the model doesn't say where they are"
        message = (
            f"This edit needs the training images, and {where}. Give them with {argument('data')}."
        )
        raise InputError(message, kind="data_needed")
    return recorded


def _partition(data: PreparedData, plan: Plan, history: History) -> Partition:
    """The images that each trial never trained on must be the same as in training."""
    fresh, training = partition(data, plan.recipe, plan.seed), data.training
    if not history.checks:  # Saved in format 1, where the same data and seed give the same.
        return fresh
    if not all(map(len, history.checks)):
        raise bad_edit(
            f"These aren't the images that the model trained on. Give {argument('data')} those."
        )
    trials = [
        Fold(training[~np.isin(training.rows, rows)], data.everything[rows])
        for rows in history.checks
    ]
    uses_folds = bool(history.fold_weights) or (fresh.uses_folds and not plan.has_multiple_classes)
    return Partition(training if uses_folds else trials[0].fit, trials, uses_folds, fresh.test)


def _checkpoints(data: PreparedData) -> Checkpoints:
    return Checkpoints(data.workspace.new_folder())


def _reshaped(
    run: Run,
    start: Fit,
    old: ModelBundle,
    changes: Changes,
    history: History,
    *,
    is_retrained: bool,
) -> Fit:
    """The folds are changed in the same way as the model, so that they still calibrate it."""
    if not changes.parts:
        return start
    plan, method = run.plan, run.plan.method
    assert isinstance(method, Editable)

    def refit(learner: Learner, examples: Examples) -> None:
        fit(lambda: learner, examples, title="Refitting", seed=(plan.seed, SEED_KEYS["refit"]))

    chosen = named_by_user(old.edits) | set(changes.names)
    named = [part for part in old.previews if part in chosen and part not in changes.parts.bans]
    anchor = changes.parts.anchor or (is_retrained and history.anchored)
    parts = replace(changes.parts, anchor=anchor, named=named)
    weights, next_id = without_alarm(old.weights), old.config.next_id
    reshaping = method.reshaping(plan.recipe, plan.task, weights, parts, next_id, refit)
    apply = partial(reshaping.apply, is_retrained=is_retrained)
    folds = zip(start.fold_weights, run.partition.trials, strict=False)
    return Fit(
        apply(start.weights, run.partition.training, is_fold=False),
        [apply(own, trial.fit, is_fold=True) for own, trial in folds],
    )


def _pack(
    run: Run,
    refit: Fit,
    old: ModelBundle,
    changes: Changes,
    history: History,
    path: Path | None,
    *,
    is_retrained: bool,
) -> ModelBundle:
    config, card = old.config, old.scorecard
    calibrated = calibrate(run, refit, changes.policy or _policy(config))
    outcome = score_model(run, calibrated)
    scored = {(one.scored_on, one.metrics and one.metrics.images) for one in (card, outcome)}
    means = card.baseline_mean_average_precision, card.baseline_macro_f1
    baseline = (
        Baseline(card.baseline, card.baseline_accuracy, *means) if len(scored) == 1 else Baseline()
    )
    names = names_after(config.parts, calibrated.postprocessor.parts, changes.names)
    packing = Packing(path, old.is_private, baseline, names, history, config.provenance.view)
    new = pack(run, refit, calibrated, outcome, packing)
    trained_on = (new.config if is_retrained else config).provenance.training_images
    provenance = replace(new.config.provenance, training_images=trained_on)
    ids_used = max(config.next_id, new.config.next_id)
    return replace(new, config=replace(new.config, ids_used=ids_used, provenance=provenance))


def _score_old(run: Run, fit: Fit, old: ModelBundle) -> Metrics | None:
    """Under its own thresholds, on the images that score the new model."""
    if test := run.partition.test:
        outputs = old.engine.of_examples(test, "Testing the old model")
        return measure(old.config, outputs, test.labels.numpy())
    fit = add_alarm(run, fit, old.config.alarm, private=old.is_private, old=old.weights)
    validated = calibrate(run, fit, _policy(old.config))
    return score_model(run, replace(validated, postprocessor=old.config)).metrics


def _policy(config: Config) -> Policy:
    return config.rejection.policy if config.rejection else Policy()
