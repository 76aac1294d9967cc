"""`partwise.train`: check, fit, calibrate, report and save, in turn."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from partwise.api import preparation
from partwise.api.abstaining import checked_policy
from partwise.api.fitting import Fitter
from partwise.api.model import Model
from partwise.api.packing import Packer
from partwise.api.preparation import require_outside, source_path
from partwise.backbones.backbone import Backbone
from partwise.backbones.features import Features
from partwise.backbones.loading import fetch_backbone
from partwise.console import log, silenced
from partwise.data import (
    Dataset,
    Source,
    TableOptions,
    load_pixels,
    log_problems,
    open_dataset,
    typical_shape,
)
from partwise.editing.history import History
from partwise.errors import InputError, TrainingError
from partwise.method import Facts, Method, Recipe, Task, Wishes
from partwise.registry import method_named
from partwise.store.destination import Destination, assist, claim
from partwise.team import ALONE, Team
from partwise.training.checkpoints import Checkpoints
from partwise.training.devices import form_team
from partwise.training.loop import seeded

LARGEST_SIDE = 4096


def train(
    data: Source,
    out: str | os.PathLike[str] | None = None,
    *,
    test: "Source | None" = None,
    method: str = "cbc",
    backbone: str | os.PathLike[str] | None = None,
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
    finetune: bool = False,
    device: str = "auto",
    distributed: bool = False,
    value_range: tuple[float, float] | None = None,
    table: TableOptions | None = None,
    skip_bad: bool = False,
    private: bool = False,
    resume: bool = False,
    force: bool = False,
) -> Model:
    """Train a classifier that explains itself, and save it in the folder `out`, if one is given.

    `data` and `test` are class folders, a table, IDX files, an .npz, `(images, labels)` or a torch
    Dataset. The other arguments are the options of `partwise train`; `settings` is its `--set`.
    With `distributed`, every process that `torchrun` started must make this same call.
    """
    chosen_method, team = method_named(method), form_team(device, distributed=distributed)
    wishes = Wishes(
        recipe=recipe,
        backbone=None if backbone is None else os.fspath(backbone),
        image_size=_checked_size(image_size),
        settings={**(settings or {}), **({} if epochs is None else {"epochs": epochs})},
        finetune=finetune,
    )
    require_outside(out, data, test)
    with _destination(out, team, force=force) as destination, ExitStack() as open_files:
        if team != ALONE:
            log.info("Training on %s", team)
        dataset = open_dataset(data, test=test, options=table or TableOptions())
        log.info("Data: %s", dataset.layout)
        policy = checked_policy(dataset.classes, reject_rate, max_error, positive, min_recall)
        plan = _plan(chosen_method, dataset, wishes)
        checkpoints = Checkpoints(destination.checkpoints, team)
        identity = {"method": method, "seed": seed, **plan.identity()}
        if resume:
            checkpoints.require_same(identity)

        height, width = plan.task.image_size
        survey, preprocessing, pixels = load_pixels(
            dataset,
            height=height,
            width=width,
            channels=plan.channels,
            value_range=value_range,
            folder=destination.scratch,
        )
        open_files.enter_context(closing(pixels))
        preparation.require_trainable(survey.problems, skip_bad=skip_bad)
        log_problems(survey.problems)
        identity |= {"range": preprocessing.value_range} | preparation.data_identity(
            dataset, survey
        )
        if any(other != identity for other in team.from_all(identity)):
            message = "The processes were given different data or settings. Give each the same."
            raise InputError(message, kind="bad_setting")
        checkpoints.begin(identity, resume=resume)

        def features_from(backbone: Backbone) -> Features:
            folder = Path(tempfile.mkdtemp(dir=destination.scratch))
            shape = plan.task.input_shape
            found = preparation.cached_features(
                backbone, pixels, survey, preprocessing, shape, folder, team
            )
            return open_files.enter_context(closing(found))

        features = features_from(plan.backbone) if plan.backbone else None
        everything = preparation.all_examples(dataset.labels, pixels, plan.backbone, features)
        partition = preparation.partition(dataset, survey, everything, plan.recipe, seed)
        if plan.backbone and features and plan.recipe.whiten:
            preparation.whiten(plan.backbone, features, partition.training, survey, team)

        fitter = Fitter(chosen_method, plan.recipe, plan.task, partition, checkpoints, seed, team)
        learner = fitter.final()
        history = History(fold_weights=[chosen_method.weights(fold) for fold in fitter.folds()])
        compared: tuple[str | None, float | None] = (None, None)
        if features is not None:
            compared = fitter.linear_probe(features)
        elif baseline:
            compared = fitter.black_box()

        if plan.backbone and plan.recipe.finetuning:
            fitter.finetune_(plan.backbone, learner, plan.recipe.finetuning)
            tuned = features_from(plan.backbone)
            tuned.transform_(plan.backbone.whitening, np.flatnonzero(survey.readable))
            fitter = replace(fitter, partition=partition.reading(tuned))

        contents = None
        if team.leads:
            packer = Packer(
                fitter,
                method,
                dataset,
                survey,
                source_path(data),
                preprocessing,
                plan.backbone,
                policy,
                private,
            )
            contents = packer.pack(
                chosen_method.weights(learner), history, compared, learner=learner
            )
            if out is not None:
                destination.publish(contents)
        contents = team.from_leader(contents)
    assert contents is not None
    return Model(contents, None if out is None else Path(out))


@dataclass(frozen=True)
class _Plan:
    recipe: Recipe
    task: Task
    backbone: Backbone | None
    channels: int
    images: int

    def identity(self) -> dict[str, Any]:
        settings = asdict(self.recipe)  # type: ignore[call-overload]
        # A backbone may move; what it computes may not.
        settings["backbone"] = self.backbone and f"the one with checksum {self.backbone.digest[:8]}"
        return {
            "the data's number of images": self.images,
            "recipe": settings.pop("name"),
            **settings,
        }


def _plan(method: Method, dataset: Dataset, wishes: Wishes) -> _Plan:
    """Choose the recipe from the images' headers, and refuse a bad one before any long step."""
    height, width, channels = typical_shape(dataset)
    images = len(dataset.rows("train"))
    recipe = method.choose_recipe(
        Facts(images, len(dataset.classes), height, width, channels), wishes
    )
    backbone, shape = None, (channels, *recipe.image_size)
    if recipe.backbone is not None:
        backbone = fetch_backbone(recipe.backbone)
        size = backbone.fit_size(recipe.image_size)
        if size != recipe.image_size:
            log.info("The backbone takes whole patches, so images are stretched to %dx%d.", *size)
        recipe = replace(recipe, image_size=size)  # type: ignore[type-var]
        channels, shape = backbone.channels, backbone.feature_shape(size)
    task = Task(dataset.classes, recipe.image_size, shape, pretrained=backbone is not None)
    with seeded():
        method.learner(recipe, task)
    log.info("Recipe %s", recipe.describe())
    return _Plan(recipe, task, backbone, channels, len(dataset))


@contextmanager
def _destination(
    out: str | os.PathLike[str] | None, team: Team, *, force: bool
) -> Iterator[Destination]:
    with ExitStack() as stack:
        if out is None:
            out = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="partwise-")), "model"
            )
        if team.leads:
            destination = stack.enter_context(claim(Path(out), force=force))
        team.from_leader(None)  # Claiming clears the scratch space, so the others wait for it.
        if not team.leads:
            destination = stack.enter_context(assist(Path(out), team.rank))
            stack.enter_context(silenced())
        try:
            yield destination
        except TrainingError as error:
            if team.leads and error.kind != "process_lost":
                destination.discard_checkpoints()  # Resuming would only diverge again.
            raise


def _checked_size(size: int | tuple[int, int] | None) -> tuple[int, int] | None:
    if size is None:
        return None
    sides = np.atleast_1d(size)
    if sides.dtype.kind != "i" or len(sides) > 2 or not all(1 <= s <= LARGEST_SIDE for s in sides):
        raise InputError(
            f"The image size is one side, or height and width, each from 1 to {LARGEST_SIDE} "
            f"pixels, not {size}.",
            kind="bad_setting",
        )
    return int(sides[0]), int(sides[-1])
