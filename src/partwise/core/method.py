"""What a method implements. Code outside a method's folder knows it only by these protocols."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from torch import Tensor

from partwise.core.classifier import Classifier, Region
from partwise.core.examples import Examples
from partwise.core.learner import Learner

Weights = Mapping[str, Tensor]
STATES = ("present", "absent", "indefinite")  # at which a class's reasoning can be held
MOST_CONCEPTS = 64  # by default


@dataclass(frozen=True)
class DataProfile:
    """What a recipe is chosen from."""

    images: int
    classes: int
    height: int
    width: int
    channels: int
    multi_label: bool = False
    has_normal_class: bool = False
    has_marks: bool = False  # on some training images
    is_tiled: bool = False


@dataclass(frozen=True)
class Task:
    """What a network is built for."""

    classes: tuple[str, ...]
    image_size: tuple[int, int]
    input_shape: tuple[int, int, int]
    pretrained: bool  # whether inputs are a backbone's features
    multi_label: bool = False  # whether each class is a yes or no of its own
    normal: str | None = None  # the class that the user called so
    is_tiled: bool = False  # whether the sizes are a tile's, and an image has any number of them
    locator: Weights = field(default_factory=dict, compare=False)  # of the shared parts, if any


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


def reads_residuals(recipe: Recipe) -> bool:
    """Whether its network gets how each cell differs from normal, in place of the cell."""
    return getattr(recipe, "on_residuals", False)


def has_epochs(recipe: Recipe) -> bool:
    """False if its network is fitted outright, so that `epochs` and the like have no effect."""
    return getattr(recipe, "has_epochs", True)


@dataclass(frozen=True)
class RecipeOptions:
    """What the user asked for. The method fills in the rest."""

    recipe: str | None
    backbone: str | None  # "none" asks for training from scratch
    image_size: tuple[int, int] | None
    settings: Mapping[str, Any]
    finetune: bool = False


class Method(Protocol):
    title: str
    part: str  # what it calls one of its parts

    def choose_recipe(self, profile: DataProfile, options: RecipeOptions) -> Recipe: ...

    def parse_recipe(self, stored: Mapping[str, Any]) -> Recipe: ...

    def learner(self, recipe: Any, task: Task) -> Learner:
        """An untrained network. Raises InputError if the recipe can't work on this task."""

    def weights(self, learner: Any) -> dict[str, Tensor]:
        """All that `restore` needs from a trained learner."""

    def restore(self, recipe: Any, task: Task, weights: Weights) -> Classifier: ...


@runtime_checkable
class TakesSeveralLabels(Protocol):
    """A method that takes a `multi_label` task. Its classifier's contributions are then N × C × K,
    and sum to each score less ½."""

    takes_several_labels: bool


@runtime_checkable
class SharesParts(Protocol):
    """A method with a recipe for shared parts. Its setting `shared_parts` is their number."""

    parts_recipe: str


@runtime_checkable
class FindsConcepts(Protocol):
    """A method whose network can be sized only once it has seen the training images."""

    def find_concepts(
        self, recipe: Any, task: Task, training: Examples, clusters: np.ndarray
    ) -> Any:
        """`clusters` are indexed by rows, and join copies and photographs of one object."""

    def learner(self, recipe: Any, task: Task, found: Any = None) -> Learner: ...


@runtime_checkable
class Comparable(Protocol):
    def black_box(self, recipe: Any, task: Task) -> tuple[str, Learner]:
        """The baseline to train from scratch beside the method, and that baseline's name."""


@runtime_checkable
class Refinable(Protocol):
    def refine(
        self,
        recipe: Any,
        task: Task,
        fits: Sequence[Weights],
        training: Examples,
        unseen: Sequence[Examples],
    ) -> list[Weights]:
        """Adjust `fits`: the final one, then each fold's. `unseen` are the validation images."""


@dataclass(frozen=True)
class Start:
    """Weights that were trained for an earlier `task`, whose classes are matched by name."""

    task: Task
    weights: Weights
    next_id: int
    share: float  # of the recipe's epochs that are to be run


@runtime_checkable
class Continuable(Protocol):
    def continued(self, recipe: Any, task: Task, start: Start) -> Learner:
        """A learner whose parts keep their ids."""

    def likeness(self, old: Weights, new: Weights) -> dict[int, float]:
        """For each part that both have, by id: how alike it is in the two, up to 1."""


class Drawn(NamedTuple):
    """A box on an image, from which a class gains a part."""

    label: int
    pixels: Tensor
    region: Region


@dataclass(frozen=True)
class PartChanges:
    """Parts are ids, and classes are indices. Those that the user has `named` are to stay."""

    bans: Sequence[int] = ()
    holds: Sequence[tuple[int, int, str]] = ()
    additions: Sequence[Drawn] = ()
    keep: int | None = None
    merge: bool = False
    anchor: bool = False
    named: Sequence[int] = ()

    def __bool__(self) -> bool:
        return any((self.bans, self.holds, self.additions, self.keep, self.merge, self.anchor))


class Reshaping(Protocol):
    def apply(
        self, weights: Weights, examples: Examples, *, is_retrained: bool, is_fold: bool
    ) -> Weights:
        """Change the edited model's own weights, a fold's, or those of a fresh fit."""


@runtime_checkable
class Editable(Protocol):
    """A method whose parts can be banned, held, added, merged and pruned."""

    def holds(self, recipe: Any, task: Task, weights: Weights) -> list[tuple[int, int, str]]:
        """Those in force, as in `PartChanges`."""

    def reshaping(
        self,
        recipe: Any,
        task: Task,
        weights: Weights,
        changes: PartChanges,
        next_id: int,
        fit: Callable[[Learner, Examples], object],
    ) -> Reshaping: ...
