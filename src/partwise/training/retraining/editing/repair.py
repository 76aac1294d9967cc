"""Making a shortcut useless, by pasting it into the other classes' images at the same rate.

Deleting its component is not enough: a backbone spreads a sticker into every patch's features.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from partwise.core.classifier import Classifier
from partwise.core.console import log
from partwise.core.examples import Examples
from partwise.core.results import Repair
from partwise.training.history import Paste
from partwise.training.retraining.editing.pasting import Pasted
from partwise.training.retraining.editing.summary import HARMLESS_SWAY

FIRES_FROM = 0.5
FEWEST_DONORS = 4
TRIED_IMAGES = 60
LARGEST_LOCAL_SIDE = 0.5


@dataclass(frozen=True)
class Shortcut:
    """Where some components fire in each of the examples."""

    examples: Examples
    values: Tensor  # N × components
    regions: Tensor  # N × components × 4

    @classmethod
    @torch.no_grad()
    def find(cls, classifier: Classifier, examples: Examples, positions: list[int]) -> Self | None:
        """None without components, and for those that are whole images, which can't be pasted."""

        def located(batch: Examples) -> list[Tensor]:
            return [one[:, positions] for one in classifier.locate(batch.read())]

        if not positions:
            return None
        values, regions = examples.collect(32, located)
        is_local = (regions[..., 2:] - regions[..., :2]).max() <= LARGEST_LOCAL_SIDE
        return cls(examples, values, regions) if is_local else None

    def by_class(self) -> Iterator[tuple[int, "Shortcut"]]:
        """Apart, the components that fire most in one class and those of another."""
        classes, has = self.examples.classes(), self.examples.has
        means = torch.stack([self.values[has(label)].mean(0) for label in classes])
        owners = torch.tensor(classes)[means.argmax(0)]
        for owner in owners.unique().tolist():
            own = owners == owner
            yield owner, Shortcut(self.examples, self.values[:, own], self.regions[:, own])

    @property
    def carriers(self) -> Tensor:
        # By the mean, since any one component may also fire on something else.
        return self.values.mean(1) >= FIRES_FROM

    def pastes(self, targets: Tensor, owner: int) -> list[Paste]:
        """Give each target the shortcut of a random image of the owning class."""
        own = self.examples.has(owner)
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
    examples, planned = shortcut.examples, []
    for owner, own in shortcut.by_class():
        rate = own.carriers[examples.has(owner)].float().mean()
        rivals = map(examples.has, set(examples.classes()) - {owner})
        for members in [~examples.has(owner)] if examples.multi_label else rivals:
            wanted = round(float(rate * members.sum() - (own.carriers & members).sum()))
            clean = (members & ~own.carriers).nonzero().flatten()
            planned += own.pastes(clean[torch.randperm(len(clean))[: max(0, wanted)]], owner)
    return planned


def judge_repair(shortcut: Shortcut, *old_and_new: Callable[[Tensor], Tensor]) -> Repair:
    before, after = sway(shortcut, old_and_new)
    if not (worked := after <= max(HARMLESS_SWAY, before / 5)):
        log.warning("The ban didn't work: what it detected still sways the class. Ban more of it.")
    return Repair(worked, before, after)


@torch.no_grad()
def sway(shortcut: Shortcut, scorers: Sequence[Callable[[Tensor], Tensor]]) -> list[float]:
    """For each model, the share of other classes' images that the shortcut wins for its class."""
    examples, swayed = shortcut.examples, []
    for owner, own in shortcut.by_class():
        others = (~examples.has(owner) & ~own.carriers).nonzero().flatten()
        tried = others[torch.randperm(len(others))[:TRIED_IMAGES]]
        pasted = Pasted(examples.pixels, own.pastes(tried, owner))
        for batch in examples[tried].chunks(8):
            scores = torch.stack([score(pasted[batch.rows]) for score in scorers])
            swayed.append(
                scores[..., owner] >= 0 if batch.multi_label else scores.argmax(2) == owner
            )
    return torch.cat(swayed, 1).float().mean(1).tolist() if swayed else [0.0] * len(scorers)
