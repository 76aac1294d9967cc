"""`edit`: change a model's parts, names, targets or region, and refit only what that affects."""

import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

import numpy as np

from partwise.backbones.preparation import PreparedData, encode, in_tiles, prepare
from partwise.backbones.preprocessing import Preprocessing
from partwise.core.console import log
from partwise.core.errors import bad_edit
from partwise.core.method import Continuable, Editable, Start
from partwise.core.outputs import Part
from partwise.core.results import Edit, Metrics
from partwise.core.schemas import type_adapter
from partwise.core.seeding import seeded
from partwise.core.wording import argument, quoted
from partwise.data.duplicates import image_keys
from partwise.data.names import TEST
from partwise.decision.targets import Targets
from partwise.methods.anomaly.classifier import without_threshold
from partwise.store import old_reports
from partwise.store.bundle import ModelBundle
from partwise.store.destination import claim
from partwise.training.baseline import Baseline, fit_baseline
from partwise.training.calibration import calibrate, measure_on, score_model
from partwise.training.checkpoints import Checkpoints
from partwise.training.fitting import Fit, Run, fit_folds, fit_model, reshaped
from partwise.training.job import Job, OpenJob
from partwise.training.normality.stage import with_normality
from partwise.training.plan import Plan
from partwise.training.report.data import ReportData
from partwise.training.report.page import with_report
from partwise.training.retraining.bans import Shortcut, judge_repair, plan_repair, with_pastes
from partwise.training.retraining.changes import Changes
from partwise.training.retraining.retrain import Restored, Updated, retrain
from partwise.training.retraining.summary import setbacks, summarised
from partwise.training.threshold import add_threshold
from partwise.training.views.forecast import announce_duration


def edit(parent: ModelBundle, changes: Changes, job: Job) -> ModelBundle:
    if changes.parts or job.targets != Targets() or job.roi is not None:
        return retrain(parent, job, Editing(parent, changes))
    # Names and a pixel's size change no score, so they need no data.
    config = replace(parent.config, mm_per_pixel=job.mm_per_pixel or parent.config.mm_per_pixel)
    editing = Editing(parent, changes, before=parent.scorecard.metrics)
    edited = editing.logged(_renamed(replace(parent, config=config), changes.named))
    if job.out is not None:
        with claim(job.out, force=job.force) as destination:
            destination.publish(edited)
    return edited


