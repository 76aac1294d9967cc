"""What a run could not keep of the model that it went on from."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from partwise.core.arguments import argument
from partwise.core.method import Continuable
from partwise.core.notices import Notice
from partwise.core.wording import counted, quoted, some
from partwise.data.names import VALIDATION, casefold
from partwise.store.bundle import ModelBundle, image_keys
from partwise.training.fitting import Fit, Run
from partwise.training.history import History
from partwise.training.packing import PRIVATE_CORRECTIONS
from partwise.training.retraining.editing.naming import named_by_user

FORGETS_FROM = 0.1  # The share of the parent's images that must be missing to be worth a warning.
SAME_PART = 0.7  # The cosine below which a component may no longer show what its name says.


def not_kept(
    parent: ModelBundle,
    run: Run,
    fit: Fit,
    history: History,
    source: Path | None,
    *,
    continues: bool,
) -> list[Notice]:
    messages = [
        *_of_data(parent, run, history, source),
        *_of_parts(parent, run, fit, continues=continues),
    ]
    return [*(Notice("not_kept", message) for message in messages), *_leaks(parent, run, history)]


def _of_data(parent: ModelBundle, run: Run, history: History, source: Path | None) -> Iterator[str]:
    config, data = parent.config, run.data
    present = set(map(casefold, run.plan.task.classes))
    if gone := [name for name in config.train_classes if casefold(name) not in present]:
        yield (
            f"The data have no training images of {quoted(gone)}, so the model no longer knows "
            "that class, nor any hold or rule that named it."
        )
    elif "trained" in parent.history:
        trained = parent.history["trained"].numpy()
        missing = np.count_nonzero(~np.isin(trained, image_keys(data.survey.digests)))
        if missing >= FORGETS_FROM * len(trained):
            yield (
                f"{missing:,} of the old model's {counted(len(trained), 'training image')} "
                "aren't in these data, so it may forget them. Give the old images with the new."
            )
    if lost := len(config.provenance.corrections) - len(parent.corrections_for(source)):
        yield f"The images of {counted(lost, 'earlier correction')} are gone, so those are dropped."
    if PRIVATE_CORRECTIONS.kind in config.provenance.warning_kinds and not data.dataset.corrections:
        yield f"The old model is private, and kept no {argument('corrections')}. Give them again."
    pastes = len(parent.history.get("pastes.images", ()))
    if len(history.pastes) < (1 - FORGETS_FROM) * pastes:
        yield (
            "A ban works by pasting its shortcut into other images, and some of those are gone. "
            "Look for it among the suspects, and ban it again if it is back."
        )


def _of_parts(parent: ModelBundle, run: Run, fit: Fit, *, continues: bool) -> Iterator[str]:
    config, method = parent.config, run.plan.method
    if not continues:
        if config.parts:
            yield (
                f"The {method.part}s were learned afresh, so their ids and names aren't kept. The "
                "view, the settings and the decision rule are."
            )
        return
    assert isinstance(method, Continuable)
    likeness, named = method.likeness(parent.weights, fit.weights), named_by_user(parent.edits)
    if lost := [f"#{part.id} '{part.name}'" for part in config.parts if part.id not in likeness]:
        yield f"These {method.part}s went with their class: {some(lost, 5)}."
    changed = [
        part for part in config.parts if part.id in named and likeness.get(part.id, 1) < SAME_PART
    ]
    if changed:
        names = some([f"#{part.id} '{part.name}'" for part in changed], 5)
        yield f"These {method.part}s have changed much, so check that their names fit: {names}."


def _leaks(parent: ModelBundle, run: Run, history: History) -> Iterator[Notice]:
    data, trials = run.data, run.partition.trials
    keys = image_keys(data.survey.digests)
    trained = parent.knows(keys)
    if parent.config.calibration.fitted_on == "held-out":
        trained &= ~parent.calibrated_on(data.survey.digests)
    unseen = [
        run.partition.test,
        *(() if run.partition.uses_folds else (one.check for one in trials)),
    ]
    remedy = f"Train without {argument('from_model')} for figures that can be trusted."
    if seen := sum(int(trained[one.rows].sum()) for one in unseen):
        message = f"The old model trained on {seen:,} of the images that now score this one."
        yield Notice("leak", f"{message} {remedy}")
    elif not history.checks and len(unseen) > 1 and not data.split(VALIDATION):
        message = (
            "The old model doesn't say which images it trained on, so some may now be held out."
        )
        yield Notice("leak", f"{message} {remedy}")
