"""`train --from`: the model and each of its folds train further, from their last weights."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from partwise.backbones.preparation import PreparedData, encode, in_tiles, whiten_
from partwise.core.console import log
from partwise.core.errors import InputError, bad_setting
from partwise.core.method import (
    MOST_CONCEPTS,
    Continuable,
    PartChanges,
    RecipeOptions,
    Start,
    Weights,
)
from partwise.core.seeding import seeded
from partwise.core.settings import with_overrides
from partwise.core.wording import argument
from partwise.data.dataset import Dataset
from partwise.data.names import find_class
from partwise.decision.single_label import SingleLabel
from partwise.methods.anomaly.classifier import restore_classifier, without_threshold
from partwise.store.bundle import ModelBundle
from partwise.training.baseline import fit_baseline
from partwise.training.fitting import Fit, Run, fit_model, reshaped, scored
from partwise.training.job import OpenJob
from partwise.training.normality.stage import with_normality
from partwise.training.partition import partition
from partwise.training.plan import Plan, Planner
from partwise.training.retraining.bans import extend_pastes, with_pastes
from partwise.training.retraining.notices import lost_parts
from partwise.training.retraining.retrain import Restored, Updated
from partwise.training.train import TrainingOptions
from partwise.training.views.forecast import announce_duration

SIZE_DEPENDENT = ("epochs", "batch_size", "learning_rate")
VIEW_SETTINGS = (
    "name",
    "backbone",
    "image_size",
    "depth",
    "whiten",
    "finetune_blocks",
    "shared_parts",
    "mask_background",
    "on_residuals",
    "smoothing",
)
LEAST_SHARE = 0.2  # of the recipe's epochs
TYPICAL_SHARE = 0.4  # for the estimate of the time, which comes before the share is known
ERROR_SAMPLE = 200


@dataclass
class WarmStart:
    parent: ModelBundle
    options: TrainingOptions
    learns_new_images: bool = True

    def __post_init__(self) -> None:
        recipe = self.options.recipe
        asked = {
            "method": self.options.method not in (None, self.parent.config.method),
            "recipe": recipe.recipe,
            "backbone": recipe.backbone,
            "image_size": recipe.image_size,
            "tile": self.options.tile,
            "finetune": recipe.finetune,
            "value_range": self.options.value_range,
        }
        names = [argument(name) for name, value in asked.items() if value]
        if names := names + [key for key in recipe.settings if key in VIEW_SETTINGS]:
            raise bad_setting(
                f"With {argument('from_model')}, the new model keeps the old one's method and sees "
                f"its images in the same way. Leave out {' and '.join(names)}, or train afresh."
            )

    def prepare(self, work: OpenJob) -> tuple[Plan, PreparedData]:
        """The features keep the parent's whitening, in which its components were learned."""
        plan = self._plan(work.dataset)
        data = in_tiles(work.prepare(plan, self.parent.engine.encoder))
        log.info("Going on from model %s, and looking at the images as it does.", plan.parent_id)
        announce_duration(plan, data, epochs_share=TYPICAL_SHARE)
        # A parent that knew only good parts had no components, and so no whitening.
        needs_whitening = plan.recipe.whiten and not self.parent.recipe.whiten
        if needs_whitening:
            data = replace(data, encoder=copy.deepcopy(data.encoder))
        data = encode(data, whiten=False)
        if plan.recipe.whiten:
            whiten_(
                data, fit_to=data.training if needs_whitening else None, smoothing=plan.smoothing
            )
        return plan, data

    def fit(self, restored: Restored) -> Updated:
        parent, plan = self.parent, restored.run.plan
        with seeded(plan.seed, "bans"):
            usable = restored.run.data.everything[restored.usable]
            pastes = extend_pastes(restored.pastes, usable, restored.is_new)
        run = with_pastes(restored.run, pastes)
        keeps_parts = bool(parent.config.parts) and plan.has_multiple_classes
        if run.data.encoder.preprocessing.roi != parent.config.preprocessing.roi:
            keeps_parts &= bool(plan.shared_parts)  # Free patches may lie outside the new region.
        if keeps_parts := keeps_parts and isinstance(plan.method, Continuable):
            run = with_normality(run)
            fit = self._continued(run, restored.fold_weights, restored.is_new)
            if parent.history.anchored:  # Each component becomes a training patch again.
                anchor = PartChanges(anchor=True)
                with seeded(plan.seed, "anchor"):
                    fit = reshaped(run, fit, fit.weights, anchor, next_id=0, retrained=False)
        else:
            run = replace(run, partition=partition(run.data, plan.recipe, plan.seed))
            run = with_normality(run)
            fit = fit_model(run, baseline_follows=self.options.baseline)
        baseline = fit_baseline(run, from_scratch=self.options.baseline)
        notices = list(lost_parts(parent, fit, keeps_parts=keeps_parts))
        return Updated(
            run, fit, baseline, pastes, has_trained=True, keeps_parts=keeps_parts, notices=notices
        )

    def logged(self, child: ModelBundle) -> ModelBundle:
        return child

    def _plan(self, dataset: Dataset) -> Plan:
        parent, config = self.parent, self.parent.config
        if dataset.multi_label != parent.decision.multi_label:
            raise bad_setting(
                "The old model gives each image exactly one label, so it can't go on with "
                f"{argument('multi_label', True)}. Leave out {argument('from_model')} to train "
                "afresh."
            )
        if dataset.normal and parent.backbone is None:
            raise bad_setting(
                f"{argument('normal')} needs a pretrained backbone, and the old model has none. "
                f"Leave out {argument('from_model')} to train afresh."
            )
        planner = self.options.planner(dataset, config.method)
        settable = [key for key in vars(parent.recipe) if key not in VIEW_SETTINGS]
        recipe = with_overrides(parent.recipe, planner.options.settings, settable)
        rescaled = self._rescaled_settings(planner)
        recipe = with_overrides(recipe, rescaled, rescaled)
        try:
            if isinstance(parent.method, Continuable):  # Any other starts from new weights.
                restore_classifier(parent.method, recipe, config.task, parent.weights)
        except (InputError, KeyError, RuntimeError, ValueError) as error:
            raise bad_setting(
                f"That model's weights don't fit these {argument('settings')}. Leave out those "
                "that change the network, or train afresh."
            ) from error
        task = replace(parent.task, classes=planner.classes, normal=planner.normal)
        return Plan(config.method, recipe, task, planner.seed, config.model_id).checked()

    def _rescaled_settings(self, planner: Planner) -> dict[str, Any]:
        """The settings that were chosen from the data's size, chosen again."""
        config, decision = self.parent.config, self.parent.decision
        now = replace(planner.profile, is_tiled=config.task.is_tiled)
        held_out = decision.images if decision.fitted_on == "held-out" else 0
        options = RecipeOptions(config.settings["name"], None, config.task.image_size, {})
        trained, classes = config.provenance.training_images, len(decision.train_classes)
        # The held-out images were counted unless they came as a split of their own.
        profiles = [replace(now, images=trained + more, classes=classes) for more in (0, held_out)]
        choose = self.parent.method.choose_recipe
        *former, present = (vars(choose(profile, options)) for profile in (*profiles, now))
        chosen = {
            key: present[key]
            for key in SIZE_DEPENDENT
            if any(recipe[key] == config.settings[key] for recipe in former)
        }
        if config.backbone and config.settings.get("concepts", now.classes) < now.classes - 1:
            chosen["concepts"] = min(now.classes - 1, MOST_CONCEPTS)  # Fewer can't part them all.
        # Unless its features are whitened, nothing ties a parent without components to its inputs.
        if not (config.parts or self.parent.recipe.whiten) and now.classes > 1:
            chosen |= {key: present[key] for key in ("whiten", "mask_background", "on_residuals")}
        return {key: value for key, value in chosen.items() if key not in planner.options.settings}

    def _continued(self, run: Run, fold_weights: Sequence[Weights], is_new: np.ndarray) -> Fit:
        plan, method, config = run.plan, run.plan.method, self.parent.config
        assert isinstance(method, Continuable)
        respelled = (find_class(name, plan.task.classes) or name for name in config.task.classes)
        task, share = replace(config.task, classes=tuple(respelled)), 1.0
        if "epochs" not in self.options.recipe.settings:
            new = is_new[run.partition.training.rows].mean()
            share = min(share, LEAST_SHARE + float(new + self._parent_error_rate(run)))
        log.debug("Training for %.0f%% of the epochs", 100 * share)
        each = (without_threshold(self.parent.weights), *fold_weights)
        starts = (Start(task, weights, config.next_id, share) for weights in each)
        final, *folds = (partial(method.continued, plan.recipe, plan.task, s) for s in starts)
        return fit_model(run, final, folds, baseline_follows=self.options.baseline)

    def _parent_error_rate(self, run: Run) -> float:
        """The parent's error rate on a sample of the training images."""
        parent, task = self.parent, self.parent.config.task
        with seeded(run.plan.seed, "tried"):
            sample = run.fitting.training.sample(ERROR_SAMPLE)
        network = parent.method.restore(parent.recipe, task, without_threshold(parent.weights))
        decision = parent.decision if task.multi_label else SingleLabel(classes=task.classes)
        answers = decision.answers(scored(network.module, sample, "Trying the old model").scores)
        truths = (decision.answer_named(run.data.dataset.label_of(row)) for row in sample.rows)
        pairs = zip(answers, truths, strict=True)
        return float(np.mean([truth is None or any(answer != truth) for answer, truth in pairs]))
