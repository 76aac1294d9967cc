"""Pictures and numbers that are ready to be drawn. Pages are made from these and from results."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from PIL.Image import Image


@dataclass(frozen=True)
class Tile:
    """A picture (channels × H × W), a heatmap (H × W), or one on the other. Both lie in [0, 1]."""

    picture: np.ndarray | None = None
    heat: np.ndarray | None = None
    caption: str = ""


class _Drawable:
    def _repr_html_(self: Figure) -> str:  # type: ignore[misc]
        from partwise.report import figure_view

        return figure_view(self)


@dataclass(frozen=True)
class Plate(_Drawable):
    """A table of tiles, with a heading for each row and column."""

    title: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Tile]]]


@dataclass(frozen=True)
class Chart(_Drawable):
    """Histograms or curves over one axis: a y for each x, in each named series."""

    title: str
    caption: str
    x_label: str
    y_label: str
    x: np.ndarray
    series: Mapping[str, np.ndarray]
    steps: bool = False


Figure = Plate | Chart


@dataclass(frozen=True)
class Portrait:
    """What a component looks like."""

    id: int
    name: str
    picture: np.ndarray | None  # the component itself, if it lives in input space
    crops: bytes | None  # a JPEG strip of the training crops where it was detected best


@dataclass(frozen=True)
class Illustrations:
    """What an explanation's page shows besides the numbers."""

    image: Image
    size: tuple[int, int]  # of the user's upright image, to which boxes refer
    portraits: Mapping[int, Portrait]
    figures: Callable[[], Sequence[Figure]]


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
