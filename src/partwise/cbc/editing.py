"""Changing a trained CBC by hand, and refitting its reasoning afterwards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.cbc import upkeep
from partwise.cbc.classifier import TrainedCBC
from partwise.cbc.learner import build_loss
from partwise.cbc.method import COMPONENT_DIMENSION, CBCMethod
from partwise.cbc.network import pool
from partwise.cbc.reasoning import Reasoning
from partwise.cbc.settings import Recipe
from partwise.method import Examples, Region, Stage, Task

# What a class's reasoning on a component can be held at, as the parameters a and b.
STATES = {"present": (1.0, 0.0), "absent": (0.0, 1.0), "indefinite": (0.0, 0.0)}
FREE = -1
DUPLICATE_FROM = 0.9
REFIT_IMAGES = 10_000
REFIT_STEPS = 300
REFIT_RATE = 0.01

_DIMENSION = {**COMPONENT_DIMENSION, "ids": 0, "held": 1}


@dataclass(frozen=True)
class Draft:
    """A CBC's tensors while it is edited. Each method gives a new draft, and takes positions.

    `held` (C × K) is FREE, or the position in STATES at which the reasoning is held.
    """

    recipe: Recipe
    task: Task
    tensors: Mapping[str, Tensor]

    @classmethod
    def of(cls, recipe: Recipe, task: Task, weights: Mapping[str, Tensor]) -> "Draft":
        held = torch.full(weights["reasoning.allowed"].shape, FREE)
        return cls(recipe, task, {"held": held, **weights})

    @property
    def ids(self) -> list[int]:
        return [int(part) for part in self.tensors["ids"]]

    @property
    def pinned(self) -> Tensor:
        """The components that some class is held to use."""
        held = self.tensors["held"]
        return ((held != FREE) & (held != list(STATES).index("indefinite"))).any(0)

    def restore(self) -> TrainedCBC:
        return CBCMethod().restore(self.recipe, self.task, self.tensors)

    def likeness(self, other: "Draft") -> Tensor:
        """The cosine between each of this draft's components and each of another's."""
        own, theirs = (_units(one.tensors["components.values"]) for one in (self, other))
        return own @ theirs.T

    def changed(self, **tensors: Tensor) -> "Draft":
        return replace(self, tensors={**self.tensors, **tensors})

    def only(self, positions: Sequence[int]) -> "Draft":
        chosen = torch.tensor(positions, dtype=torch.long)
        names = self.tensors.keys() & _DIMENSION.keys()
        return self.changed(
            **{n: self.tensors[n].index_select(_DIMENSION[n], chosen) for n in names}
        )

    def without(self, positions: Sequence[int]) -> "Draft":
        return self.only([at for at in range(len(self.ids)) if at not in positions])

    def hold(self, label: int, position: int, state: str) -> "Draft":
        """`free` lets the reasoning train again."""
        names = ("held", "reasoning.a", "reasoning.b", "reasoning.allowed")
        held, a, b, allowed = copies = [self.tensors[name].clone() for name in names]
        held[label, position], allowed[label, position] = FREE, True
        if state in STATES:
            held[label, position] = list(STATES).index(state)
            a[label, :, position], b[label, :, position] = STATES[state]
        return self.changed(**dict(zip(names, copies, strict=True)))

    def add(self, values: Tensor, part: int) -> "Draft":
        """A last component, over which no class reasons yet."""
        grown = self.only([*range(len(self.ids)), 0])
        grown.tensors["components.values"][-1], grown.tensors["ids"][-1] = values, part
        grown.tensors["held"][:, -1], grown.tensors["reasoning.allowed"][:, -1] = FREE, True
        grown.tensors["reasoning.a"][:, :, -1] = grown.tensors["reasoning.b"][:, :, -1] = 0
        return grown

    @torch.no_grad()
    def keep(self, count: int) -> "Draft":
        """Each class's most important component, then each one's second, and so on."""
        importance = self.restore().network.reasoning.importance()
        ranks = importance.argsort(dim=1, descending=True, stable=True).argsort(dim=1)
        turns = (ranks - importance / 2).masked_fill(importance == 0, torch.inf).amin(0)
        order = turns.masked_fill(self.pinned, -1).argsort(stable=True)
        return self.only(sorted(order[:count].tolist()))

    @torch.no_grad()
    def merge(self) -> "Draft":
        """Of components that are nearly the same, the most important takes on the others' work."""
        network = self.restore().network
        units, pinned = _units(network.component_features()), self.pinned
        a, b, allowed = network.reasoning.a, network.reasoning.b, network.reasoning.allowed
        merit = network.reasoning.importance().sum(0).masked_fill(pinned, torch.inf)
        kept: list[int] = []
        for position in merit.argsort(descending=True, stable=True).tolist():
            twins = list(compress(kept, units[kept] @ units[position] >= DUPLICATE_FROM))
            if not twins or pinned[position]:
                kept.append(position)
                continue
            for parameter in (a, b):
                parameter[:, :, twins[0]].add_(parameter[:, :, position]).clamp_(0, 1)
            allowed[:, twins[0]] |= allowed[:, position]
        return self.changed(**network.state_dict()).only(sorted(kept))

    @torch.no_grad()
    def cut_out(self, pixels: Tensor, inputs: Tensor, region: Region) -> Tensor:
        """A region of one image, as a component's values."""
        trained = self.restore()
        network, geometry = trained.network, trained.geometry
        if network.components.space == "input":
            source, size = network.prepare(pixels[None]), geometry.component_pixels
        else:
            source, size = network.features(inputs[None]), geometry.component_cells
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
        height, width = geometry.component_pixels if is_picture else geometry.component_cells
        step = round(geometry.stride[0]) if is_picture else 1
        for inputs, labels in _sample(examples, self.task).batches(32):
            features = network.features(inputs)
            maps = network.detection.similarity(features, trained.module.component_features)
            similarity, where = maps.flatten(2).max(2)
            strangers = present[labels] < present.amax(0) / 2
            found, images = similarity.masked_fill(strangers, -torch.inf).max(0)
            source = network.prepare(inputs) if is_picture else features
            for part in (found > best).nonzero().flatten().tolist():
                y, x = (step * i for i in divmod(int(where[images[part], part]), maps.shape[3]))
                values[part] = source[images[part], :, y : y + height, x : x + width]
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
        return self.changed(**{n: one.where(chosen, self.tensors[n]) for n, one in fitted.items()})

    @torch.no_grad()
    def refit(self, examples: Examples) -> tuple["ReasoningRefit", Examples]:
        """A learner for the reasoning alone, and the detections that it learns from."""
        trained, sample = self.restore(), _sample(examples, self.task)
        detect, pooling = trained.module.detect, trained.network.pooling
        (detections,) = sample.collect(32, lambda batch: pool(detect(batch.read()), pooling)[:1])
        detected = replace(sample, inputs=detections, rows=np.arange(len(sample)))
        return ReasoningRefit(self, trained.network.reasoning), detected


