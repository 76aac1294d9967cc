"""A trained iCaps, as the rest of partwise sees it."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from partwise.icaps import figures
from partwise.icaps.atlas import Atlas
from partwise.icaps.capsules import length
from partwise.icaps.classifiers import Lengths, selected
from partwise.icaps.network import ICaps
from partwise.icaps.review import review
from partwise.method import Account, Examples, Learner, Review, Term, best_two
from partwise.views import Figure


class TrainedICaps:
    def __init__(self, network: ICaps, atlas: Atlas, classes: Sequence[str]) -> None:
        self.network, self.atlas, self.classes = network.eval(), atlas, classes
        self.module = Lengths(copy.deepcopy(network.classifier)).eval().requires_grad_(False)
        self.ids = range(network.concepts)

    def default_names(self) -> list[str]:
        """Numbers only: what a concept means is for the user to say."""
        return [f"concept {part}" for part in self.ids]

    def pictures(self) -> None:
        return None

    def plans(self) -> None:
        return None

    def spans(self) -> Tensor:
        return self.atlas.ranges

    def read(self, inputs: Tensor) -> list["Reading"]:
        return [Reading(self, *pair) for pair in zip(*self._pass(inputs), strict=True)]

    def account(self, inputs: Tensor) -> Account:
        capsules, embeddings = self._pass(inputs)
        scores, shares = length(capsules), length_shares(capsules)
        labels, rivals = best_two(scores)
        return Account(
            scores, embeddings, selected(shares, labels) - selected(shares, rivals), None
        )

    def assess(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        capsules, embeddings = self._pass(inputs)
        return length(capsules), embeddings

    def certify(self, inputs: Tensor) -> None:
        return None

    def locate(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        capsules = self.module.classifier(inputs)
        concepts = selected(capsules, length(capsules).argmax(1))
        return concepts, torch.tensor([0.0, 0.0, 1.0, 1.0]).expand(*concepts.shape, 4)

    def review(
        self, training: Examples, unseen: Examples, learner: Learner | None, *, show_images: bool
    ) -> Review:
        return review(self.network, self.atlas, self.classes, training, unseen, show_images)

    def _pass(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.module.classifier.features(inputs)
        return self.module.classifier.classify(features), features.flatten(1)


@dataclass(frozen=True)
class Reading:
    model: TrainedICaps
    capsules: Tensor  # C × L
    embedding: Tensor

    @property
    def scores(self) -> Tensor:
        return length(self.capsules)

    def terms(self, label: int, rival: int) -> list[Term]:
        shares = length_shares(self.capsules.double())
        columns = (self.capsules[label].tolist(), (shares[label] - shares[rival]).tolist())
        return [
            Term(part, "concept", value, contribution, None)
            for part, value, contribution in zip(self.model.ids, *columns, strict=True)
        ]

    def figures(self, pixels: Tensor, label: int, rival: int) -> list[Figure]:
        model = self.model
        concepts, target = self.capsules[label], model.atlas.class_means[rival]
        return [
            figures.counterfactual(model.network, pixels, concepts, target, model.classes[rival])
        ]


def length_shares(capsules: Tensor) -> Tensor:
    """c²/‖c‖, which sums over a capsule's elements to its length."""
    return capsules.square() / length(capsules, keepdim=True)
