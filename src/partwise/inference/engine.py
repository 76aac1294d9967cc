"""What `predict` and `explain` need of whatever runs the network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from PIL.Image import Image

from partwise.backbones.tiling import TileLayout
from partwise.core.notices import Notice
from partwise.core.outputs import Outputs
from partwise.data.camera import Camera
from partwise.data.picture import Picture, ValueRange
from partwise.data.roi import Roi

EIGHT_BITS: ValueRange = (0.0, 255.0)
RUNNER_UP = -1  # as the class to explain against, in an ONNX graph
BEFORE = ("values_before", "embedding_before")  # a graph's inputs for the fields of `Pooled`
PIXELS_PER_BATCH = 8 * 224 * 224
MOST_PER_BATCH = 256
ACCELERATED_BATCHES = 8  # A GPU needs more work at once to be busy.


class Pooled(NamedTuple):
    """What some tiles of an image have shown."""

    values: np.ndarray  # 1 × K: each term's strongest
    embedding: np.ndarray  # 1 × D: their sum


@dataclass(frozen=True)
class InputImage:
    """An image that is ready for an engine."""

    path: str | None
    size: tuple[int, int]  # width and height of the user's upright image
    pixels: Any
    display: Image | None = None
    warnings: tuple[Notice, ...] = ()  # from reading it
    before: Pooled | None = None  # for a tile that runs alone, and answers for its whole image
    camera: Camera | None = None


class Peers(Protocol):
    """The processes that share one list of images. `from_all` is an all-gather."""

    @property
    def rank(self) -> int: ...

    @property
    def size(self) -> int: ...

    def from_all(self, value: Any) -> list[Any]: ...


class Engine(Protocol):
    """Runs a model's network, with torch or with ONNX Runtime."""

    @property
    def processes(self) -> Peers | None: ...

    @property
    def reduce_above(self) -> int: ...

    @property
    def value_range(self) -> ValueRange | None:
        """As chosen in training, for images deeper than 8 bits."""

    @property
    def roi(self) -> Roi | None: ...

    @property
    def tiles(self) -> TileLayout | None:
        """If it has a layout, it runs single tiles, and `on_whole_images` gives one for images."""

    @property
    def batch_size(self) -> int: ...

    @property
    def is_certified(self) -> bool: ...

    def prepare(self, path: str | None, picture: Picture, display_side: int | None) -> InputImage:
        """Runs in the decoding thread, at the same time as `predict` or `explain`."""

    def predict(self, images: Sequence[InputImage]) -> Outputs: ...

    def explain(self, images: Sequence[InputImage], against: int | None) -> Outputs:
        """The rival is the class `against` or, if that is the label or None, the runner-up."""


def batch_size(area: int, *, accelerated: bool) -> int:
    """For a model whose input has this many pixels."""
    images = max(1, min(MOST_PER_BATCH, PIXELS_PER_BATCH // area))
    return images * ACCELERATED_BATCHES if accelerated else images
