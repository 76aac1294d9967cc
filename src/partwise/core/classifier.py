"""A trained network, and the optional protocols by which it states what else it can do.

It takes *inputs*: images in [0, 1], or a frozen backbone's features of them.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.core.examples import Examples
from partwise.core.figures import ComponentPreview, Figure
from partwise.core.learner import Learner
from partwise.core.notices import Notice
from partwise.core.results import Bias
from partwise.core.tiles import Region as Region

LONGEST_EMBEDDING = 1024

Choice = Callable[[Tensor], tuple[Tensor, Tensor]]  # from scores to labels and their rivals


class Terms(NamedTuple):
    """A batch's gaps between labels and rivals, split over the K parts."""

    scores: Tensor  # N × C
    embeddings: Tensor  # N × D
    contributions: Tensor  # N × K
    values: Tensor  # N × K
    kinds: Tensor  # N × K, each a `Kind`
    regions: Tensor | None  # N × K × 4, with zeros for a part that has no place
    heat: Tensor | None = None  # N × H × W: how unusual each cell is, from 0 to 1
    heat_labels: Tensor | None = None  # N × H × W: the class that a defect at each cell would get
    places: Tensor | None = None  # N × K × 4: where each part is strongest, even if it has no box


class Classifier(Protocol):
    """Its K parts are what its explanations speak of."""

    @property
    def module(self) -> nn.Module:
        """From inputs to scores, for inference."""

    @property
    def network(self) -> nn.Module:
        """The same as it was trained, for researchers."""

    def previews(self) -> list[ComponentPreview]:
        """The parts under their default names, without training crops."""

    def assess(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Scores, and embeddings (N × D) in which similar images have a high cosine."""

    def explain(self, inputs: Tensor, choose: Choice, dtype: torch.dtype) -> Terms:
        """Contributions are summed in `dtype`. To be exported, it must not branch on a value."""

    def locate(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Each part's strongest value (N × K) and its region (N × K × 4)."""


@runtime_checkable
class Poolable(Classifier, Protocol):
    """Its scores follow from its terms' `values`, each a maximum that is found at its `places`."""

    def explain_after(
        self, before: Tensor, inputs: Tensor, choose: Choice, dtype: torch.dtype
    ) -> Terms:
        """`explain` for images of which the inputs are one tile. The others had values `before`."""


@runtime_checkable
class Illustrated(Protocol):
    def figures(self, inputs: Tensor, pixels: Tensor, label: int, rival: int) -> list[Figure]:
        """The method's own pictures of one image."""

    def diagnose(
        self,
        training: Examples,
        unseen: Examples,
        learner: Learner | None,
        *,
        show_images: bool,
        columns: Mapping[str, Sequence[str]],
    ) -> tuple[list[Figure], list[Notice]]:
        """The method's own part of the report. An edited model has no learner.

        `columns` are the extra ones of the user's table, indexed by examples' rows.
        """


@runtime_checkable
class Reasoned(Protocol):
    def plans(self) -> tuple[Tensor, Tensor]:
        """How far each class relies on each part being present, and absent: both C × K."""


@runtime_checkable
class Divisible(Reasoned, Protocol):
    def only(self, positions: Tensor) -> Classifier:
        """One that locates only the parts at these positions, and costs only as much as they do."""


@runtime_checkable
class Localising(Protocol):
    def presence(self, inputs: Tensor) -> Tensor | None:
        """At each cell, the strongest part that each class needs: N × C × H × W, from 0 to 1.

        None if the parts are no single cells of the inputs.
        """


@runtime_checkable
class Sighted(Protocol):
    def clarity(self, inputs: Tensor) -> Tensor:
        """How plainly each part's region shows what it should (N × K), where 1 is usual."""


@runtime_checkable
class Certifiable(Protocol):
    def certify(self, inputs: Tensor, dtype: torch.dtype = torch.float64) -> Tensor:
        """L2 radii (N) within which the labels can't change, computed in `dtype`."""


@runtime_checkable
class Generative(Protocol):
    """It splits an image into concepts (N × K) and a residual, and draws images from those."""

    shows_drawings: bool  # If they are blurs, pages show real images in their place.

    def encode(self, pixels: Tensor, inputs: Tensor, /) -> tuple[Tensor, Tensor]: ...

    def draw(self, concepts: Tensor, residuals: Tensor) -> Tensor: ...

    def sample(self, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Random concepts and residuals for images of these classes."""

    def nearest_class(self, concepts: Tensor) -> Tensor: ...


@runtime_checkable
class BiasChecked(Protocol):
    def check_bias(self, examples: Examples, columns: Mapping[str, Sequence[str]]) -> list[Bias]:
        """Which properties travel with the concepts. `columns` are indexed by examples' rows."""


def unwrapped(classifier: Classifier) -> Classifier:
    """The method's own, which tiles and thresholds keep as `inner`. Only it can reason or draw."""
    inner = getattr(classifier, "inner", None)
    return unwrapped(inner) if inner else classifier


def shows_drawings(classifier: Classifier) -> bool:
    inner = unwrapped(classifier)
    return isinstance(inner, Generative) and inner.shows_drawings


def best_two(scores: Tensor, against: int | None = None) -> tuple[Tensor, Tensor]:
    """Each row's label and rival: `against`, unless that is the label. The first of equals wins."""
    labels = scores.argmax(1)
    is_label = labels[:, None] == torch.arange(scores.shape[1], device=scores.device)
    rivals = scores.masked_fill(is_label, -torch.inf).argmax(1)
    return labels, rivals if against is None else rivals.where(labels == against, against)


def as_embedding(features: Tensor) -> Tensor:
    """A map of features (N × D × H × W), averaged over blocks until it is short, and flattened."""
    _, depth, height, width = features.shape
    block = math.ceil(math.sqrt(depth * height * width / LONGEST_EMBEDDING))
    return F.avg_pool2d(features, (min(block, height), min(block, width))).flatten(1)
