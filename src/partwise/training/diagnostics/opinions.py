"""Second opinions on training labels, each from something that never learned that label.

A model agrees with any label that it trained on, right or wrong. So it keeps what its folds, or
the model itself on held-out images, made of each one.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from pydantic import TypeAdapter

from partwise.backbones.preparation import PreparedData
from partwise.core.examples import Examples
from partwise.core.seeding import seeded
from partwise.core.wording import confidence_text, percent
from partwise.data.sources.corrections import full_name
from partwise.decision.base import Decision
from partwise.store.bundle import ModelBundle
from partwise.store.config import dump_json
from partwise.store.history import image_keys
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

    @property
    def message(self) -> str:
        judge = "Its nearest images say" if self.by_neighbours else "Out of training, it is read as"
        doubt = f"; '{self.label}' gets {percent(self.support)}" if self.disputes else ""
        return f"{judge} '{self.suggested}' ({confidence_text(self.confidence)}){doubt}."


_OPINIONS = TypeAdapter(list[Opinion])


def out_of_fold(
    decision: Decision, data: PreparedData, unseen: Examples, scores: np.ndarray
) -> dict[int, Opinion]:
    """By row, the most doubtful first: those that a model keeps."""
    chances = decision.label_chances(scores, unseen.labels.numpy())
    found = ranked(_opinions(decision, data, unseen, chances, by_neighbours=False))
    return dict(islice(found.items(), MOST_KEPT))


def dump_opinions(opinions: Iterable[Opinion]) -> bytes:
    return dump_json(_OPINIONS.dump_python(list(opinions), exclude_defaults=True))


def kept_opinions(bundle: ModelBundle) -> list[Opinion]:
    return _OPINIONS.validate_python(json.loads(bundle.opinions or "[]"))


def opinions_on(bundle: ModelBundle, data: PreparedData, chosen: np.ndarray) -> dict[int, Opinion]:
    """For a mask of rows, by row: the kept opinions, and else those of each image's neighbours."""
    examples = data.everything[data.survey.readable & chosen]
    decision, keys = bundle.decision, image_keys(data.survey.digests).tolist()
    kept = {(opinion.key, opinion.label): opinion for opinion in kept_opinions(bundle)}
    labels, found = map(decision.name_of, decision.as_answers(examples.labels.numpy())), []
    for row, label in zip(examples.rows.tolist(), labels, strict=True):
        if opinion := kept.get((keys[row], label)):
            found.append((row, replace(opinion, path=_path(data, row))))
    if others := examples[~np.isin(examples.rows, [row for row, _ in found])]:
        with seeded("neighbours"):
            chances = neighbours_chances(bundle, others, examples, data.survey.clusters)
        judged = ~np.isnan(chances).any(axis=1)
        found += _opinions(decision, data, others[judged], chances[judged], by_neighbours=True)
    return ranked(found)


def ranked(opinions: Iterable[tuple[int, Opinion]]) -> dict[int, Opinion]:
    return dict(sorted(opinions, key=lambda item: (not item[1].disputes, item[1].support)))


def _opinions(
    decision: Decision,
    data: PreparedData,
    examples: Examples,
    chances: np.ndarray,
    *,
    by_neighbours: bool,
) -> Iterator[tuple[int, Opinion]]:
    keys = image_keys(data.survey.digests[examples.rows]).tolist()
    given, likeliest = decision.as_answers(examples.labels.numpy()), decision.likeliest(chances)
    support, confidence = (decision.chance_of(answers, chances) for answers in (given, likeliest))
    for at, row in enumerate(examples.rows.tolist()):
        label = decision.name_of(given[at]), float(support[at])
        suggested = decision.name_of(likeliest[at]), float(confidence[at])
        yield row, Opinion(_path(data, row), keys[at], *label, *suggested, by_neighbours)


def _path(data: PreparedData, row: int) -> str:
    return full_name(data.dataset.images.name(row))
