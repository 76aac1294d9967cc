"""Which images a label can teach, and how many labels reached training.

A test image teaches nothing: its label would rewrite the test's answer, and training on a copy
of it would flatter the figures. So such images are known by their pixels, wherever they lie.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from partwise.analysis.review.held_out import key_of, keys_of_tests
from partwise.apps.server.workbench import Workbench
from partwise.core.errors import ImageError, InputError, bad_edit
from partwise.core.wording import counted, some
from partwise.data.dataset import Correction, Dataset
from partwise.data.names import TEST
from partwise.data.sources.corrections import full_name
from partwise.data.spec import DataRequest
from partwise.inference.inputs import Pending, pending_images
from partwise.model import Model, bundle_of
from partwise.store.history import NO_KEYS


@dataclass(frozen=True)
class Lesson:
    """The labels that go to training, with their images' keys, and the images left out."""

    keys: Mapping[Correction, int]
    of_tests: list[str]
    unreadable: list[str]

    def left_out(self) -> Iterator[str]:
        for paths, kind in (
            (self.of_tests, "a test image"),
            (self.unreadable, "missing or unreadable"),
        ):
            if paths:
                labels = counted(len(paths), "label")
                yield f"Left out: {labels} whose image is {kind} ({some(paths)})."

    def report(self, learnt: Model) -> list[str]:
        """By the model's own record of what it trained on."""
        trained = np.isin(list(self.keys.values()), bundle_of(learnt).history.all_trained).sum()
        labels = counted(len(self.keys) + len(self.of_tests) + len(self.unreadable), "label")
        reach = f"{trained:,} of {labels} went into training."
        if held_out := len(self.keys) - trained:
            reach += f" The validation set, which calibrates confidence, took {held_out:,}."
        return [reach, *self.left_out()]


class TrainingData:
    """The served model's data, as they are when they are first needed."""

    def __init__(self, workbench: Workbench) -> None:
        assert isinstance(workbench.served, Model)
        self._config = bundle_of(workbench.served).config
        self._request = DataRequest(workbench.data, **workbench.read_options)
        self._limit = self._config.preprocessing.reduce_above

    @cached_property
    def test_keys(self) -> np.ndarray:
        """Empty while the data can't be read. Learning needs them, and then looks again."""
        with suppress(InputError):
            return keys_of_tests(self._dataset, self._limit)
        return NO_KEYS

    def image(self, name: str) -> Pending:
        """A file, or a row of an array such as `images[12]`."""
        if Path(name).is_absolute() and Path(name).is_file():
            return pending_images(name, self._limit)[0]
        if name.endswith("]") and name in self._rows:
            return Pending.from_set(self._dataset.images, self._rows[name], self._limit)
        raise ImageError(f"There is no image at {name}. Has it moved?", kind="not_found")

    def lesson(self, corrections: Iterable[Correction]) -> Lesson:
        keys, of_tests, unreadable = {}, [], []
        for correction in corrections:
            try:
                key = key_of(self.image(correction.path))
            except ImageError:
                unreadable.append(correction.path)
                continue
            row = self._rows.get(correction.path)
            if key in self.test_keys if row is None else self._dataset.splits[row] == TEST:
                of_tests.append(correction.path)
            else:
                keys[correction] = key
        lesson = Lesson(keys, of_tests, unreadable)
        if not keys:
            raise bad_edit(" ".join(["None of the labels can be used.", *lesson.left_out()]))
        return lesson

    @cached_property
    def _dataset(self) -> Dataset:
        return self._config.open_data(self._request, as_training=True)[0]

    @cached_property
    def _rows(self) -> dict[str, int]:
        images = self._dataset.images
        return {full_name(images.name(row)): row for row in range(len(images))}
