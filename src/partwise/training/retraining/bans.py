"""Bans: making a shortcut useless, by pasting it into the other classes' images at the same rate.

Deleting its component is not enough: a backbone spreads a sticker into every patch's features.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from partwise.backbones.grid import region_index
from partwise.core.classifier import Classifier
from partwise.core.examples import Examples, Mapped, Rows
from partwise.core.results import Repair
from partwise.data.splits import strata
from partwise.store.bundle import ModelBundle
from partwise.store.history import Paste
from partwise.training.fitting import Run
from partwise.training.retraining.summary import HARMLESS_FLIP_RATE

FIRES_FROM = 0.5
FEWEST_DONORS = 4
FLIP_SAMPLE = 60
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
        """None without `positions`, or if a component covers too much of an image to be pasted."""

        def located(batch: Examples) -> list[Tensor]:
            return [column[:, positions] for column in classifier.locate(batch.read())]

        if not positions:
            return None
        values, regions = examples.collect(32, located)
        is_local = (regions[..., 2:] - regions[..., :2]).max() <= LARGEST_LOCAL_SIDE
        return cls(examples, values, regions) if is_local or examples.tiles else None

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
        """Which images have the shortcut: by the mean, since a single component can misfire."""
        return self.values.mean(1) >= FIRES_FROM

    def pastes(self, targets: Tensor, owner: int) -> list[Paste]:
        """Give each target the shortcut of a random image of the owning class."""
        members = self.examples.has(owner)
        strength = self.values.mean(1).masked_fill(~members, -1)
        fewest = min(FEWEST_DONORS, int(members.sum()))
        count = max(int((self.carriers & members).sum()) // 2, fewest)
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


def extend_pastes(pastes: Sequence[Paste], examples: Examples, is_new: np.ndarray) -> list[Paste]:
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
    return Repair(after <= max(HARMLESS_FLIP_RATE, before / 5), before, after)


@torch.no_grad()
def flip_rates(shortcut: Shortcut, models: Sequence[ModelBundle]) -> list[float]:
    """Per model, the share of other images that get the shortcut's class once it is pasted."""
    examples, flipped = shortcut.examples, []
    for owner, owned in shortcut.by_class():
        others = (~examples.has(owner) & ~owned.carriers).nonzero().flatten()
        sample = others[torch.randperm(len(others))[:FLIP_SAMPLE]]
        pasted = Pasted(examples, owned.pastes(sample, owner))
        for image in examples[sample].chunks(1):
            rows = np.intersect1d(image.in_tiles().rows, list(pasted.by_target))
            scores = (model.engine.scores_with(image, rows, pasted[rows][None]) for model in models)
            pairs = zip(models, scores, strict=True)
            flipped.append([model.decision.answers(x.numpy())[:, owner] for model, x in pairs])
    return np.concatenate(flipped, axis=1).mean(axis=1).tolist() if flipped else [0.0] * len(models)


def with_pastes(run: Run, pastes: Sequence[Paste]) -> Run:
    """Paste into the run's images. Embeddings stay the originals', which later images resemble."""
    if not pastes:
        return run
    data = run.data
    everything, backbone = data.everything, data.encoder.backbone
    pixels = Pasted(everything, pastes)
    inputs: Rows = pixels
    if backbone is not None:
        rows = np.array(sorted(pixels.by_target))
        features = data.features_of_pixels(pixels, rows)
        inputs = _Patched(everything.inputs, Mapped(features, backbone.whitening), rows)
    pasted = replace(everything, inputs=inputs, pixels=pixels)
    data = replace(data, everything=pasted, altered=data.altered.union(pixels.by_target))
    return replace(run, data=data, partition=run.partition.reading(pasted))


class Pasted:
    """Pixels with the pastes applied."""

    def __init__(self, examples: Examples, pastes: Sequence[Paste]) -> None:
        self._pixels = examples.pixels
        self.by_target: dict[int, list[Paste]] = {}  # In large images, all rows are tiles'.
        for target, donor, region in pastes:
            target, _ = examples.in_tile(target, region)
            paste = Paste(target, *examples.in_tile(donor, region))
            self.by_target.setdefault(target, []).append(paste)

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        images = self._pixels[rows].clone()
        for image, row in zip(images, rows.tolist(), strict=True):
            for _, donor, region in self.by_target.get(row, ()):
                place = region_index(region, image.shape[1:])
                image[place] = self._pixels[np.array([donor])][0][place]
        return images


@dataclass(frozen=True)
class _Patched:
    """Rows from one source, except some from another."""

    source: Rows
    patches: Rows
    patched: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        values, chosen = self.source[rows], np.isin(rows, self.patched)
        if chosen.any():
            values[torch.from_numpy(chosen)] = self.patches[rows[chosen]]
        return values
