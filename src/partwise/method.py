"""What a method implements. Training, storage and reports know a method through this alone.

A method's network takes *inputs*: images in [0, 1], or a frozen backbone's features of them.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.console import progress
from partwise.views import Figure

LONGEST_EMBEDDING = 1024

Region = tuple[float, float, float, float]  # left, top, right, bottom, as shares of the image
Schedule = Literal["one-cycle", "cosine", "plateau", "late-decay"]
# Given inputs, labels and the share of the stage that has passed, backpropagates and gives a loss.
Turn = Callable[[Tensor, Tensor, float], Tensor]


class Rows(Protocol):
    """Random access to one tensor per image of a data set."""

    def __getitem__(self, rows: np.ndarray, /) -> Tensor: ...


@dataclass(frozen=True)
class Examples:
    """Labelled images, read from disk a batch at a time."""

    inputs: Rows
    pixels: Rows
    encode: Callable[[Tensor], Tensor]  # from any pixels to inputs
    rows: np.ndarray
    labels: Tensor
    embeddings: Callable[[np.ndarray], np.ndarray] | None = None  # a backbone's, for some rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Tensor | np.ndarray | slice) -> "Examples":
        """A subset, by positions or by a mask."""
        positions = np.arange(len(self))[chosen.numpy() if isinstance(chosen, Tensor) else chosen]
        return replace(self, rows=self.rows[positions], labels=self.labels[positions])

    def read(self) -> Tensor:
        return self.inputs[self.rows]

    def batches(self, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        return ((chunk.read(), chunk.labels) for chunk in self.chunks(size))

    def chunks(self, size: int) -> Iterator["Examples"]:
        for start in range(0, len(self), size):
            chunk = slice(start, start + size)
            yield replace(self, rows=self.rows[chunk], labels=self.labels[chunk])

    def collect(
        self, size: int, compute: Callable[["Examples"], Sequence[Tensor]], title: str | None = None
    ) -> list[Tensor]:
        """Results with a row for each example, computed a chunk at a time.

        They are allocated once. Small tensors kept between large ones fragment the heap, which
        would then grow with every chunk.
        """
        columns: list[Tensor] = []
        with progress(title, len(self)) if title else nullcontext() as advance:
            for index, chunk in enumerate(self.chunks(size)):
                parts = compute(chunk)
                columns = columns or [one.new_empty(len(self), *one.shape[1:]) for one in parts]
                for column, part in zip(columns, parts, strict=True):
                    column[index * size : (index + 1) * size] = part
                if advance:
                    advance(len(chunk))
        return columns

    def sample(self, count: int) -> "Examples":
        """At most `count` of them, drawn at random."""
        return self[torch.randperm(len(self))[:count]]

    def sample_per_class(self, count: int) -> "Examples":
        """At most `count` of each class, drawn at random."""
        order = torch.randperm(len(self))
        labels = self.labels[order]
        return self[torch.cat([order[labels == label][:count] for label in labels.unique()])]

    def class_weights(self, classes: int, balance: float) -> Tensor:
        """At `balance` 0 every image weighs the same, and at 1 every class does."""
        return self.labels.bincount(minlength=classes).clamp_min(1).float() ** -balance

    def of_class(self, label: int) -> "Examples":
        return self[self.labels == label]


@dataclass(frozen=True)
class Facts:
    """What a recipe is chosen from."""

    images: int
    classes: int
    height: int
    width: int
    channels: int


@dataclass(frozen=True)
class Task:
    """What a network is built for."""

    classes: tuple[str, ...]
    image_size: tuple[int, int]
    input_shape: tuple[int, int, int]
    pretrained: bool  # whether inputs are a backbone's features


def shuffled_batches(labels: Tensor, steps: int) -> Sequence[Tensor]:
    # Even batches, because a last batch of one would be noise and would break batch norm.
    return torch.randperm(len(labels)).tensor_split(steps)


@dataclass(frozen=True)
class Stage:
    """Some epochs with one optimiser, whose learning rates are the schedule's peak.

    A batch follows the gradient of `loss`, which takes scores and labels. A stage that needs more
    gives `turns` instead, and the optimiser steps after each of them.
    All that the hooks change must be in the network's `state_dict`, or resuming would lose it.
    """

    epochs: int
    batch_size: int
    optimizer: torch.optim.Optimizer
    schedule: Schedule
    loss: Callable[[Tensor, Tensor], Tensor]
    turns: Sequence[Turn] = ()
    batches: Callable[[Tensor, int], Sequence[Tensor]] = shuffled_batches
    augment: Callable[[Tensor, int], Tensor] = lambda inputs, _epoch: inputs
    before: Callable[[], None] = lambda: None
    after_step: Callable[[], None] = lambda: None
    after_epoch: Callable[[int], None] = lambda _epoch: None


class Learner(Protocol):
    """A network, from inputs to scores, and the way to train it."""

    @property
    def network(self) -> nn.Module: ...

    def start(self, examples: Examples) -> None:
        """Initialise from the data. A resumed run skips this."""

    def stages(self, examples: Examples) -> Sequence[Stage]: ...


@dataclass(frozen=True)
class Term:
    """One part's share of the gap between two classes."""

    id: int
    kind: str
    value: float
    contribution: float
    region: Region | None


