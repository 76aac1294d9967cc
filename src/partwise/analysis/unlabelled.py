"""Unlabelled images through a model by way of the feature cache, a bounded number at a time."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL.Image import Image
from torch import Tensor

from partwise.backbones.preparation import encode, prepare
from partwise.backbones.preprocessing import Preprocessing
from partwise.core.errors import ImageError, InputError
from partwise.core.examples import Examples
from partwise.core.notices import Notice
from partwise.core.processes import ProcessGroup
from partwise.core.results import Failure
from partwise.core.workspace import Workspace
from partwise.data.dataset import Listing
from partwise.data.names import TRAIN
from partwise.data.picture import REDUCE_ABOVE, ImageShape, Picture
from partwise.inference.engine import Outputs
from partwise.inference.inputs import Pending
from partwise.store.bundle import ModelBundle, image_keys

IMAGES_AT_ONCE = 1000
THUMBNAIL_SIDE = 256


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
        unreadable = (one for one in survey.problems if one.kind == "unreadable")
        failures += [
            Failure(one.paths[0], Notice(one.kind, one.message, severity="error"))
            for one in unreadable
        ]
    positions, keys, described = map(np.concatenate, zip(*columns, strict=True))
    return Reading(positions, keys, Outputs.join(batches), described, tuple(failures))


def thumbnail(image: Pending, preprocessing: Preprocessing) -> Image | None:
    """None if it has gone since it was read."""
    with suppress(ImageError):
        return preprocessing.display(image.decode(), THUMBNAIL_SIDE)
    return None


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
