"""What a model computed for a batch of images, whatever it was run with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Any, Protocol, Self

import numpy as np
from PIL.Image import Image

from partwise.data.picture import Picture, ValueRange

PIXELS_PER_BATCH = 8 * 224 * 224
MOST_PER_BATCH = 256
ACCELERATED_BATCHES = 8  # A GPU needs more work at once to be busy.


class Kind(IntEnum):
    """What a part is in one explanation."""

    UNUSED = 0  # neither class reasons over it
    PRESENT = 1
    ABSENT = 2
    CONCEPT = 3
    UNUSUAL = 4  # a region unlike every normal image
    THRESHOLD = 5


@dataclass(frozen=True)
class Outputs:
    """One row for each image. The last six are there only if it was explained."""

    scores: np.ndarray  # N × C
    familiarity: np.ndarray
    radii: np.ndarray | None = None  # of a certified model
    contributions: np.ndarray | None = None  # N × K, to the gap between the label and its rival
    values: np.ndarray | None = None  # N × K
    kinds: np.ndarray | None = None  # N × K
    boxes: np.ndarray | None = None  # N × K × 4, in the user's pixels, or zeros
    heat: np.ndarray | None = None  # N × H × W: how unusual each cell is
    inputs: np.ndarray | None = None  # the classifier's, from which it draws its figures

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return replace(self, **{name: one[rows] for name, one in self._arrays().items()})

    @property
    def first_heat(self) -> np.ndarray | None:
        return None if self.heat is None else self.heat[0]

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """From those arrays that are named as a field. Parts without a place may lack boxes."""
        found = {one.name: arrays[one.name] for one in fields(cls) if one.name in arrays}
        if "contributions" in found:
            found.setdefault("boxes", np.zeros((*found["contributions"].shape, 4), np.int64))
        return cls(**found)

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        names = batches[0]._arrays()
        return cls(**{n: np.concatenate([getattr(one, n) for one in batches]) for n in names})

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: one for name, one in vars(self).items() if one is not None}


@dataclass(frozen=True)
class InputImage:
    """An image that is ready for a runtime."""

    path: str | None
    size: tuple[int, int]  # width and height of the user's upright image
    pixels: Any
    display: Image | None = None


class Peers(Protocol):
    """The processes that answer one list of images together, as one of them sees them."""

    @property
    def rank(self) -> int: ...

    @property
    def size(self) -> int: ...

    def from_all(self, value: Any) -> list[Any]: ...


class Engine(Protocol):
    """Runs a model."""

    @property
    def processes(self) -> Peers | None: ...

    @property
    def reduce_above(self) -> int: ...

    @property
    def value_range(self) -> ValueRange | None:
        """As chosen in training, for images deeper than 8 bits."""

    @property
    def batch_size(self) -> int: ...

    def prepare(self, path: str | None, picture: Picture, display_side: int | None) -> InputImage:
        """Called from another thread than the two below."""

    def predict(self, images: Sequence[InputImage]) -> Outputs: ...

    def explain(self, images: Sequence[InputImage], against: int | None) -> Outputs:
        """The rival is the class `against` or, if that is the label or None, the runner-up."""


def batch_size(area: int, *, accelerated: bool) -> int:
    """For a model whose input has this many pixels."""
    images = max(1, min(MOST_PER_BATCH, PIXELS_PER_BATCH // area))
    return images * ACCELERATED_BATCHES if accelerated else images
