"""Second opinions on training labels, each from something that never learned that label.

A model agrees with any label that it trained on, right or wrong. So it keeps its out-of-fold or
held-out predictions, and any other image is judged by its nearest neighbours.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import TypeAdapter
from torch import Tensor

from partwise.backbones.preparation import PreparedData
from partwise.core.examples import Examples
from partwise.core.seeding import seeded
from partwise.core.wording import confidence_text, percent
from partwise.data.duplicates import image_keys
from partwise.data.sources.corrections import full_name
from partwise.decision.base import Decision
from partwise.store.bundle import ModelBundle
from partwise.store.config import dump_json

MOST_KEPT = 5000
MOST_VOTERS = 5000
FEWEST_PER_CLASS = 10
NEAREST = 3  # of each class, so that a single wrong label can't decide
LEAST_AGREEMENT = 0.5
TEMPERATURES = torch.logspace(-2.5, 0, 16)
BATCH = 512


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
    calibrated: bool = True  # whether those two are chances, and so worth quoting

    @property
    def disputes(self) -> bool:
        return self.suggested != self.label

    @property
    def message(self) -> str:
        judge = (
            "The nearest images are labelled"
            if self.by_neighbours
            else "A model that never saw it says"
        )
        if not self.calibrated:
            return f"{judge} '{self.suggested}'."
        doubt = f"; '{self.label}' gets {percent(self.support)}" if self.disputes else ""
        return f"{judge} '{self.suggested}' ({confidence_text(self.confidence)}){doubt}."


_OPINIONS = TypeAdapter(list[Opinion])


def out_of_fold(
    decision: Decision, data: PreparedData, unseen: Examples, scores: np.ndarray
) -> dict[int, Opinion]:
    """The opinions that a model keeps, by row, the most doubtful first."""
    probabilities = decision.label_chances(scores, unseen.labels.numpy())
    found = ranked(_opinions(decision, data, unseen, probabilities, by_neighbours=False))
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
            probabilities = _neighbour_probabilities(bundle, others, examples, data.survey.clusters)
        judged = ~np.isnan(probabilities).any(axis=1)
        found += _opinions(
            decision, data, others[judged], probabilities[judged], by_neighbours=True
        )
    return ranked(found)


def ranked(opinions: Iterable[tuple[int, Opinion]]) -> dict[int, Opinion]:
    return dict(sorted(opinions, key=lambda item: (not item[1].disputes, item[1].support)))


def _opinions(
    decision: Decision,
    data: PreparedData,
    examples: Examples,
    probabilities: np.ndarray,
    *,
    by_neighbours: bool,
) -> Iterator[tuple[int, Opinion]]:
    keys = image_keys(data.survey.digests[examples.rows]).tolist()
    given = decision.as_answers(examples.labels.numpy())
    likeliest = decision.second_opinion(probabilities, given)
    support, confidence = (
        decision.chance_of(answers, probabilities) for answers in (given, likeliest)
    )
    for index, row in enumerate(examples.rows.tolist()):
        label = decision.name_of(given[index]), float(support[index])
        suggested = decision.name_of(likeliest[index]), float(confidence[index])
        source = by_neighbours, decision.is_calibrated
        yield row, Opinion(_path(data, row), keys[index], *label, *suggested, *source)


def _path(data: PreparedData, row: int) -> str:
    return full_name(data.dataset.images.name(row))


@torch.no_grad()
def _neighbour_probabilities(
    bundle: ModelBundle, examples: Examples, everyone: Examples, clusters: np.ndarray
) -> np.ndarray:
    """Class probabilities (N × C) from the labels of the nearest images in other clusters.

    A row is NaN if neighbours can't tell its class apart, as with a small defect on a large part.
    """
    engine, classes = bundle.engine, len(bundle.config.classes)
    voters = everyone.sample_per_class(max(FEWEST_PER_CLASS, MOST_VOTERS // classes))
    embeddings = engine.embeddings(voters)
    centre = embeddings.mean(0)
    units, members = F.normalize(embeddings - centre), voters.mask(classes)
    if voters.multi_label:  # Each label is a vote between the images without it and those with it.
        members = torch.stack([~members, members], 2).flatten(1)

    def closeness(batch: Examples) -> list[Tensor]:
        cosines = F.normalize(engine.embeddings(batch) - centre) @ units.T
        cosines[torch.from_numpy(clusters[batch.rows, None] == clusters[voters.rows])] = -torch.inf
        by_class = (cosines[:, member] for member in members.T)
        nearest = (side.topk(min(NEAREST, side.shape[1])).values for side in by_class)
        means = [top.where(top.isfinite(), torch.nan).nanmean(1) for top in nearest]
        return [torch.stack(means, 1).nan_to_num(-1)]

    (among_voters,) = voters.collect(BATCH, closeness)
    (scores,) = examples.collect(BATCH, closeness, "Comparing neighbours")
    if not voters.multi_label:
        return _vote(among_voters, voters.labels, scores, examples.labels)
    given, labels = voters.labels.long().T, examples.labels.long().T
    by_label = zip(among_voters.split(2, 1), given, scores.split(2, 1), labels, strict=True)
    probabilities = np.column_stack([_vote(*label)[:, 1] for label in by_label])
    # A label that can't be judged is taken as right, as long as another of the image's can be.
    trusted = np.isnan(probabilities) & ~np.isnan(probabilities).all(axis=1, keepdims=True)
    return np.where(trusted, examples.labels.numpy(), probabilities)


def _vote(among_voters: Tensor, voters: Tensor, scores: Tensor, labels: Tensor) -> np.ndarray:
    """Probabilities from each class's closeness, at the temperature that suits the voters."""
    classes = scores.shape[1]
    agreed = voters[among_voters.argmax(1) == voters].bincount(minlength=classes)
    is_separable = agreed > LEAST_AGREEMENT * voters.bincount(minlength=classes)

    def judged(closeness: Tensor, given: Tensor) -> Tensor:
        return is_separable[given] & (closeness.gather(1, given[:, None])[:, 0] > -1)

    used = judged(among_voters, voters)
    losses = [F.cross_entropy(among_voters[used] / value, voters[used]) for value in TEMPERATURES]
    temperature = TEMPERATURES[losses.index(min(losses))]
    return np.where(judged(scores, labels)[:, None], (scores / temperature).softmax(1), np.nan)
