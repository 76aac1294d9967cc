"""Notices of what a new model lost of its parent, and of test images that the parent has seen."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from partwise.core.method import Continuable
from partwise.core.notices import Notice, Subject
from partwise.core.wording import argument, counted, quoted, some
from partwise.data.duplicates import image_keys
from partwise.data.names import VALIDATION, find_class
from partwise.data.sources import source_path
from partwise.data.sources.corrections import carried_over
from partwise.data.spec import DataSpec
from partwise.store.bundle import ModelBundle
from partwise.training.fitting import Fit, Run
from partwise.training.packing import PRIVATE_CORRECTIONS

FORGETS_FROM = 0.1  # The share of the parent's images that must be missing to be worth a warning.
SAME_PART = 0.7  # The cosine below which a component may no longer show what its name says.


def lasting_notices(
    parent: ModelBundle, found: Sequence[Notice], *, private: bool, is_edit: bool
) -> Iterator[Notice]:
    """Those of the parent that a later run may not find again, and this one hasn't `found`."""
    leaks_found = {notice.kind for notice in found if notice.is_about(Subject.LEAK)}
    for notice in parent.config.notices:
        if notice.kind in leaks_found:
            continue
        if notice.is_about(Subject.LEAK) and private and not parent.is_private:
            message = (
                "Some test images were too like the training images of an earlier version of "
                "this model, so its scores may be too high."
            )
            yield replace(notice, message=message)  # The parent's message may name files.
        elif notice.kind == "not_kept" and notice.severity != "minor" and not is_edit:
            # Training again is the remedy for most of these, and warns anew if it isn't.
            yield replace(notice, message=f"In an earlier run: {notice.message}", severity="minor")
        elif notice.is_about(Subject.LEAK, Subject.ORIGIN):
            yield notice


def lost_data(
    parent: ModelBundle, run: Run, spec: DataSpec, pastes: int, *, has_trained: bool
) -> Iterator[Notice]:
    """`pastes` counts those of the parent's bans whose images are still there."""
    config, trained, classes = parent.config, parent.history.trained, run.plan.task.classes
    if gone := [name for name in config.task.classes if find_class(name, classes) is None]:
        yield _not_kept(
            f"The data have no training images of {quoted(gone)}, so the new model doesn't know "
            "that class, and drops any hold or target that named it."
        )
    elif trained is not None and has_trained:
        missing = np.count_nonzero(~np.isin(trained, image_keys(run.data.survey.digests)))
        if missing >= FORGETS_FROM * len(trained):
            yield _not_kept(
                f"{missing:,} of the old model's {counted(len(trained), 'training image')} aren't "
                "in these data, so the new model may forget them. Train on the old and the new "
                "images together."
            )
    kept = carried_over(config.data.corrections, config.data.source, source_path(spec.source))
    if lost := len(config.data.corrections) - len(list(kept)):
        yield _not_kept(f"Dropped {counted(lost, 'earlier correction')}, whose images are gone.")
    was_corrected = any(notice.kind == PRIVATE_CORRECTIONS.kind for notice in config.notices)
    if was_corrected and not spec.corrections:
        yield _not_kept(
            "The old model is private, so it doesn't remember your corrections, and the new one "
            f"used the uncorrected labels. Train again with {argument('corrections')}."
        )
    if pastes < (1 - FORGETS_FROM) * len(parent.history.pastes):
        yield _not_kept(
            "An earlier ban may no longer hold, because some of the images that it relied on are "
            "gone. Look for the shortcut in the report, and ban it again if it is back."
        )


def lost_parts(parent: ModelBundle, fit: Fit, *, keeps_parts: bool) -> Iterator[Notice]:
    parts, method = parent.config.parts, parent.method
    if not (keeps_parts and isinstance(method, Continuable)):
        if parts:
            yield _not_kept(
                f"The {method.part}s were learned afresh, so they have new ids, and any names "
                "that you gave them are lost."
            )
        return
    likeness = method.likeness(parent.weights, fit.weights)
    called = {part.id: f"#{part.id} '{part.name}'" for part in parts}
    if lost := [name for part, name in called.items() if part not in likeness]:
        yield _not_kept(f"These {method.part}s were removed with their class: {some(lost, 5)}.")
    named = sorted(parent.named_parts & likeness.keys())
    if changed := [called[part] for part in named if likeness[part] < SAME_PART]:
        yield _not_kept(
            f"These {method.part}s have changed a lot, so check in the report that their names "
            f"still fit: {some(changed, 5)}."
        )


def leaks(parent: ModelBundle, run: Run) -> Iterator[Notice]:
    partition, data = run.partition, run.data
    held_out = None if partition.cross_validated else partition.validation
    rows = np.concatenate([partition.test.rows, *([held_out.rows] if held_out else [])])
    remedy = f"Train afresh, without {argument('from_model')}, for figures that can be trusted."
    keys = image_keys(data.survey.digests)
    # A copy of a training image has the data's own warning, and training afresh wouldn't help.
    only_earlier = np.setdiff1d(parent.history.all_trained, keys[partition.training.rows])
    if seen := np.isin(keys[rows], only_earlier).sum():
        message = (
            f"The old model trained on {seen:,} of the images that now test the new one, so the "
            "scores may be too high."
        )
        yield Notice("leak", f"{message} {remedy}")
    # An older parent lists no images, but the same count and seed suggest the same split.
    made = parent.config.provenance
    is_same = len(partition.training) == made.training_images and run.plan.seed == made.seed
    if held_out and not (parent.history.validated or is_same or data.split(VALIDATION)):
        cause = (
            "The old model doesn't record its training images. Some of them may now test the new "
            "one, so the scores may be too high."
        )
        yield Notice("leak", f"{cause} {remedy}")


def _not_kept(message: str) -> Notice:
    return Notice("not_kept", message)
