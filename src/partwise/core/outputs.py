"""What a network computed for a batch of images, whichever engine ran it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Any, Literal, Self

import numpy as np

NamedBy = Literal["default", "model", "user"]  # A model's name is a suggestion.


@dataclass(frozen=True)
class SharedPart:
    """A place that every class's subject has, such as the head."""

    id: int
    name: str
    named_by: NamedBy = "default"


@dataclass(frozen=True)
class Part:
    """A component or concept. Its id is never reused."""

    id: int
    name: str
    whole_image: bool = False  # whether it depends on the whole image, and so has no box
    owner: str | None = None  # the class of which it is evidence
    named_by: NamedBy = "default"
    shared: SharedPart | None = None  # of which it is the owner's look
    typical: tuple[float, ...] = ()  # of a concept: its usual value in each class that was trained


# These two have terms in an explanation, but can't be named or edited.
UNUSUAL_REGION, THRESHOLD = Part(-1, "unusual region"), Part(-2, "threshold")


class Kind(IntEnum):
    """What a part is in one explanation."""

    UNUSED = 0  # neither class reasons over it
    PRESENT = 1
    ABSENT = 2
    CONCEPT = 3
    UNUSUAL = 4  # a region unlike every normal image
    THRESHOLD = 5
    HIDDEN = 6  # its shared part is out of sight


@dataclass(frozen=True)
class Outputs:
    """One row for each image. Those after `radii` are there only if it was explained."""

    scores: np.ndarray  # N × C
    familiarity: np.ndarray
    radii: np.ndarray | None = None  # of a certified model
    contributions: np.ndarray | None = None  # N × K, to the gap between the label and its rival
    values: np.ndarray | None = None  # N × K
    kinds: np.ndarray | None = None  # N × K
    boxes: np.ndarray | None = None  # N × K × 4, in the user's pixels, or zeros
    heat: np.ndarray | None = None  # N × H × W: how unusual each cell is
    heat_labels: np.ndarray | None = None  # N × H × W: the class of a defect at each cell
    pixels: np.ndarray | None = None  # with those two: the bytes that the model saw, channels first
    inside: np.ndarray | None = None  # with a region of interest: whether it holds each pixel
    sizes: np.ndarray | None = None  # N × 2: the width and height of the user's image
    inputs: np.ndarray | None = None  # the classifier's, from which it draws its figures
    places: np.ndarray | None = None  # of a tile: each term's box, even if `boxes` has none
    embeddings: np.ndarray | None = None  # of a tile: N × D, summed with those before it
    tiles: np.ndarray | None = None  # of a tiled model's whole image: a tuple of `TileOutputs`

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return replace(self, **{name: array[rows] for name, array in self._arrays().items()})

    @property
    def first_heat(self) -> np.ndarray | None:
        if self.tiles is None or not self.has_outlines:
            return None if self.heat is None else self.heat[0]
        assert self.sizes is not None
        return _joined_heat(self.tiles[0], self.sizes[0])

    @property
    def has_outlines(self) -> bool:
        """Whether they hold what it takes to outline defects."""
        if self.tiles is None:
            return self.pixels is not None
        return self.tiles[0][0].outputs.heat is not None

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """From those arrays that are named as a field. Parts without a place may lack boxes."""
        found = {field.name: arrays[field.name] for field in fields(cls) if field.name in arrays}
        if "contributions" in found:
            found.setdefault("boxes", np.zeros((*found["contributions"].shape, 4), np.int64))
        return cls(**found)

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        names = batches[0]._arrays()
        return cls(**{n: np.concatenate([vars(batch)[n] for batch in batches]) for n in names})

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}


@dataclass(frozen=True)
class TileOutputs:
    """One tile of a large image, with its one row of `outputs`, and what the engine was given."""

    box: tuple[int, int, int, int]
    outputs: Outputs
    pixels: Any = None
    terms: tuple[int, ...] = ()  # the positions of those that are strongest in this tile

    @property
    def peak(self) -> float:
        return 0.0 if self.outputs.heat is None else float(self.outputs.heat.max())

    def place_of(self, term: int) -> np.ndarray:
        """In the large image's pixels."""
        assert self.outputs.places is not None
        return np.asarray(self.outputs.places[0, term] + self.box[:2] * 2)

    def reduced(self, *, with_pixels: bool) -> "TileOutputs":
        """Without the large arrays, which a slide's tiles would pile up."""
        names = ("heat_labels", "pixels", "inside", "sizes") if with_pixels else ()
        found = self.outputs._arrays()
        kept = (name for name in ("scores", "familiarity", "heat", *names) if name in found)
        return TileOutputs(self.box, Outputs.of({name: found[name].copy() for name in kept}))


def _joined_heat(tiles: Sequence[TileOutputs], size: np.ndarray) -> np.ndarray:
    """One grid over the whole image, which is cold where tiles were skipped."""
    heats = [np.asarray(tile.outputs.heat)[0] for tile in tiles]
    boxes, shape = np.array([tile.box for tile in tiles]), np.array(heats[0].shape)
    per_pixel = shape / (boxes[0, :1:-1] - boxes[0, 1::-1])
    whole = np.zeros(np.maximum(np.rint(size[::-1] * per_pixel).astype(int), shape), np.float32)
    corners = np.minimum(np.rint(boxes[:, 1::-1] * per_pixel).astype(int), whole.shape - shape)
    for (top, left), heat in zip(corners, heats, strict=True):
        under = whole[top : top + shape[0], left : left + shape[1]]
        np.maximum(under, heat, out=under)
    return whole