def as_embedding(features: Tensor) -> Tensor:
    """A map of features (N × D × H × W), averaged over blocks until it is short, and flattened."""
    _, depth, height, width = features.shape
    block = math.ceil(math.sqrt(depth * height * width / LONGEST_EMBEDDING))
    return F.avg_pool2d(features, (min(block, height), min(block, width))).flatten(1)


class Reading(Protocol):
    """One image as a trained network saw it."""

    @property
    def scores(self) -> Tensor: ...

    @property
    def embedding(self) -> Tensor:
        """As `Classifier.assess` gives it."""

    def terms(self, label: int, rival: int) -> list[Term]:
        """Terms that sum to `scores[label] - scores[rival]`."""

    def figures(self, pixels: Tensor, label: int, rival: int) -> list[Figure]: ...


class Account(NamedTuple):
    """A batch's explanations against the runners-up, as tensors."""

    scores: Tensor
    embeddings: Tensor
    contributions: Tensor  # N × K
    regions: Tensor | None  # N × K × 4, with zeros for a part that isn't present


def best_two(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's label and runner-up. Of equal scores, the first wins."""
    labels = scores.argmax(1, keepdim=True)
    return labels[:, 0], scores.scatter(1, labels, -torch.inf).argmax(1)


@dataclass(frozen=True)
class Review:
    """A method's own part of the report."""

    figures: Sequence[Figure]
    warnings: Sequence[str] = ()


class Classifier(Protocol):
    """A trained network. Its K parts are what its explanations speak of."""

    @property
    def module(self) -> nn.Module:
        """From inputs to scores, for inference."""

    @property
    def network(self) -> nn.Module:
        """The same as it was trained, for researchers."""

    @property
    def ids(self) -> Sequence[int]: ...

    def default_names(self) -> list[str]: ...

    def pictures(self) -> Tensor | None:
        """The parts themselves (K × channels × h × w), if they are pictures."""

    def plans(self) -> tuple[Tensor, Tensor] | None:
        """How far each class relies on each part being present, and absent: both C × K."""

    def spans(self) -> Tensor | None:
        """For parts that are scales and so have no plans: the two ends of each, K × 2."""

    def read(self, inputs: Tensor) -> Sequence[Reading]: ...

    def account(self, inputs: Tensor) -> Account:
        """What `read` gives, in operations that can be exported."""

    def assess(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Scores, and embeddings (N × D) in which similar images have a high cosine."""

    def certify(self, inputs: Tensor) -> Tensor | None:
        """L2 radii (N) within which the labels can't change, if this network can prove any."""

    def locate(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Each part's strongest value (N × K) and its region (N × K × 4)."""

    def review(
        self, training: Examples, unseen: Examples, learner: Learner | None, *, show_images: bool
    ) -> Review:
        """With or without any of the examples' images. An edited model has no learner."""


@dataclass(frozen=True)
class Finetuning:
    """How a backbone's last blocks train."""

    blocks: int
    epochs: int
    rate: float
    flip: bool


class Recipe(Protocol):
    """A frozen dataclass of settings. Besides these, a method has its own."""

    @property
    def name(self) -> str: ...
    @property
    def backbone(self) -> str | None: ...
    @property
    def whiten(self) -> bool: ...
    @property
    def finetuning(self) -> Finetuning | None: ...
    @property
    def image_size(self) -> tuple[int, int]: ...
    @property
    def epochs(self) -> int: ...
    @property
    def folds(self) -> int: ...
    @property
    def validation_share(self) -> float: ...

    def describe(self) -> str:
        """One line for the user."""


@dataclass(frozen=True)
class Wishes:
    """What the user asked for. The method fills in the rest."""

    recipe: str | None
    backbone: str | None  # "none" asks for training from scratch
    image_size: tuple[int, int] | None
    settings: Mapping[str, Any]
    finetune: bool = False


class Method(Protocol):
    title: str
    part: str  # what it calls one of its parts

    def choose_recipe(self, facts: Facts, wishes: Wishes) -> Recipe: ...

    def parse_recipe(self, stored: Mapping[str, Any]) -> Recipe: ...

    def learner(self, recipe: Any, task: Task) -> Learner:
        """An untrained network. Raises InputError if the recipe can't work on this task."""

    def black_box(self, recipe: Any, task: Task) -> tuple[str, Learner]:
        """The baseline to train from scratch beside it, and that baseline's name."""

    def weights(self, learner: Any) -> dict[str, Tensor]:
        """All that `restore` needs from a trained learner."""

    def restore(self, recipe: Any, task: Task, weights: Mapping[str, Tensor]) -> Classifier: ...
