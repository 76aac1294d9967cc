"""Scoring images in chunks, through the feature cache so that a second run is quick."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from partwise.backbones.preparation import encode, prepare
from partwise.core.errors import InputError
from partwise.core.examples import Examples
from partwise.core.outputs import Outputs
from partwise.core.processes import ProcessGroup, Workspace
from partwise.core.results import Failure
from partwise.data.dataset import Listing
from partwise.data.duplicates import image_keys
from partwise.data.names import TRAIN
from partwise.data.picture import REDUCE_ABOVE, ImageShape, Picture
from partwise.inference.inputs import Pending
from partwise.store.bundle import ModelBundle

IMAGES_AT_ONCE = 1000


@dataclass(frozen=True)
class ScoredImages:
    """Each array has a row for each image that could be read. `positions` say which those are."""

    positions: np.ndarray
    keys: np.ndarray
    outputs: Outputs
    described: np.ndarray
    cameras: np.ndarray
    failures: tuple[Failure, ...]


def read_images(
    bundle: ModelBundle,
    images: Sequence[Pending],
    processes: ProcessGroup,
    *,
    skip_bad: bool,
    describe: Callable[[Examples], Tensor] = lambda examples: examples.labels,
) -> ScoredImages:
    """`describe` computes one more row for each image, such as its embedding: `described`."""
    if not images:
        raise InputError("There are no images. Give some, or a folder of them.", kind="no_images")
    engine, label = bundle.engine, bundle.config.classes[0]
    columns, batches, failures = [], [], []
    for chunk in np.array_split(range(len(images)), math.ceil(len(images) / IMAGES_AT_ONCE)):
        lazy = _LazyImages([images[position] for position in chunk])
        dataset = Listing(lazy, [label] * len(lazy), [TRAIN] * len(lazy), "images").to_dataset()
        with Workspace(processes) as workspace:
            data = prepare(dataset, engine.encoder, workspace, skip_bad=skip_bad, classes=[label])
            data = encode(data)
            examples, survey = data.training, data.survey
            batches.append(engine.settled(data, examples, bundle.decision, "Scoring"))
            keys = image_keys(survey.digests[examples.rows])
            described, cameras = describe(examples).numpy(), survey.cameras[examples.rows]
            columns.append((chunk[examples.rows], keys, described, cameras))
        unreadable = (problem for problem in survey.problems if problem.kind == "unreadable")
        failures += [Failure(problem.paths[0], problem) for problem in unreadable]
    positions, keys, described, cameras = map(np.concatenate, zip(*columns, strict=True))
    return ScoredImages(positions, keys, Outputs.join(batches), described, cameras, tuple(failures))


@dataclass(frozen=True)
class _LazyImages:
    """Gives pending images the interface of a data set's `Images`."""

    images: Sequence[Pending]

    def __len__(self) -> int:
        return len(self.images)

    def name(self, index: int) -> str:
        return self.images[index].path or ""

    def read(self, index: int, reduce_above: int = REDUCE_ABOVE) -> Picture:
        return self.images[index].decode()

    def shape(self, index: int) -> ImageShape:
        return ImageShape(*self.read(index).pixels.shape)


def named(images: Sequence[Pending]) -> list[Pending]:
    """Name each image that has no path by its position, as a data set does."""
    return [Pending(image.path or f"images[{i}]", image.decode) for i, image in enumerate(images)]
