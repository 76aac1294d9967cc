"""From the user's data to examples that are checked, decoded and split."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from partwise.backbones.backbone import Backbone
from partwise.backbones.cache import FeatureCache, cache_key
from partwise.backbones.features import Features, extract_features, precision_of
from partwise.backbones.whitening import fit_whitening
from partwise.console import log
from partwise.data import Dataset, Preprocessing, Problem, Source, Survey, assign_folds, hold_out
from partwise.errors import InputError
from partwise.method import Examples, Recipe, Rows
from partwise.team import Team
from partwise.training.loop import seeded

PROBLEMS_SHOWN = 10
WHITENING_IMAGES = 256


@dataclass(frozen=True)
class Trial:
    """Examples to fit on, and others that then show how that fit does on unseen images."""

    fit: Examples
    check: Examples


@dataclass(frozen=True)
class Partition:
    """The final model's examples, and the trials that calibrate it.

    With folds, each trial has a model of its own. Without, the one trial is the final model's.
    """

    training: Examples
    trials: Sequence[Trial]
    uses_folds: bool
    test: Examples

    def reading(self, features: Features) -> "Partition":
        """The same images, through other features."""
        moved = partial(replace, inputs=features, embeddings=features.embeddings)
        trials = [Trial(moved(trial.fit), moved(trial.check)) for trial in self.trials]
        return Partition(moved(self.training), trials, self.uses_folds, moved(self.test))


def require_trainable(problems: Sequence[Problem], *, skip_bad: bool) -> None:
    """Refuse for the problems that would stop training, naming the first ones."""
    unreadable = [problem for problem in problems if problem.kind == "unreadable"]
    fatal = [p for p in problems if p.fatal and not (skip_bad and p.kind == "unreadable")]
    if not fatal:
        for problem in unreadable:
            log.warning("Skipping an image: %s", problem.message)
        return
    lines = [problem.message for problem in fatal[:PROBLEMS_SHOWN]]
    if len(fatal) > PROBLEMS_SHOWN:
        lines.append(f"{len(fatal) - PROBLEMS_SHOWN} more; `partwise check --json` lists them all.")
    if unreadable and not skip_bad:
        lines.append("Repair or remove the unreadable files, or pass --skip-bad to leave them out.")
    raise InputError("\n".join(lines), kind=fatal[0].kind)


def data_identity(dataset: Dataset, survey: Survey) -> dict[str, object]:
    """What must not change between an interrupted run and its resumption. Paths may."""

    def digest(*arrays: np.ndarray) -> str:
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:8]

    return {
        "the data's list of classes": dataset.classes,
        "the data's checksum of images": digest(survey.digests),
        "the data's checksum of labels": digest(dataset.labels),
        "the data's checksum of splits and groups": digest(dataset.splits, survey.clusters),
    }


def cached_features(
    backbone: Backbone,
    pixels: Rows,
    survey: Survey,
    preprocessing: Preprocessing,
    shape: tuple[int, int, int],
    folder: Path,
    team: Team,
) -> Features:
    context = json.dumps(
        [backbone.digest, asdict(preprocessing), precision_of(team)], sort_keys=True
    )
    rows = np.flatnonzero(survey.readable).tolist()
    keys = {row: cache_key(survey.digests[row].tobytes(), context) for row in rows}
    cache = FeatureCache.from_environment()
    return extract_features(
        backbone, pixels, keys, shape=shape, cache=cache, folder=folder, team=team
    )


def whiten(
    backbone: Backbone, features: Features, training: Examples, survey: Survey, team: Team
) -> None:
    """Fit the backbone's whitening to training images, and apply it to the working copy."""
    with seeded("whitening"):
        sample = training.sample(WHITENING_IMAGES)
    # Another processor could flip the signs of the axes.
    fitted = fit_whitening(inputs for inputs, _ in sample.batches(8)) if team.leads else None
    backbone.whitening = team.from_leader(fitted) or backbone.whitening
    features.transform_(backbone.whitening, np.flatnonzero(survey.readable))


def all_examples(
    labels: np.ndarray, pixels: Rows, backbone: Backbone | None, features: Features | None
) -> Examples:
    """One for each row of a data set, readable or not."""
    rows, classes = np.arange(len(labels)), torch.from_numpy(labels)
    if backbone is None or features is None:
        return Examples(pixels, pixels, torch.nn.Identity(), rows, classes)
    return Examples(features, pixels, backbone, rows, classes, features.embeddings)


def partition(
    dataset: Dataset, survey: Survey, everything: Examples, recipe: Recipe, seed: int
) -> Partition:
    training, validation, test = (
        everything[survey.readable & (dataset.splits == split)]
        for split in ("train", "validation", "test")
    )
    whole = Partition(training, [], False, test)
    if validation:
        return replace(whole, trials=[Trial(training, validation)])

    labels, clusters = training.labels.numpy(), survey.clusters[training.rows]
    if recipe.folds > 1:
        folds = assign_folds(labels, clusters, recipe.folds, seed)
        masks = [folds == fold for fold in range(recipe.folds) if fold in folds]
        trials = [Trial(training[~mask], training[mask]) for mask in masks]
        return replace(whole, trials=trials, uses_folds=bool(trials))

    held = hold_out(labels, clusters, recipe.validation_share, seed)
    if not held.any():
        # Classes of a few images round down to nothing; one fold of them is better than none.
        held = assign_folds(labels, clusters, 4, seed) == 0
    if not held.any():
        return whole
    return replace(whole, training=training[~held], trials=[Trial(training[~held], training[held])])


def require_outside(out: str | os.PathLike[str] | None, *sources: "Source | None") -> None:
    for folder in filter(None, map(source_path, sources)):
        if out is not None and Path(out).expanduser().resolve().is_relative_to(folder):
            raise InputError(
                f"{out} lies inside the data {folder}, which is never written to: the model would "
                "be read as a class next time. Give --out a folder elsewhere.",
                kind="destination",
            )


def source_path(source: "Source | None") -> Path | None:
    return Path(source).expanduser().resolve() if isinstance(source, str | os.PathLike) else None
