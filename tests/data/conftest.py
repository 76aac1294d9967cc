"""Pictures and folders that the tests of the input layer generate."""

import itertools

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def scene():
    """Makes smooth RGB pictures, a different one for each seed."""

    def make(seed=0, size=(48, 32)):
        blobs = np.random.default_rng(seed).integers(0, 256, (5, 5, 3), np.uint8)
        return np.array(Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC))

    return make


@pytest.fixture
def write(tmp_path, scene):
    """Writes files below tmp_path, each with a new picture unless one is given."""
    seeds = itertools.count(1000)

    def write_files(*names, pixels=None):
        for name in names:
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            image = Image.fromarray(scene(next(seeds)) if pixels is None else pixels)
            image.save(path, Image.registered_extensions().get(path.suffix.lower(), "PNG"))
        return path

    return write_files


@pytest.fixture
def listed(tmp_path):
    """A data set as (path below tmp_path, class, split) rows."""

    def rows(dataset):
        names = (dataset.images.name(row) for row in range(len(dataset)))
        paths = [name.removeprefix(str(tmp_path))[1:].replace("\\", "/") for name in names]
        classes = [dataset.classes[label] for label in dataset.labels]
        return list(zip(paths, classes, dataset.splits.tolist(), strict=True))

    return rows
