"""Pictures and numbers that are ready to be drawn. Pages are made from these and from results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Tile:
    """A picture (channels × H × W), a heatmap (H × W), or one on the other. Both lie in [0, 1]."""

    picture: np.ndarray | None = None
    heat: np.ndarray | None = None
    caption: str = ""


@dataclass(frozen=True)
class ImageGrid:
    """A table of tiles, with a heading for each row and column."""

    title: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Tile]]]
    scale: tuple[str, str] = ("Probability 0", "1")  # what the two ends of a heatmap's colours mean
    part: int | None = None  # the id of the one part that it shows, beside which a report puts it

    @property
    def has_heat(self) -> bool:
        return any(tile.heat is not None for _, tiles in self.rows for tile in tiles)


@dataclass(frozen=True)
class Mark:
    """One point of a chart, singled out."""

    name: str
    x: float
    y: float


@dataclass(frozen=True)
class Chart:
    """Histograms or curves over one axis: a y for each x, in each named series."""

    title: str
    caption: str
    x_label: str
    y_label: str
    x: np.ndarray
    series: Mapping[str, np.ndarray]
    steps: bool = False
    dots: bool = False  # on the first series
    mark: Mark | None = None


@dataclass(frozen=True)
class Scatter:
    """The same images as dots (N × 2) in each named panel, coloured by class."""

    title: str
    caption: str
    panels: Mapping[str, np.ndarray]
    labels: np.ndarray
    classes: Sequence[str]


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


Figure = ImageGrid | Chart | Scatter | Table


@dataclass(frozen=True)
class ComponentPreview:
    """What a component or concept looks like."""

    id: int
    name: str
    picture: np.ndarray | None = None  # the component itself, if it lives in input space
    crops: bytes | None = None  # a JPEG strip of the training crops where it was detected best
    span: tuple[float, float] | None = None  # a concept's two ends, which its crops then show
    typical: tuple[float, ...] = ()  # a concept's usual value in each class
    whole_image: bool = False  # whether it depends on the whole image, and so has no box
    owner: str | None = None  # the class of which it is evidence
    shared_part: int | None = None  # the id of the one of which it is the owner's look
    is_suggested: bool = False  # whether a model gave its name

    def place(self, value: float) -> float:
        """Where a value lies between the two ends, from 0 to 1."""
        low, high = self.span or (0, 1)
        return min(1, max(0, (value - low) / (high - low))) if high > low else 0.5


@dataclass(frozen=True)
class Reason:
    """One component in one class's reasoning. The shares of a class's reasons sum to 1."""

    id: int
    present: float
    absent: float
    own_detection: float  # the median on this class's training images
    other_detection: float

    @property
    def share(self) -> float:
        return self.present + self.absent
