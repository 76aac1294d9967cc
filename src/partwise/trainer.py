"""`partwise.train`: the stages, in turn."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from partwise.backbones.backbone import Backbone
from partwise.backbones.encoder import Encoder
from partwise.backbones.loading import given_backbone
from partwise.backbones.preparation import encode, prepare, whiten_
from partwise.core.arguments import argument
from partwise.core.console import log
from partwise.core.method import RecipeOptions
from partwise.core.notices import log_notices
from partwise.core.workspace import Workspace
from partwise.data.normal import with_normal
from partwise.data.sources import Source, open_dataset, source_path
from partwise.data.sources.corrections import Corrections, given_corrections
from partwise.data.sources.options import TableOptions, table_options
from partwise.methods import method_named
from partwise.model import Model, bundle_of
from partwise.store.bundle import ModelBundle
from partwise.store.destination import require_outside
from partwise.store.folder import read_model
from partwise.training.anomaly.alarm import add_alarm
from partwise.training.anomaly.view import plan_inspection
from partwise.training.baseline import Baseline, fit_baseline
from partwise.training.calibration import calibrate
from partwise.training.checkpoints import Checkpoints
from partwise.training.devices import join_processes
from partwise.training.finetuning import finetune_backbone
from partwise.training.fitting import Fit, Run, fit_model
from partwise.training.multilabel import require_multi_label
from partwise.training.packing import Packing, pack
from partwise.training.partition import partition
from partwise.training.plan import Plan, Planner, checked_size
from partwise.training.resuming import plan_identity, run_identity, shared_destination
from partwise.training.retraining.inheritance import (
    inherited_plan,
    inherited_rule,
    require_same_view,
)
from partwise.training.retraining.warm_start import warm_start
from partwise.training.rule import Rule
from partwise.training.scoring import score_model
from partwise.training.views.search import ChosenView, choose_view


def train(
    data: Source,
    out: str | os.PathLike[str] | None = None,
    *,
    test: "Source | None" = None,
    from_model: Model | str | os.PathLike[str] | None = None,
    corrections: Corrections | None = None,
    method: str = "cbc",
    backbone: str | os.PathLike[str] | nn.Module | None = None,
    image_size: int | tuple[int, int] | None = None,
    recipe: str | None = None,
    settings: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    seed: int = 0,
    baseline: bool = False,
    reject_rate: float | None = None,
    max_error: float | None = None,
    positive: str | None = None,
    min_recall: float | None = None,
    multi_label: bool = False,
    normal: str | None = None,
    false_alarms: float | None = None,
    miss_cost: float | None = None,
    finetune: bool = False,
    device: str = "auto",
    distributed: bool = False,
    value_range: tuple[float, float] | None = None,
    table: TableOptions | None = None,
    skip_bad: bool = False,
    private: bool = False,
    report: bool = True,
    resume: bool = False,
    force: bool = False,
) -> Model:
    """Train a classifier that explains itself.

    Args:
        data: Class folders, a table, IDX files, an .npz, `(images, labels)` or a torch Dataset.
        out: The folder to save the model in. Without it, the model is only in memory.
        test: Test images in any of those forms, if `data` has none.
        from_model: A model or its folder to go on from, keeping its view, edits and decision rule.
        corrections: A table or dict of paths and labels, which overrule `data` or add images.
        method: "cbc" reasons over parts, and "icaps" over concepts.
        backbone: A pretrained extractor's name, folder or module (docs/backbones.md), or "none".
        image_size, recipe, epochs: By default, chosen from the images, as in docs/views.md.
        settings: Changes to the recipe, as in docs/settings.md.
        seed: The same seed gives the same model.
        baseline: From scratch, also train a black box to compare with.
        reject_rate, max_error: Abstain on this share of images, or enough to keep to this error.
        positive, min_recall: A class that must not be missed, and the share of it to catch.
        multi_label: An image may have any number of labels, as in docs/labels.md.
        normal: The class of good parts, which may be the only one. What is unlike it is `unusual`.
        false_alarms: The most of those that may get another label; by default, 0.05.
        miss_cost: Instead, how many false alarms a missed defect, or `positive` image, is worth.
        finetune: Also train the backbone's last blocks.
        device: "cpu", "cuda", "cuda:1" or "mps".
        distributed: Train with the others that `torchrun` started. All must make this same call.
        value_range: Black and white in images deeper than 8 bits.
        table: How to read a table of labels.
        skip_bad: Leave out unreadable images.
        private: Keep crops and paths of the images out of the model.
        report: Draw report.html.
        resume: Go on with an unfinished run, or refuse if it differs.
        force: Replace a model that is already in `out`.
    """
    processes = join_processes(device, distributed=distributed)
    settings = {**(settings or {}), **({} if epochs is None else {"epochs": epochs})}
    named, opened = given_backbone(backbone)
    options = RecipeOptions(recipe, named, checked_size(image_size), settings, finetune)
    rule = Rule(reject_rate, max_error, positive, min_recall, false_alarms, miss_cost)
    table = table_options(table, multi_label=multi_label)
    if table.multi_label:
        others = {"normal": normal, "from_model": from_model, "corrections": corrections}
        require_multi_label(method_named(method), rule, **others)
    require_outside(folder := None if out is None else Path(out), data, test)
    laid_over = given_corrections(corrections, source_path(data), table.encoding)
    if parent := _bundle(from_model):
        parent.config.require_one_label(argument("from_model"), "Train afresh.")
        require_same_view(parent, method, options, value_range)
        method, normal = parent.config.method, normal or parent.config.normal_class
        private = private or parent.is_private
        laid_over = [*parent.corrections_for(data), *laid_over]
    with (
        shared_destination(folder, processes, force=force) as destination,
        Workspace(processes, destination.scratch) as workspace,
    ):
        dataset = open_dataset(data, test=test, options=table, normal=normal, corrections=laid_over)
        log.info("Data: %s", dataset.layout)
        dataset = with_normal(dataset, normal)
        rule = inherited_rule(parent, rule, dataset.classes) if parent else rule
        policy, alarm = rule.checked(method_named(method), dataset)
        planner = Planner.of(dataset, method, options, seed, value_range)
        plan, encoder = _plan(planner, parent, opened, has_normal=bool(dataset.normal))
        checkpoints = Checkpoints(destination.checkpoints, processes)
        if resume:
            checkpoints.require_same(plan_identity(plan, encoder, dataset))

        prepared = prepare(dataset, encoder, workspace, skip_bad=skip_bad)
        log_notices(prepared.survey.problems)
        checkpoints.begin(run_identity(plan, prepared), resume=resume)
        packing = Packing(source_path(data), private, Baseline(), report=report)
        if parent:
            run, fit, packing = warm_start(
                parent, plan, prepared, checkpoints, packing, all_epochs="epochs" in settings
            )
            packing = replace(packing, baseline=fit_baseline(run, from_scratch=baseline))
        else:
            view = choose_view(planner, plan, prepared, checkpoints)
            run, fit, packing = _fit_afresh(view, packing, baseline=baseline)

        bundle = None
        if processes.is_leader:
            fit = add_alarm(run, fit, alarm, private=private)
            calibrated = calibrate(run, fit, policy)
            bundle = pack(run, fit, calibrated, score_model(run, calibrated), packing)
            if folder is not None:
                destination.publish(bundle)
        bundle = processes.from_leader(bundle)
    assert bundle is not None
    return Model(bundle, folder)


def _plan(
    planner: Planner, parent: ModelBundle | None, opened: Backbone | None, *, has_normal: bool
) -> tuple[Plan, Encoder]:
    if parent:
        return inherited_plan(parent, planner, has_normal=has_normal)
    return plan_inspection(planner, opened) if has_normal else planner.plan(opened)


def _fit_afresh(view: ChosenView, packing: Packing, *, baseline: bool) -> tuple[Run, Fit, Packing]:
    plan, encoded = view.plan, encode(view.data, whiten=False)
    run = Run(plan, encoded, partition(encoded, plan.recipe, plan.seed), view.checkpoints)
    if plan.recipe.whiten:
        whiten_(encoded, fit_to=run.partition.training)
    fit = fit_model(run)
    rival = fit_baseline(run, from_scratch=baseline, depths=view.depths)
    if plan.recipe.finetuning:
        run, fit = finetune_backbone(run, fit, plan.recipe.finetuning)
    return run, fit, replace(packing, baseline=rival, view=view.choice, caveats=view.caveats)


def _bundle(model: Model | str | os.PathLike[str] | None) -> ModelBundle | None:
    if isinstance(model, Model):
        return bundle_of(model)
    return None if model is None else read_model(Path(model).expanduser())
