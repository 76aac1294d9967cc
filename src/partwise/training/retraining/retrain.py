"""The one path from a parent model to a new one.

A model's targets, history and warnings are all carried over here, so no update can lose them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from partwise.backbones.preparation import PreparedData
from partwise.core.method import Weights
from partwise.core.notices import Notice
from partwise.core.outputs import Part
from partwise.data.duplicates import image_keys
from partwise.data.names import TEST, VALIDATION, find_class
from partwise.store.bundle import ModelBundle
from partwise.store.history import History, Paste
from partwise.training.baseline import Baseline
from partwise.training.fitting import Fit, Run
from partwise.training.job import Job, OpenJob, opened
from partwise.training.packing import Packing, finish
from partwise.training.partition import partition, restored_partition
from partwise.training.plan import Plan
from partwise.training.retraining.notices import lasting_notices, leaks, lost_data


@dataclass(frozen=True)
class Restored:
    """The parent's history, in rows of the data at hand."""

    run: Run  # with the parent's folds where they can be kept
    fold_weights: Sequence[Weights]  # of those folds; without them, folds must train afresh
    pastes: Sequence[Paste]
    usable: np.ndarray  # whether each row is readable, and no test image
    is_new: np.ndarray  # whether each row is new to the parent, and is to be learned from


@dataclass(frozen=True)
class Updated:
    """What an update has fitted."""

    run: Run
    fit: Fit
    baseline: Baseline
    pastes: Sequence[Paste]
    has_trained: bool  # on all of the run's training images
    keeps_parts: bool = True  # with their ids, names and the log of their edits
    anchored: bool = False
    named: Sequence[Part] = ()  # the parent's parts, if the update gave any a new name
    notices: Sequence[Notice] = ()


class Update(Protocol):
    """What differs between an edit and `train --from`."""

    learns_new_images: bool  # and new classes

    def prepare(self, work: OpenJob) -> tuple[Plan, PreparedData]:
        """The plan, and the images through the parent's encoder."""

    def fit(self, restored: Restored) -> Updated: ...

    def logged(self, child: ModelBundle) -> ModelBundle:
        """The new model, with this update in its edit log if it belongs there."""


def retrain(parent: ModelBundle, job: Job, update: Update) -> ModelBundle:
    config, decision = parent.config, parent.decision
    classes = None if update.learns_new_images else decision.train_classes
    with opened(job, config.data, decision.targets, classes) as work:
        restored = _restored(parent, work, *update.prepare(work), update.learns_new_images)
        updated = update.fit(restored)
        packing = _inherited(parent, work, restored, updated)
        return work.publish(lambda: update.logged(finish(updated.run, updated.fit, packing)))


def _restored(
    parent: ModelBundle, work: OpenJob, plan: Plan, data: PreparedData, learns_new_images: bool
) -> Restored:
    history, keys = parent.history, image_keys(data.survey.digests)
    usable = data.survey.readable & (data.dataset.splits != TEST)
    is_new = _is_new(parent, data) & learns_new_images
    fresh, kept = partition(data, plan.recipe, plan.seed), None
    is_alike = len(history.validated) == len(fresh.folds)
    is_alike &= bool(history.fold_weights) == fresh.cross_validated
    if is_alike and not data.split(VALIDATION):
        validated = [np.flatnonzero(usable & np.isin(keys, fold)) for fold in history.validated]
        kept = restored_partition(data, fresh, validated, is_new)
    row_of = {int(keys[row]): int(row) for row in np.flatnonzero(usable)}
    pastes = [
        Paste(row_of[target], row_of[donor], region)
        for target, donor, region in history.pastes
        if target in row_of and donor in row_of
    ]
    run = Run(plan, data, kept or fresh, work.checkpoints, work.decision)
    return Restored(run, history.fold_weights if kept else (), pastes, usable, is_new)


def _is_new(parent: ModelBundle, data: PreparedData) -> np.ndarray:
    """A mask of rows. If the parent lists no images, only those of a new class count as new."""
    if parent.history.trained is not None:
        return ~parent.history.knows(image_keys(data.survey.digests))
    known = parent.config.classes
    is_new_class = [find_class(name, known) is None for name in data.dataset.classes]
    return np.asarray(data.everything.mask(len(is_new_class)).numpy()[:, is_new_class].any(axis=1))


def _inherited(parent: ModelBundle, work: OpenJob, restored: Restored, updated: Updated) -> Packing:
    config, run, keeps_parts = parent.config, updated.run, updated.keeps_parts
    private = work.job.private or parent.is_private
    keys = image_keys(run.data.survey.digests).tolist()
    pastes = [Paste(keys[target], keys[donor], region) for target, donor, region in updated.pastes]
    history = History(
        trained=None if updated.has_trained else parent.history.trained,
        inherited=parent.history.all_trained,
        pastes=pastes,
        anchored=parent.history.anchored or updated.anchored,
    )
    leaked = list(leaks(parent, run))
    found = [*leaked, *run.data.survey.problems]
    notices = [
        *lasting_notices(parent, found, private=private, is_edit=run.plan.parent_id is None),
        *lost_data(parent, run, work.spec, len(restored.pastes), has_trained=updated.has_trained),
        *updated.notices,
        *leaked,
    ]
    view = config.provenance.view
    if run.plan.parent_id is not None:
        # The views that were tried stay too, so that no remedy advises one that lost.
        view = replace(view, reason=f"It was kept from model {config.model_id}.")
    return Packing(
        work.spec,
        private=private,
        report=work.job.report,
        baseline=updated.baseline,
        view=view,
        notices=notices,
        mm_per_pixel=work.job.mm_per_pixel or config.mm_per_pixel,
        named=(updated.named or parent.parts) if keeps_parts else (),
        history=history,
        edits=parent.edits if keeps_parts or not config.parts else (),
        ids_used=config.next_id if keeps_parts else 0,
        trained_as=None if updated.has_trained else config.provenance,
    )
