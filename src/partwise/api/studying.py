"""Labelled images as a trained model sees them, for the commands that examine or change it."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from partwise.api.preparation import all_examples, cached_features, require_trainable
from partwise.console import log
from partwise.data import Dataset, Source, Survey, TableOptions, load_pixels, open_dataset
from partwise.method import Examples, Rows
from partwise.store.folder import Contents
from partwise.team import ALONE, Team

# These stop training, but a model can be examined on such data.
_HARMLESS = ("no_training_images", "one_class", "empty_class", "unknown_class")


@dataclass(frozen=True)
class Study:
    """Labels index the model's classes. Data with no splits are both `training` and `unseen`."""

    dataset: Dataset
    survey: Survey
    everything: Examples  # one for each row of the data set, readable or not
    folder: Path  # for scratch files
    team: Team

    def split(self, name: str) -> Examples:
        return self.everything[self.survey.readable & (self.dataset.splits == name)]

    @property
    def training(self) -> Examples:
        return self.split("train")

    @property
    def unseen_split(self) -> str:
        return next((name for name in ("test", "validation") if self.split(name)), "train")

    @property
    def unseen(self) -> Examples:
        return self.split(self.unseen_split)

    @property
    def is_held_out(self) -> bool:
        return self.unseen_split != "train"


@dataclass(frozen=True)
class _Mapped:
    rows: Rows
    function: nn.Module

    @torch.no_grad()
    def __getitem__(self, rows: np.ndarray) -> Tensor:
        mapped: Tensor = self.function(self.rows[rows])
        return mapped


@contextmanager
def open_study(
    contents: Contents,
    data: Source,
    table: TableOptions | None = None,
    *,
    test: "Source | None" = None,
    skip_bad: bool = False,
    team: Team = ALONE,
) -> Iterator[Study]:
    config, backbone = contents.config, contents.backbone
    preprocessing = config.preprocessing
    dataset = open_dataset(data, test=test, options=table or TableOptions())
    labels = dataset.labels_for(config.classes, np.arange(len(dataset)))
    log.info("Data: %s", dataset.layout)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="partwise-")))
        survey, _, pixels = load_pixels(
            dataset,
            height=preprocessing.height,
            width=preprocessing.width,
            channels=preprocessing.channels,
            value_range=preprocessing.value_range,
            choose_range=False,
            folder=folder,
        )
        stack.enter_context(closing(pixels))
        problems = [problem for problem in survey.problems if problem.kind not in _HARMLESS]
        require_trainable(problems, skip_bad=skip_bad and bool(survey.readable.any()))

        everything = all_examples(labels, pixels, None, None)
        if backbone is not None:
            shape = config.input_shape
            features = cached_features(backbone, pixels, survey, preprocessing, shape, folder, team)
            stack.enter_context(closing(features))
            everything = all_examples(labels, pixels, backbone, features)
            everything = replace(everything, inputs=_Mapped(features, backbone.whitening))
        yield Study(dataset, survey, everything, folder, team)
