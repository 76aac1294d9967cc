"""The first two stages of all that learns from labelled images: prepare them, and encode them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import nn

from partwise.backbones.backbone import Backbone
from partwise.backbones.encoder import Encoder
from partwise.backbones.features import Features
from partwise.backbones.pixels import load_pixels
from partwise.backbones.whitening import fit_whitening
from partwise.core.examples import Examples, Mapped, Rows
from partwise.core.notices import Subject
from partwise.core.processes import Workspace
from partwise.core.seeding import seeded
from partwise.data.dataset import Dataset
from partwise.data.notices import require_usable
from partwise.data.surveying import Survey

WHITENING_IMAGES = 256


@dataclass(frozen=True)
class PreparedData:
    """Data with no splits are both `training` and `unseen`."""

    dataset: Dataset
    survey: Survey
    encoder: Encoder
    everything: Examples  # one for each row of the data set, readable or not
    workspace: Workspace
    features: Features | None = None
    altered: frozenset[int] = frozenset()  # rows whose pixels are no longer their image's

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
    def is_rough(self) -> bool:
        """Whether the features were computed in bfloat16."""
        return self.features is not None and self.workspace.processes.bfloat16

    def features_of(self, backbones: Sequence[Backbone]) -> list[Features]:
        rows = np.flatnonzero(self.survey.readable).tolist()
        digests = {row: self.survey.digests[row].tobytes() for row in rows}
        pixels = self.everything.pixels
        return self.encoder.cached_depths(backbones, pixels, digests, self.workspace)

    def features_of_pixels(self, pixels: Rows, rows: np.ndarray) -> Features:
        """The features before whitening of images that were altered after decoding."""
        images = ((row.item(), pixels[row].numpy().tobytes()) for row in rows[:, None])
        digests = {row: hashlib.sha256(image).digest() for row, image in images}
        return self.encoder.cached_features(pixels, digests, self.workspace)


def prepare(
    dataset: Dataset,
    encoder: Encoder,
    workspace: Workspace,
    *,
    skip_bad: bool,
    classes: Sequence[str] | None = None,
) -> PreparedData:
    """Decode and check every image. For a trained model, labels index its `classes`."""
    rows, is_new = np.arange(len(dataset)), classes is None
    labels = dataset.labels if classes is None else dataset.labels_for(classes, rows)
    folder = workspace.new_folder()
    survey, preprocessing, pixels = load_pixels(
        dataset, encoder.preprocessing, folder, workspace.processes, choose_range=is_new
    )
    workspace.keep(pixels)
    problems = [found for found in survey.problems if is_new or not found.is_about(Subject.CLASSES)]
    require_usable(problems, skip_bad=skip_bad and bool(survey.readable.any()))
    everything = Examples(pixels, pixels, nn.Identity(), rows, torch.from_numpy(labels))
    encoder = Encoder(preprocessing, encoder.backbone)
    return PreparedData(dataset, survey, encoder, everything, workspace)


def encode(data: PreparedData, *, whiten: bool = True) -> PreparedData:
    """Read the images through the backbone, if there is one."""
    backbone, everything = data.encoder.backbone, data.everything
    if backbone is None:
        return data
    (features,) = data.features_of([backbone])
    inputs = Mapped(features, backbone.whitening) if whiten else features
    infer = partial(backbone.infer, bfloat16=data.workspace.processes.bfloat16_on_cpu)
    encoded = replace(everything, inputs=inputs, encode=infer, embeddings=features.embeddings)
    return replace(data, everything=encoded, features=features)


def whiten_(data: PreparedData, fit_to: Examples | None = None, smoothing: int = 1) -> None:
    """Whiten the working copy of the features, once for all epochs."""
    backbone, processes = data.encoder.backbone, data.workspace.processes
    assert backbone is not None
    assert data.features is not None
    if fit_to is not None:
        with seeded("whitening"):
            batches = (inputs for inputs, _ in fit_to.sample(WHITENING_IMAGES).batches(8))
        # Another processor could flip the signs of the axes.
        fitted = fit_whitening(batches, smoothing) if processes.is_leader else None
        backbone.whitening = processes.from_leader(fitted) or backbone.whitening
    data.features.transform_(backbone.whitening, np.flatnonzero(data.survey.readable))