class ReasoningRefit:
    def __init__(self, draft: Draft, reasoning: Reasoning) -> None:
        self.draft, self.network = draft, reasoning

    def start(self, examples: Examples) -> None:
        """A class that has lost all its components starts by denying the others'."""
        with torch.no_grad():
            bereft = self.network.importance().sum(1) == 0
            self.network.allowed[bereft], self.network.b[bereft] = True, 0.5
        self._project()

    def stages(self, examples: Examples) -> Sequence[Stage]:
        recipe, reasoning = self.draft.recipe, self.network
        weights = examples.class_weights(len(reasoning.a), recipe.balance)
        trainable = [one for one in reasoning.parameters() if one.requires_grad]
        stage = Stage(
            epochs=max(1, min(20, round(REFIT_STEPS * 64 / len(examples)))),
            batch_size=64,
            optimizer=torch.optim.Adam(trainable, REFIT_RATE),
            schedule="cosine",
            loss=build_loss(recipe.loss, recipe.margins[-1], recipe, weights),
            after_step=self._project,
        )
        return [stage]

    def result(self) -> Draft:
        return self.draft.changed(**self.network.state_dict(prefix="reasoning."))

    @torch.no_grad()
    def _project(self) -> None:
        reasoning, held = self.network, self.draft.tensors["held"][:, None, :, None, None]
        reasoning.project_()
        for index, (a, b) in enumerate(STATES.values()):
            reasoning.a.masked_fill_(held == index, a)
            reasoning.b.masked_fill_(held == index, b)


def _sample(examples: Examples, task: Task) -> Examples:
    return examples.sample_per_class(max(10, REFIT_IMAGES // len(task.classes)))


def _units(components: Tensor) -> Tensor:
    return F.normalize(components.flatten(1))


def _span(start: float, end: float, side: int) -> slice:
    """The cells whose centres lie in a stretch, or else the one that holds its middle."""
    first, last = round(start * side), round(end * side)
    middle = min(int((start + end) / 2 * side), side - 1)
    return slice(first, last) if last > first else slice(middle, middle + 1)
