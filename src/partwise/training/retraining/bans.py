"""Bans: making a shortcut useless, by pasting it into the other classes' images at the same rate.

Deleting its component is not enough: a backbone spreads a sticker into every patch's features.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from partwise.core.classifier import Classifier
from partwise.core.console import log
from partwise.core.examples import Examples
from partwise.core.results import Repair
from partwise.data.splits import strata
from partwise.store.bundle import ModelBundle
from partwise.store.history import Paste
from partwise.training.retraining.pasting import Pasted
from partwise.training.retraining.summary import HARMLESS_FLIP_RATE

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
            return [column[:, positions] for column in classifier.locate(batch.read())]

        if not positions:
            return None
        values, regions = examples.collect(32, located)
        is_local = (regions[..., 2:] - regions[..., :2]).max() <= LARGEST_LOCAL_SIDE
        return cls(examples, values, regions) if is_local else None

    def by_class(self) -> Iterator[tuple[int, "Shortcut"]]:
        """The components, grouped by the class in which each fires most."""
        classes, has = self.examples.classes(), self.examples.has
        means = torch.stack([self.values[has(label)].mean(0) for label in classes])
        owners = torch.tensor(classes)[means.argmax(0)]
        for owner in owners.unique().tolist():
            owned = owners == owner
            yield owner, Shortcut(self.examples, self.values[:, owned], self.regions[:, owned])

    @property
    def carriers(self) -> Tensor:
        # By the mean, since any one component may also fire on something else.
        return self.values.mean(1) >= FIRES_FROM

    def pastes(self, targets: Tensor, owner: int) -> list[Paste]:
        """Give each target the shortcut of a random image of the owning class."""
        members = self.examples.has(owner)
        strength = self.values.mean(1).masked_fill(~members, -1)
        count = max(
            int((self.carriers & members).sum()) // 2, min(FEWEST_DONORS, int(members.sum()))
        )
        donors = strength.topk(count).indices[torch.randint(count, targets.shape)].tolist()
        rows = self.examples.rows
        return [
            Paste(int(rows[target]), int(rows[donor]), region)
            for target, donor in zip(targets.tolist(), donors, strict=True)
            for region in dict.fromkeys(map(tuple, self.regions[donor].tolist()))
        ]


def plan_repair(shortcut: Shortcut) -> list[Paste]:
    examples, planned = shortcut.examples, []
    for owner, owned in shortcut.by_class():
        rate = owned.carriers[examples.has(owner)].float().mean()
        rivals = map(examples.has, set(examples.classes()) - {owner})
        for members in [~examples.has(owner)] if examples.multi_label else rivals:
            wanted = round(float(rate * members.sum() - (owned.carriers & members).sum()))
            clean = (members & ~owned.carriers).nonzero().flatten()
            planned += owned.pastes(clean[torch.randperm(len(clean))[: max(0, wanted)]], owner)
    return planned


def extended(pastes: Sequence[Paste], examples: Examples, is_new: np.ndarray) -> list[Paste]:
    """New images of the other classes get each shortcut as often as the old ones did."""
    classes = strata(examples.labels.numpy())
    class_of = dict(zip(examples.rows.tolist(), classes.tolist(), strict=True))
    by_owner: dict[int, dict[int, list[Paste]]] = defaultdict(lambda: defaultdict(list))
    for paste in pastes:
        by_owner[class_of[paste.donor]][paste.target].append(paste)
    added, new = [], is_new[examples.rows]
    for owner, by_target in by_owner.items():
        patterns, others = list(by_target.values()), classes != owner
        rate = len(patterns) / max(1, int((others & ~new).sum()))
        for label in np.unique(classes[others & new]):
            members = examples[new & (classes == label)]
            for row in members.sample(round(rate * len(members))).rows.tolist():
                pattern = patterns[int(torch.randint(len(patterns), ()))]
                added += [paste._replace(target=row) for paste in pattern]
    return [*pastes, *added]


def judge_repair(shortcut: Shortcut, old: ModelBundle, new: ModelBundle) -> Repair:
    before, after = flip_rates(shortcut, [old, new])
    if not (worked := after <= max(HARMLESS_FLIP_RATE, before / 5)):
        log.warning(
            "The ban didn't work: what it detected still decides the class. Ban more of it."
        )
    return Repair(worked, before, after)


@torch.no_grad()
def flip_rates(shortcut: Shortcut, models: Sequence[ModelBundle]) -> list[float]:
    """For each model, the share of other classes' images that the shortcut wins for its class."""
    examples, flipped = shortcut.examples, []
    for owner, owned in shortcut.by_class():
        others = (~examples.has(owner) & ~owned.carriers).nonzero().flatten()
        tried = others[torch.randperm(len(others))[:TRIED_IMAGES]]
        pasted = Pasted(examples.pixels, owned.pastes(tried, owner))
        for batch in examples[tried].chunks(8):
            pixels = pasted[batch.rows]
            answers = (
                model.decision.answers(model.engine.scores(pixels).numpy()) for model in models
            )
            flipped.append([answer[:, owner] for answer in answers])
    return np.concatenate(flipped, axis=1).mean(axis=1).tolist() if flipped else [0.0] * len(models)