@dataclass
class Editing:
    """`fit` leaves in the last three fields what `logged` needs to compare the two models."""

    parent: ModelBundle
    changes: Changes
    learns_new_images: bool = False
    shortcut: Shortcut | None = None
    before: Metrics | None = None  # the parent's, on the very images that score the new model
    available_images: int = 0

    def prepare(self, work: OpenJob) -> tuple[Plan, PreparedData]:
        config, history = self.parent.config, self.parent.history
        plan = Plan(config.method, self.parent.recipe, self.parent.task, config.provenance.seed)
        data = work.prepare(plan, self.parent.engine.encoder, config.classes)
        if missing := set(range(len(plan.task.classes))) - set(data.training.classes()):
            absent = quoted([config.classes[label] for label in sorted(missing)])
            raise bad_edit(
                f"These data have no training images of {absent}. An edit needs all of the "
                f"model's training data, so give those as {argument('data')}."
            )
        keys = image_keys(data.survey.digests[data.dataset.splits != TEST])
        if not all(np.isin(fold, keys).any() for fold in history.validated):
            raise bad_edit(
                "These aren't the images that the model trained on. An edit needs those, so give "
                f"them as {argument('data')}."
            )
        data = in_tiles(data)
        trains_again = self.changes.parts.bans or work.job.roi is not None
        announce_duration(plan, data, epochs_share=1 if trains_again else 0)
        return plan, encode(data)

    def fit(self, restored: Restored) -> Updated:
        parent, changes, unpasted = self.parent, self.changes.parts, restored.run
        if unpasted.data.encoder.preprocessing != parent.config.preprocessing:
            return self._fit_new_roi(restored)
        with seeded(unpasted.plan.seed, "edit"):
            usable = unpasted.data.everything[restored.usable]
            # A shared part is in every class's images already, so its ban only removes it.
            pasted = () if unpasted.plan.shared_parts else changes.bans
            banned = [list(parent.previews).index(part) for part in pasted]
            shortcut = self.shortcut = Shortcut.find(parent.engine.classifier, usable, banned)
            pastes = [*restored.pastes, *(plan_repair(shortcut) if shortcut else ())]
            earlier, old = self._parents_fit(restored)
            run = with_normality(with_pastes(unpasted, pastes)) if shortcut else earlier
            fit = fit_model(run) if shortcut else old
            if changes:
                fit = self._reshaped(run, fit, old, retrained=bool(shortcut))
        self.before = self._score_parent(earlier, old)
        self.available_images = len(run.partition.training)
        return Updated(
            run,
            fit,
            self._baseline(run),
            pastes,
            has_trained=bool(shortcut),
            anchored=changes.anchor,
            named=self.changes.named,
        )

    def logged(self, child: ModelBundle) -> ModelBundle:
        with seeded(child.config.provenance.seed, "repair"):
            repair = judge_repair(self.shortcut, self.parent, child) if self.shortcut else None
        unlearnt = max(0, self.available_images - child.config.provenance.training_images)
        parent, changes, after = self.parent, self.changes, child.scorecard.metrics
        old_ids, new_ids = ({part.id for part in model.config.parts} for model in (parent, child))
        if not self._keeps_parts(child.config.preprocessing):  # The ids are now other parts'.
            new_ids = set()
        removed, named = sorted(old_ids - new_ids), parent.named_parts | set(changes.names)
        names = {part.id: part.name for part in changes.named}
        entry = Edit(
            made=datetime.now(UTC).isoformat(timespec="seconds"),
            parent_id=parent.config.model_id,
            model_id=child.config.model_id,
            changes=changes.lines,
            removed=tuple(removed),
            added=tuple(sorted(new_ids - old_ids)),
            scored_on=child.scorecard.scored_on,
            repair=repair,
            before=summarised(self.before) if self.before else None,
            after=summarised(after) if after else None,
            named=tuple(changes.names),
            banned=tuple(changes.parts.bans),
            lost_names=tuple(names[part] for part in removed if part in named),
            unlearnt_images=unlearnt,
        )
        for setback in setbacks(entry):
            log.warning("%s", setback)
        return replace(child, edits=(*child.edits, entry))

    def _fit_new_roi(self, restored: Restored) -> Updated:
        """Train again, since every feature changes and the components may lie outside."""
        parent, run = self.parent, with_normality(with_pastes(restored.run, restored.pastes))
        plan, method = run.plan, run.plan.method
        as_before = replace(restored, run=self._as_parent_sees(restored.run))
        with seeded(plan.seed, "edit"):
            earlier, old = self._parents_fit(as_before)
            if plan.shared_parts and isinstance(method, Continuable):
                # Going on fits every look anew, and doesn't bring back a banned part.
                each = (old.weights, *old.fold_weights)
                starts = (Start(plan.task, weights, parent.config.next_id, 1.0) for weights in each)
                final, *folds = (
                    partial(method.continued, plan.recipe, plan.task, s) for s in starts
                )
                fit = fit_model(run, final, folds)
            else:
                fit = fit_model(run)
            keeps_parts = self._keeps_parts(run.data.encoder.preprocessing)
            if keeps_parts and parent.config.parts:
                fit = self._reshaped(run, fit, old, retrained=not plan.shared_parts)
        self.before = self._score_parent(earlier, old)
        return Updated(
            run,
            fit,
            fit_baseline(run, from_scratch=parent.scorecard.baseline is not None),
            restored.pastes,
            has_trained=True,
            keeps_parts=keeps_parts,
            anchored=self.changes.parts.anchor,
            named=self.changes.named,
        )

    def _as_parent_sees(self, run: Run) -> Run:
        parent, dataset, workspace = self.parent, run.data.dataset, run.data.workspace
        encoder, classes = parent.engine.encoder, parent.config.classes
        data = encode(prepare(dataset, encoder, workspace, skip_bad=True, classes=classes))
        return replace(run, data=data, partition=run.partition.reading(data.everything))

    def _parents_fit(self, restored: Restored) -> tuple[Run, Fit]:
        """The parent's own run, with its pastes and its bank, and what that fitted."""
        weights = self.parent.weights
        run = with_normality(with_pastes(restored.run, restored.pastes), weights)
        # Separate checkpoints, or the new model's folds would resume from these.
        apart = replace(run, checkpoints=Checkpoints(run.data.workspace.new_folder()))
        folds = restored.fold_weights or fit_folds(apart)
        return run, Fit(without_threshold(weights), folds)

    def _keeps_parts(self, preprocessing: Preprocessing) -> bool:
        """Only an `Editable` method can tell which of its parts came out the same again."""
        parent = self.parent
        return preprocessing == parent.config.preprocessing or isinstance(parent.method, Editable)

    def _reshaped(self, run: Run, fit: Fit, old: Fit, *, retrained: bool) -> Fit:
        parent, changes = self.parent, self.changes.parts
        chosen = (parent.named_parts | set(self.changes.names)) - set(changes.bans)
        anchor = changes.anchor or (retrained and parent.history.anchored)
        named = [part for part in parent.previews if part in chosen]
        changes = replace(changes, anchor=anchor, named=named)
        return reshaped(run, fit, old.weights, changes, parent.config.next_id, retrained=retrained)

    def _score_parent(self, run: Run, old: Fit) -> Metrics | None:
        """The parent's metrics, under its own thresholds, on the images that score its child."""
        decision = self.parent.decision
        if test := run.partition.test:
            outputs = self.parent.engine.settled(run.data, test, decision, "Testing the old model")
            return measure_on(run, decision, self.parent.engine, test, outputs)
        run = replace(run, decision=decision)
        calibrated = calibrate(run, add_threshold(run, old, private=self.parent.is_private))
        again = score_model(run, replace(calibrated, decision=decision)).metrics
        return self.parent.scorecard.metrics if self._repeats_scorecard(run, again) else again

    def _repeats_scorecard(self, run: Run, metrics: Metrics | None) -> bool:
        """Whether these are the parent's own validation images, with the same labels and answers.

        Its limits for handing over are the very scores of some of those. Scored again, such an
        image falls on either side by rounding, so only the saved figures agree with its report.
        """
        card, keys = self.parent.scorecard, image_keys(run.data.survey.digests)
        if card.scored_on == TEST or card.metrics is None or metrics is None:
            return False
        now = {key for fold in run.partition.folds for key in keys[fold.validation.rows]}
        before = {key for fold in self.parent.history.validated for key in fold}
        return now == before and metrics.confusion == card.metrics.confusion

    def _baseline(self, run: Run) -> Baseline:
        """The parent's baseline still holds if the same images score the new model."""
        card, scored = self.parent.scorecard, run.partition.test or run.partition.validation
        before = card.scored_on, card.metrics and card.metrics.images
        if before != (run.partition.scored_on, scored and len(scored)):
            return Baseline()
        means = card.baseline_mean_average_precision, card.baseline_macro_f1
        return Baseline(card.baseline, card.baseline_accuracy, *means)


def _renamed(bundle: ModelBundle, parts: tuple[Part, ...]) -> ModelBundle:
    config, scorecard = bundle.config, bundle.scorecard
    names = {part.id: part.name for part in parts}
    suspects = tuple(
        replace(suspect, name=names.get(suspect.id, suspect.name)) for suspect in scorecard.suspects
    )
    config, scorecard = replace(config, parts=parts), replace(scorecard, suspects=suspects)
    named = replace(bundle, config=config, scorecard=scorecard)
    if bundle.report_data is not None:
        data = type_adapter(ReportData).validate_python(json.loads(bundle.report_data))
        return with_report(named, data)
    old = {part.id: part.name for part in bundle.config.parts}
    return replace(named, report=bundle.report and old_reports.renamed(bundle.report, old, names))
