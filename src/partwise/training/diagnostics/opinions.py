"""Second opinions on training labels, each from something that never learned that label.

A model agrees with any label that it trained on, right or wrong. So it keeps what its folds, or
the model itself on held-out images, made of each one.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from pydantic import TypeAdapter

from partwise.backbones.preparation import PreparedData
from partwise.core.examples import Examples
from partwise.core.seeding import seeded
from partwise.data.sources.corrections import full_name
from partwise.decision.base import probabilities
from partwise.inference.postprocessor import Postprocessor
from partwise.store.bundle import ModelBundle, image_keys
from partwise.store.config import dump_json
from partwise.training.diagnostics.neighbours import neighbours_chances

MOST_KEPT = 5000


@dataclass(frozen=True)
class Opinion:
    """`support` is the probability of the `label`, and `confidence` that of the `suggested`."""

    path: str
    key: int
    label: str
    support: float
    suggested: str
    confidence: float
    by_neighbours: bool = False

    @property
    def disputes(self) -> bool:
        return self.suggested != self.label


_OPINIONS = TypeAdapter(list[Opinion])


def out_of_fold(
    postprocessor: Postprocessor, data: PreparedData, unseen: Examples, scores: np.ndarray
) -> dict[int, Opinion]:
    """By row, the most doubtful first: those that a model keeps."""
    chances = probabilities(scores, postprocessor.calibration.temperature)
    if postprocessor.normal is not None:  # Calling a defect unusual doesn't dispute its kind.
        defects = np.flatnonzero(unseen.labels.numpy() != postprocessor.normal)
        chances[defects, unseen.labels.numpy()[defects]] += chances[defects, -1]
        chances[defects, -1] = 0
    found = ranked(_opinions(postprocessor.classes, data, unseen, chances, by_neighbours=False))
    return dict(islice(found.items(), MOST_KEPT))


def dump_opinions(opinions: Iterable[Opinion]) -> bytes:
    return dump_json(_OPINIONS.dump_python(list(opinions), exclude_defaults=True))


def kept_opinions(bundle: ModelBundle) -> list[Opinion]:
    return _OPINIONS.validate_python(json.loads(bundle.opinions or "[]"))


def opinions_on(bundle: ModelBundle, data: PreparedData, chosen: np.ndarray) -> dict[int, Opinion]:
    """For a mask of rows, by row: the kept opinions, and else those of each image's neighbours."""
    examples = data.everything[data.survey.readable & chosen]
    classes, keys = bundle.config.classes, image_keys(data.survey.digests).tolist()
    kept = {(one.key, one.label): one for one in kept_opinions(bundle)}
    found = []
    for row, label in zip(examples.rows.tolist(), examples.labels.tolist(), strict=True):
        if one := kept.get((keys[row], classes[label])):
            found.append((row, replace(one, path=_path(data, row))))
    if others := examples[~np.isin(examples.rows, [row for row, _ in found])]:
        with seeded("neighbours"):
            chances = neighbours_chances(bundle, others, examples, data.survey.clusters)
        judged = ~np.isnan(chances).any(axis=1)
        found += _opinions(classes, data, others[judged], chances[judged], by_neighbours=True)
    return ranked(found)


def ranked(opinions: Iterable[tuple[int, Opinion]]) -> dict[int, Opinion]:
    return dict(sorted(opinions, key=lambda item: (not item[1].disputes, item[1].support)))


def _opinions(
    classes: Sequence[str],
    data: PreparedData,
    examples: Examples,
    chances: np.ndarray,
    *,
    by_neighbours: bool,
) -> Iterator[tuple[int, Opinion]]:
    keys = image_keys(data.survey.digests[examples.rows]).tolist()
    columns = (examples.rows.tolist(), keys, examples.labels.tolist(), chances)
    for row, key, label, own in zip(*columns, strict=True):
        given, best = (classes[label], float(own[label])), (classes[own.argmax()], float(own.max()))
        yield row, Opinion(_path(data, row), key, *given, *best, by_neighbours)


def _path(data: PreparedData, row: int) -> str:
    return full_name(data.dataset.images.name(row))
