"""`partwise edit`: change a model, refit what that affects, and pack it as a new one."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from partwise.api import preparation
from partwise.api.assembly import recipe_and_task, restore_classifier
from partwise.api.assessing import Assessor
from partwise.api.fitting import Fitter, scored
from partwise.api.packing import Packer
from partwise.api.preparation import Partition, Trial
from partwise.api.repairing import repaired
from partwise.api.studying import Study
from partwise.cbc.editing import Draft
from partwise.cbc.settings import Recipe
from partwise.console import log
from partwise.data import Source
from partwise.editing.changes import Changes, refusal
from partwise.editing.history import History, Weights
from partwise.editing.repair import Shortcut, plan_repair, sway
from partwise.editing.reshaping import Reshaping
from partwise.errors import InputError
from partwise.findings import Edit, Repair
from partwise.method import Examples
from partwise.registry import method_named
from partwise.report.renaming import renamed
from partwise.store.config import Config, Part, Policy
from partwise.store.folder import Contents
from partwise.training.checkpoints import Checkpoints
from partwise.training.loop import seeded
from partwise.wording import quoted

LARGEST_LOCAL_SIDE = 0.5
HARMLESS_SWAY = 0.1


def training_data(config: Config, given: "Source | None") -> Source:
    if given is not None:
        return given
    recorded = config.provenance.data
    if recorded is None or not Path(recorded).exists():
        where = f"{recorded} is gone" if recorded else "the model doesn't say where they are"
        message = f"This edit needs the training images, and {where}. Give them with --data."
        raise InputError(message, kind="data_needed")
    return recorded


def require_apart(out: Path, model: Path | None, *sources: "Source | None") -> None:
    preparation.require_outside(out, *sources)
    if model and out.expanduser().resolve().is_relative_to(model.expanduser().resolve()):
        message = "An edit leaves the old model whole. Give --out another folder."
        raise InputError(message, kind="destination")


def rename(contents: Contents, changes: Changes) -> Contents:
    """Names change no prediction, so this needs no data."""
    config = contents.config
    parts = tuple(Part(part.id, changes.names.get(part.id, part.name)) for part in config.parts)
    old = {part.id: part.name for part in config.parts}
    suspects = tuple(
        replace(one, name=changes.names.get(one.id, one.name))
        for one in contents.scorecard.suspects
    )
    named = replace(
        contents,
        config=replace(config, parts=parts),
        scorecard=replace(contents.scorecard, suspects=suspects),
        report=contents.report and renamed(contents.report, old, changes.names),
    )
    return _logged(contents, named, changes, _accuracy(contents), None)


@dataclass(frozen=True)
class Editor:
    contents: Contents
    changes: Changes
    study: Study
    data_path: Path | None

    def run(self) -> Contents:
        contents, study, config = self.contents, self.study, self.contents.config
        if missing := set(range(len(config.classes))) - set(study.training.labels.tolist()):
            absent = quoted([config.classes[label] for label in sorted(missing)])
            raise refusal(f"These data have no training images of {absent}. Give --data them all.")
        usable = study.survey.readable & (study.dataset.splits != "test")
        history = History.from_tensors(contents.history, study.survey.digests, usable)
        classifier = restore_classifier(contents)

        with seeded(config.provenance.seed, "edit"):
            shortcut = self._shortcut(study.everything[usable])
            pastes = [*history.pastes, *(plan_repair(shortcut) if shortcut else ())]
            with repaired(contents, study, pastes) as everything:
                edited = self._refit(everything, replace(history, pastes=pastes), bool(shortcut))
            repair = self._judge(shortcut, edited) if shortcut else None
        before = _accuracy(contents)
        if test := study.split("test"):
            before = scored(classifier.module, test, "Testing the old model").accuracy
        return _logged(contents, edited, self.changes, before, repair)

    def _shortcut(self, examples: Examples) -> Shortcut | None:
        """Where the banned components fire, unless they are whole images, which can't be pasted."""
        if not self.changes.bans:
            return None
        classifier = restore_classifier(self.contents)
        positions = [list(classifier.ids).index(part) for part in self.changes.bans]
        shortcut = Shortcut.find(classifier, examples, positions)
        sides = shortcut.regions[..., 2:] - shortcut.regions[..., :2]
        return shortcut if sides.max() <= LARGEST_LOCAL_SIDE else None

    def _refit(self, everything: Examples, history: History, retrain: bool) -> Contents:
        contents, config, changes = self.contents, self.contents.config, self.changes
        (recipe, task), seed = recipe_and_task(config), config.provenance.seed
        partition, method = self._partition(everything, history), method_named(config.method)
        checkpoints = Checkpoints(self.study.folder)
        fitter = Fitter(method, recipe, task, partition, checkpoints, seed, self.study.team)

        weights, folds = contents.weights, list(history.fold_weights)
        if retrain:
            weights = method.weights(fitter.final())
        if retrain or len(folds) != len(partition.trials) * partition.uses_folds:
            folds = [method.weights(learner) for learner in fitter.folds()]
        if changes.reshapes:
            assert isinstance(recipe, Recipe)
            wanted = replace(changes, anchor=changes.anchor or (retrain and history.anchored))
            reshaping = Reshaping(
                Draft.of(recipe, task, contents.weights), wanted, config.next_id, seed
            )

            def reshaped(own: Weights, examples: Examples, *, is_fold: bool) -> Weights:
                draft = Draft.of(recipe, task, own)
                draft = reshaping.inherit(draft) if retrain else draft
                return reshaping.apply(
                    draft, examples, is_retrained=retrain, is_fold=is_fold
                ).tensors

            weights = reshaped(weights, partition.training, is_fold=False)
            pairs = zip(folds, partition.trials, strict=False)
            folds = [reshaped(own, trial.fit, is_fold=True) for own, trial in pairs]

        history = replace(history, fold_weights=folds, anchored=history.anchored or changes.anchor)
        return self._pack(fitter, weights, history)

    def _partition(self, everything: Examples, history: History) -> Partition:
        """The images that each trial never trained on must be the same as in training."""
        study, config = self.study, self.contents.config
        recipe, _ = recipe_and_task(config)
        seed = config.provenance.seed
        fresh = preparation.partition(study.dataset, study.survey, everything, recipe, seed)
        if not history.checks:  # Saved in format 1, where the same data and seed give the same.
            return fresh
        if not all(map(len, history.checks)):
            raise refusal("These aren't the images that the model trained on. Give --data those.")
        training = everything[study.training.rows]
        trials = [
            Trial(training[~np.isin(training.rows, rows)], everything[rows])
            for rows in history.checks
        ]
        uses_folds = bool(history.fold_weights)
        return Partition(training if uses_folds else trials[0].fit, trials, uses_folds, fresh.test)

    def _pack(self, fitter: Fitter, weights: Weights, history: History) -> Contents:
        contents, config, study = self.contents, self.contents.config, self.study
        policy = self.changes.policy or (config.rejection.policy if config.rejection else Policy())
        packer = Packer(
            fitter,
            config.method,
            study.dataset,
            study.survey,
            self.data_path,
            config.preprocessing,
            contents.backbone,
            policy,
            private=not contents.crops,
        )
        card, names = contents.scorecard, {part.id: part.name for part in config.parts}
        is_comparable = (card.scored_on == "test") == bool(fitter.partition.test)
        baseline = (card.baseline, card.baseline_accuracy) if is_comparable else (None, None)
        packed = packer.pack(weights, history, baseline, names={**names, **self.changes.names})
        next_id = max(config.next_id, packed.config.next_id)
        return replace(packed, config=replace(packed.config, ids_used=next_id))

    def _judge(self, shortcut: Shortcut, edited: Contents) -> Repair:
        models = (self.contents, edited)
        scorers = [Assessor(restore_classifier(one), one.backbone, None).scores for one in models]
        before, after = sway(shortcut, scorers)
        if not (worked := after <= max(HARMLESS_SWAY, before / 5)):
            log.warning(
                "The ban didn't work: what it detected still sways the class. Ban more of it."
            )
        return Repair(worked, before, after)


def _accuracy(contents: Contents) -> float | None:
    metrics = contents.scorecard.metrics
    return metrics.accuracy if metrics else None


def _logged(
    old: Contents, new: Contents, changes: Changes, before: float | None, repair: Repair | None
) -> Contents:
    old_ids, new_ids = ({part.id for part in one.config.parts} for one in (old, new))
    entry = Edit(
        made=datetime.now(UTC).isoformat(timespec="seconds"),
        parent_id=old.config.model_id,
        model_id=new.config.model_id,
        changes=changes.describe(old.config.classes),
        removed=tuple(sorted(old_ids - new_ids)),
        added=tuple(sorted(new_ids - old_ids)),
        scored_on=new.scorecard.scored_on,
        accuracy_before=before,
        accuracy_after=_accuracy(new),
        repair=repair,
    )
    return replace(new, edits=(*old.edits, entry))
