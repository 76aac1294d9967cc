"""A model's test images, which are known by their pixels and are never offered for labelling."""

from contextlib import suppress

import numpy as np

from partwise.core.console import track
from partwise.core.errors import ImageError
from partwise.data.dataset import Dataset
from partwise.data.duplicates import digest, image_keys
from partwise.data.names import TEST
from partwise.inference.inputs import Pending


def keys_of_tests(dataset: Dataset, reduce_above: int) -> np.ndarray:
    keys, rows = [], dataset.rows(TEST).tolist()
    for row in track(rows, "Reading the test images", len(rows)):
        with suppress(ImageError):
            keys.append(key_of(Pending.from_set(dataset.images, row, reduce_above)))
    return np.array(keys, np.int64)


def key_of(image: Pending) -> int:
    """The number by which a model remembers this picture."""
    return int(image_keys(np.frombuffer(digest(image.decode()), np.uint8)[None])[0])
