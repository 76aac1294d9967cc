"""Unlabelled images through a model by way of the feature cache, a bounded number at a time."""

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
from partwise.data.names import TRAIN
from partwise.data.picture import REDUCE_ABOVE, ImageShape, Picture
from partwise.inference.inputs import Pending
from partwise.store.bundle import ModelBundle
from partwise.store.history import image_keys

IMAGES_AT_ONCE = 1000


@dataclass(frozen=True)
class Reading:
    """Each array has a row for each image that could be read. `positions` say which those are."""

    positions: np.ndarray
    keys: np.ndarray
    outputs: Outputs
    described: np.ndarray
    failures: tuple[Failure, ...]


def read_images(
    bundle: ModelBundle,
    images: Sequence[Pending],
    processes: ProcessGroup,
    *,
    skip_bad: bool,
    describe: Callable[[Examples], Tensor] = lambda examples: examples.labels,
) -> Reading:
    """`describe` gives whatever else the caller needs to know of each image."""
    if not images:
        raise InputError("There are no images. Give some, or a folder of them.", kind="no_images")
    engine, label = bundle.engine, bundle.config.classes[0]
    columns, batches, failures = [], [], []
    for chunk in np.array_split(range(len(images)), math.ceil(len(images) / IMAGES_AT_ONCE)):
        own = _Undecoded([images[position] for position in chunk])
        dataset = Listing(own, [label] * len(own), [TRAIN] * len(own), "images").to_dataset()
        with Workspace(processes) as workspace:
            data = prepare(dataset, engine.encoder, workspace, skip_bad=skip_bad, classes=[label])
            examples, survey = encode(data).training, data.survey
            batches.append(engine.of_examples(examples, "Scoring"))
            keys = image_keys(survey.digests[examples.rows])
            columns.append((chunk[examples.rows], keys, describe(examples).numpy()))
        unreadable = (problem for problem in survey.problems if problem.kind == "unreadable")
        failures += [Failure(problem.paths[0], problem) for problem in unreadable]
    positions, keys, described = map(np.concatenate, zip(*columns, strict=True))
    return Reading(positions, keys, Outputs.join(batches), described, tuple(failures))


@dataclass(frozen=True)
class _Undecoded:
    """As a data set's `Images`."""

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
    """Those that are no files go by their place, as they do in a data set."""
    return [Pending(one.path or f"images[{at}]", one.decode) for at, one in enumerate(images)]
