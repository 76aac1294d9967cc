"""Making a shortcut useless, by pasting it into the other classes' images at the same rate.

Deleting its component is not enough: a backbone spreads a sticker into every patch's features.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from partwise.method import Classifier, Examples, Region, Rows
from partwise.trust.faithfulness import window

FIRES_FROM = 0.5
FEWEST_DONORS = 4
TRIED_IMAGES = 60


class Paste(NamedTuple):
    """A region of the donor goes to the same place in the target. Both are rows of a data set."""

    target: int
    donor: int
    region: Region


@dataclass(frozen=True)
class Shortcut:
    """Where some components fire in each of the examples."""

    examples: Examples
    values: Tensor  # N × components
    regions: Tensor  # N × components × 4

    @classmethod
    @torch.no_grad()
    def find(cls, classifier: Classifier, examples: Examples, positions: list[int]) -> "Shortcut":
        def located(batch: Examples) -> list[Tensor]:
            return [one[:, positions] for one in classifier.locate(batch.read())]

        return cls(examples, *examples.collect(32, located))

    def by_class(self) -> Iterator[tuple[int, "Shortcut"]]:
        """Apart, the components that fire most in one class and those of another."""
        labels = self.examples.labels
        classes = labels.unique()
        owners = classes[torch.stack([self.values[labels == c].mean(0) for c in classes]).argmax(0)]
        for owner in owners.unique().tolist():
            own = owners == owner
            yield owner, Shortcut(self.examples, self.values[:, own], self.regions[:, own])

    @property
    def carriers(self) -> Tensor:
        # By the mean, since any one component may also fire on something else.
        return self.values.mean(1) >= FIRES_FROM

    def pastes(self, targets: Tensor, owner: int) -> list[Paste]:
        """Give each target the shortcut of a random image of the owning class."""
        own = self.examples.labels == owner
        strength = self.values.mean(1).masked_fill(~own, -1)
        count = max(int((self.carriers & own).sum()) // 2, min(FEWEST_DONORS, int(own.sum())))
        donors = strength.topk(count).indices[torch.randint(count, targets.shape)].tolist()
        rows = self.examples.rows
        return [
            Paste(int(rows[target]), int(rows[donor]), region)
            for target, donor in zip(targets.tolist(), donors, strict=True)
            for region in dict.fromkeys(map(tuple, self.regions[donor].tolist()))
        ]


def plan_repair(shortcut: Shortcut) -> list[Paste]:
    labels, planned = shortcut.examples.labels, []
    for owner, own in shortcut.by_class():
        rate = own.carriers[labels == owner].float().mean()
        for label in set(labels.tolist()) - {owner}:
            members = labels == label
            wanted = round(float(rate * members.sum() - (own.carriers & members).sum()))
            clean = (members & ~own.carriers).nonzero().flatten()
            planned += own.pastes(clean[torch.randperm(len(clean))[: max(0, wanted)]], owner)
    return planned


@torch.no_grad()
def sway(shortcut: Shortcut, scorers: Sequence[Callable[[Tensor], Tensor]]) -> list[float]:
    """For each model, the share of other classes' images that the shortcut wins for its class."""
    examples, swayed = shortcut.examples, []
    for owner, own in shortcut.by_class():
        others = ((examples.labels != owner) & ~own.carriers).nonzero().flatten()
        tried = others[torch.randperm(len(others))[:TRIED_IMAGES]]
        pasted = Pasted(examples.pixels, own.pastes(tried, owner))
        for batch in examples[tried].chunks(8):
            verdicts = [score(pasted[batch.rows]).argmax(1) == owner for score in scorers]
            swayed.append(torch.stack(verdicts))
    return torch.cat(swayed, 1).float().mean(1).tolist() if swayed else [0.0] * len(scorers)


class Pasted:
    """Pixels with the pastes applied."""

    def __init__(self, pixels: Rows, pastes: Sequence[Paste]) -> None:
        self._pixels = pixels
        self.by_target: dict[int, list[Paste]] = {}
        for paste in pastes:
            self.by_target.setdefault(paste.target, []).append(paste)

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        images = self._pixels[rows].clone()
        for image, row in zip(images, rows.tolist(), strict=True):
            for _, donor, region in self.by_target.get(row, ()):
                place = window(region, image.shape[1:])
                image[place] = self._pixels[np.array([donor])][0][place]
        return images
