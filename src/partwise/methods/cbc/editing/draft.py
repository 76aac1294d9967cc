"""Changing a trained CBC by hand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.classifier import Region
from partwise.core.examples import Examples
from partwise.core.method import STATES, Task
from partwise.methods.cbc.classifier import TrainedCBC, restore
from partwise.methods.cbc.nn.parts import FREE_PATCH
from partwise.methods.cbc.nn.subsets import COMPONENT_DIMENSION
from partwise.methods.cbc.recipes.settings import CBCRecipe
from partwise.methods.cbc.training import upkeep

# The parameters a and b in each state.
HELD_AT = dict(zip(STATES, ((1.0, 0.0), (0.0, 1.0), (0.0, 0.0)), strict=True))
FREE = -1
DUPLICATE_FROM = 0.9
SAMPLE_IMAGES = 10_000

_DIMENSION = {**COMPONENT_DIMENSION, "ids": 0, "held": 1, "whole_image": 0}


@dataclass(frozen=True)
class Draft:
    """A CBC's tensors while it is edited. Methods take positions, not ids, and give a new draft.

    The tensor `held` (C × K) is FREE, or the index in STATES of the state that the user fixed.
    """

    recipe: CBCRecipe
    task: Task
    tensors: Mapping[str, Tensor]

    @classmethod
    def of(cls, recipe: CBCRecipe, task: Task, weights: Mapping[str, Tensor]) -> "Draft":
        held = torch.full(weights["reasoning.allowed"].shape, FREE)
        return cls(recipe, task, {"held": held, **weights})

    @property
    def ids(self) -> list[int]:
        return [int(part) for part in self.tensors["ids"]]

    @property
    def parts(self) -> Tensor:
        """Each component's shared part, or FREE_PATCH."""
        return self.tensors.get("detection.parts", torch.full_like(self.tensors["ids"], FREE_PATCH))

    @property
    def pinned(self) -> Tensor:
        """A mask of the components that some class is held to need present or absent."""
        held = self.tensors["held"]
        return ((held != FREE) & (held != STATES.index("indefinite"))).any(0)

    @property
    def holds(self) -> list[tuple[int, int, str]]:
        """Each as a class, a component's id and a state."""
        held, ids = self.tensors["held"], self.ids
        places = (held != FREE).nonzero().tolist()
        return [(label, ids[at], STATES[int(held[label, at])]) for label, at in places]

    def restore(self) -> TrainedCBC:
        return restore(self.recipe, self.task, self.tensors)

    def sample(self, examples: Examples) -> Examples:
        return examples.sample_per_class(max(10, SAMPLE_IMAGES // len(self.task.classes)))

    def likeness(self, other: "Draft") -> Tensor:
        """The cosine between each of this draft's components and each of another's.

        Looks of different shared parts are never alike.
        """
        name = "components.values"
        cosines = _units(self.tensors[name]) @ _units(other.tensors[name]).T
        return cosines.where(self.parts[:, None] == other.parts, -1)

    def changed(self, **tensors: Tensor) -> "Draft":
        return replace(self, tensors={**self.tensors, **tensors})

    def only(self, positions: Sequence[int]) -> "Draft":
        chosen = torch.tensor(positions, dtype=torch.long)
        names = self.tensors.keys() & _DIMENSION.keys()
        kept = {name: self.tensors[name].index_select(_DIMENSION[name], chosen) for name in names}
        return self.changed(**kept)

    def without(self, positions: Sequence[int]) -> "Draft":
        return self.only([at for at in range(len(self.ids)) if at not in positions])

    def joined(self, other: "Draft") -> "Draft":
        """With another's components at the end, and the reasoning over them."""
        theirs = {"whole_image": torch.zeros(len(other.ids), dtype=torch.bool), **other.tensors}
        names = self.tensors.keys() & _DIMENSION.keys()
        both = {n: torch.cat([self.tensors[n], theirs[n]], _DIMENSION[n]) for n in names}
        return self.changed(**both)

    def hold(self, label: int, position: int, state: str) -> "Draft":
        """Fix a class's reasoning over a component at `state`, or release it with "free"."""
        names = ("held", "reasoning.a", "reasoning.b", "reasoning.allowed")
        held, a, b, allowed = copies = [self.tensors[name].clone() for name in names]
        held[label, position], allowed[label, position] = FREE, True
        if state in STATES:
            held[label, position] = STATES.index(state)
            a[label, :, position], b[label, :, position] = HELD_AT[state]
        return self.changed(**dict(zip(names, copies, strict=True)))

    def add(self, values: Tensor, part: int) -> "Draft":
        """A last component, over which no class reasons yet."""
        grown = self.only([*range(len(self.ids)), 0])
        grown.tensors["components.values"][-1], grown.tensors["ids"][-1] = values, part
        grown.tensors["held"][:, -1], grown.tensors["reasoning.allowed"][:, -1] = FREE, True
        grown.tensors["reasoning.a"][:, :, -1] = grown.tensors["reasoning.b"][:, :, -1] = 0
        if "whole_image" in grown.tensors:
            grown.tensors["whole_image"][-1] = False
        if "detection.parts" in grown.tensors:
            grown.tensors["detection.parts"][-1] = FREE_PATCH
        return grown

    @torch.no_grad()
    def keep(self, count: int, named: Sequence[int]) -> "Draft":
        """Keep `count` components: held and named ones, then each class's best, its second, etc.

        A held or named component counts as the best of each class that uses it.
        """
        importance, precedence = self.restore().network.reasoning.importance(), self._rank(named)
        priority = (importance + precedence) * (importance > 0)
        ranks = priority.argsort(dim=1, descending=True, stable=True).argsort(dim=1)
        turns = (ranks - importance / 2).masked_fill(importance == 0, torch.inf).amin(0)
        order = turns.argsort(stable=True)
        order = order[precedence[order].argsort(descending=True, stable=True)]
        return self.only(sorted(order[:count].tolist()))

    @torch.no_grad()
    def merge(self, named: Sequence[int]) -> "Draft":
        """Merge each group of near-duplicate components into its most important member."""
        network = self.restore().network
        units, stays = _units(network.component_features()), self._rank(named) > 0
        alike = (units @ units.T >= DUPLICATE_FROM) & (self.parts[:, None] == self.parts)
        a, b, allowed = network.reasoning.a, network.reasoning.b, network.reasoning.allowed
        priority = network.reasoning.importance().sum(0).masked_fill(stays, torch.inf)
        kept: list[int] = []
        for position in priority.argsort(descending=True, stable=True).tolist():
            duplicates = list(compress(kept, alike[position, kept]))
            if not duplicates or stays[position]:
                kept.append(position)
                continue
            for parameter in (a, b):
                parameter[:, :, duplicates[0]].add_(parameter[:, :, position]).clamp_(0, 1)
            allowed[:, duplicates[0]] |= allowed[:, position]
        return self.changed(**network.state_dict()).only(sorted(kept))

    @torch.no_grad()
    def cut_out(self, pixels: Tensor, inputs: Tensor, region: Region) -> Tensor:
        """A region of one image, as a component's values."""
        trained = self.restore()
        network, geometry = trained.network, trained.geometry
        if network.components.space == "input":
            source, size = network.prepare(pixels[None]), geometry.grid.window
        else:
            source = network.detection.compared(network.features(inputs[None]), None)
            size = geometry.component_cells
        height, width = source.shape[2:]
        left, top, right, bottom = region
        cut = source[:, :, _span(top, bottom, height), _span(left, right, width)]
        values = F.interpolate(cut, size, mode="bilinear", antialias=True)[0]
        return values / values.norm().clamp_min(1e-6) if network.components.unit_norm else values

    @torch.no_grad()
    def anchor(self, examples: Examples) -> "Draft":
        """Replace each component by the training patch that is most like it, in its own class."""
        trained = self.restore()
        network, geometry = trained.network, trained.geometry
        present, _ = trained.plans()
        values, best = network.components.values.clone(), torch.full((len(self.ids),), -torch.inf)
        is_picture = network.components.space == "input"
        height, width = geometry.grid.window if is_picture else geometry.component_cells
        step = round(geometry.grid.stride[0]) if is_picture else 1
        for inputs, labels in self.sample(examples).focused().batches(32):
            features = network.features(inputs)
            maps = network.detection.similarity(features, trained.module.component_features)
            similarity, where = maps.flatten(2).max(2)
            need = (labels[..., None] * present).amax(1) if labels.ndim == 2 else present[labels]
            other_class = need < present.amax(0) / 2
            found, images = similarity.masked_fill(other_class, -torch.inf).max(0)
            sources = network.prepare(inputs) if is_picture else features
            for part in (found > best).nonzero().flatten().tolist():
                y, x = (step * i for i in divmod(int(where[images[part], part]), maps.shape[3]))
                source = network.detection.compared(sources[images[part], None], part)
                values[part] = source[0, :, y : y + height, x : x + width]
            best = best.maximum(found)
        network.components.values.copy_(values)
        network.components.project_()
        return self.changed(**network.state_dict())

    @torch.no_grad()
    def centred(self, examples: Examples, positions: Sequence[int]) -> "Draft":
        """Fit the detection curves of components that are new or have moved."""
        network = self.restore().network
        upkeep.centre_detection(network, examples)
        chosen = torch.isin(torch.arange(len(self.ids)), torch.tensor(positions))
        fitted = network.detection.state_dict(prefix="detection.")
        names = fitted.keys() & COMPONENT_DIMENSION.keys()
        return self.changed(
            **{name: fitted[name].where(chosen, self.tensors[name]) for name in names}
        )

    def _rank(self, named: Sequence[int]) -> Tensor:
        """2 for a component that is held, 1 for one that is only named, and 0 for the rest."""
        is_named = torch.tensor([at in named for at in range(len(self.ids))])
        return torch.where(self.pinned, 2, is_named.long())


def _units(components: Tensor) -> Tensor:
    return F.normalize(components.flatten(1))


def _span(start: float, end: float, side: int) -> slice:
    """The cells whose centres lie in a stretch, or else the one that holds its middle."""
    first, last = round(start * side), round(end * side)
    middle = min(int((start + end) / 2 * side), side - 1)
    return slice(first, last) if last > first else slice(middle, middle + 1)
