"""The first two stages of all that learns from labelled images: prepare them, and encode them."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from torch import nn

from partwise.backbones.backbone import Backbone
from partwise.backbones.encoder import Encoder
from partwise.backbones.features import Features
from partwise.backbones.pixels import load_pixels
from partwise.backbones.tile_pixels import cut_images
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
    tile_digests: Mapping[int, bytes] = field(default_factory=dict)

    @property
    def clusters(self) -> np.ndarray:
        """The survey's, and for each tile's row that of its image."""
        tiles = self.everything.tiles
        return self.survey.clusters[tiles.images] if tiles else self.survey.clusters

    @property
    def readable(self) -> Examples:
        return self.everything[self.survey.readable]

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

    def features_of(
        self, backbones: Sequence[Backbone], examples: Examples | None = None
    ) -> list[Features]:
        """By default, for all images."""
        rows = (examples or self.readable).in_tiles().rows.tolist()
        digests = {
            row: self.tile_digests.get(row) or self.survey.digests[row].tobytes() for row in rows
        }
        pixels = self.everything.pixels
        return self.encoder.cached_depths(backbones, pixels, digests, self.workspace)

    def reading(self, features: Features) -> Examples:
        """All images as these features. A large image's embedding is the mean of its tiles'."""
        tiles = self.everything.tiles

        def means(rows: np.ndarray) -> np.ndarray:
            assert tiles is not None
            return np.stack([features.embeddings(tiles.of(row)).mean(0) for row in rows])

        embeddings = means if tiles else features.embeddings
        return replace(self.everything, inputs=features, embeddings=embeddings)

    def features_of_pixels(self, pixels: Rows, rows: np.ndarray) -> Features:
        """The features before whitening of images that were altered after decoding."""
        return self.encoder.cached_features(pixels, self.digests_of(pixels, rows), self.workspace)

    @staticmethod
    def digests_of(pixels: Rows, rows: np.ndarray) -> dict[int, bytes]:
        images = ((row.item(), pixels[row].numpy().tobytes()) for row in rows[:, None])
        return {row: hashlib.sha256(image).digest() for row, image in images}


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
    problems = [found for found in survey.problems if is_new or not found.is_about(Subject.CLASSES)]
    require_usable(problems, skip_bad=skip_bad, any_readable=bool(survey.readable.any()))
    everything = Examples(pixels, pixels, nn.Identity(), rows, torch.from_numpy(labels))
    encoder = Encoder(preprocessing, encoder.backbone)
    return PreparedData(dataset, survey, encoder, everything, workspace)


def in_tiles(data: PreparedData) -> PreparedData:
    """Cut the images, if the encoder reads tiles and they are still whole."""
    preprocessing, everything = data.encoder.preprocessing, data.everything
    if preprocessing.tiles is None or everything.tiles:
        return data
    images, readable, folder = (
        data.dataset.images,
        data.survey.readable,
        data.workspace.new_folder(),
    )
    tiles, pixels, digests = cut_images(images, readable, everything.pixels, preprocessing, folder)
    everything = replace(everything, inputs=pixels, pixels=pixels, tiles=tiles)
    return replace(data, everything=everything, tile_digests=digests)


def encode(data: PreparedData, *, whiten: bool = True) -> PreparedData:
    """Read the images through the backbone, if there is one."""
    if (backbone := data.encoder.backbone) is None:
        return data
    data = in_tiles(data)
    (features,) = data.features_of([backbone])
    inputs = Mapped(features, backbone.whitening) if whiten else features
    infer = partial(backbone.infer, bfloat16=data.workspace.processes.bfloat16_on_cpu)
    encoded = replace(data.reading(features), inputs=inputs, encode=infer)
    return replace(data, everything=encoded, features=features)


def whiten_(data: PreparedData, fit_to: Examples | None = None, smoothing: int = 1) -> None:
    """Whiten the working copy of the features, once for all epochs."""
    backbone, processes = data.encoder.backbone, data.workspace.processes
    assert backbone is not None
    assert data.features is not None
    if fit_to is not None:
        with seeded("whitening"):
            sample = fit_to.in_tiles().sample(WHITENING_IMAGES)
        batches = (inputs for inputs, _ in sample.batches(8))
        # Another processor could flip the signs of the axes.
        fitted = fit_whitening(batches, smoothing) if processes.is_leader else None
        backbone.whitening = processes.from_leader(fitted) or backbone.whitening
    data.features.transform_(backbone.whitening, data.readable.in_tiles().rows)
