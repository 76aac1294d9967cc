"""Arrays and charts as things that a page can embed."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator
from PIL import Image

from partwise.core.figures import Chart, Scatter
from partwise.decision.palette import Palette

LOSSLESS_UP_TO = 128
SHOWN_SIDE, SHOWN_AT_MOST = 256, 560  # pixels of a page


def data_uri(picture: Image.Image | bytes) -> str:
    """Bytes are a JPEG already. Small pictures are kept exact, as pages enlarge them."""
    kind = "jpeg"
    if not isinstance(picture, bytes):
        kind = "png" if max(picture.size) <= LOSSLESS_UP_TO or picture.mode == "P" else "jpeg"
        picture.save(encoded := io.BytesIO(), kind, quality=85)
        picture = encoded.getvalue()
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def shown_width(image: Image.Image) -> int:
    """In a gallery. Every picture gets the same area, so that a thin one isn't a sliver."""
    aspect = image.width / image.height
    return max(round(min(SHOWN_SIDE * aspect**0.5, SHOWN_AT_MOST * min(aspect, 1))), 1)


def confusion_image(confusion: np.ndarray) -> Image.Image:
    """One pixel per pair of classes. The square root keeps a single mistake visible."""
    shares = confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1)
    image = Image.fromarray((np.sqrt(shares) * 255).round().astype(np.uint8))
    image.putpalette(np.linspace((255, 255, 255), (0, 68, 120), 256).astype(np.uint8).tobytes())
    return image


@dataclass(frozen=True)
class Plot:
    """A chart in percent of its frame, with y downwards."""

    lines: dict[str, str]  # each series' SVG points
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    mark: str | None  # an SVG point


def plot(chart: Chart) -> Plot:
    x, series = chart.x.astype(float), dict(chart.series)
    if chart.steps:
        half = (x[1] - x[0]) / 2 if len(x) > 1 else 0.5
        x = np.column_stack([x - half, x + half]).ravel()
        series = {name: y.repeat(2) for name, y in series.items()}
    values = np.concatenate([[0.0], *series.values()])
    x_span = (x[0], x[-1]) if x[-1] > x[0] else (x[0] - 1, x[0] + 1)
    y_span = (values.max() * 1.05 or 1.0, values.min())
    if chart.dots:
        x_span, y_span = (0, 100), (100, 0)

    def percent(value: np.ndarray | float, span: tuple[float, float]) -> np.ndarray:
        return np.asarray(100 * (value - span[0]) / (span[1] - span[0])).round(2)

    def ticks(span: tuple[float, float]) -> list[tuple[float, str]]:
        marks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(min(span), max(span))
        placed = ((float(percent(mark, span)), f"{mark:g}") for mark in marks)
        return [(place, text) for place, text in placed if 0 <= place <= 100]

    def points(y: np.ndarray) -> str:
        return " ".join(map("{},{}".format, percent(x, x_span), percent(y, y_span)))

    lines = {name: points(y) for name, y in series.items()}
    if chart.dots:  # The dots are judged against the whole diagonal, however few they are.
        measured, *others = lines
        lines = {measured: lines[measured], next(iter(others), "if calibrated"): "0,100 100,0"}
    mark = chart.mark
    place = None if mark is None else f"{percent(mark.x, x_span)},{percent(mark.y, y_span)}"
    return Plot(lines, ticks(x_span), ticks(y_span), place)


@dataclass(frozen=True)
class Dots:
    """One class in one panel of a scatter, in percent of the frame."""

    name: str
    colour: str
    path: str  # an SVG path of zero-length strokes
    middle: tuple[float, float]


def dots(scatter: Scatter, panel: str, palette: Palette | None) -> list[Dots]:
    points = scatter.panels[panel].astype(float)
    points = 4 + 92 * (points - points.min(0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
    palette, found = palette or Palette(scatter.classes), []
    for label in np.unique(scatter.labels).tolist():
        members = points[scatter.labels == label].round(1)
        path, middle = "".join(f"M{x},{y}h0" for x, y in members), tuple(np.median(members, axis=0))
        name = scatter.classes[label]
        found.append(Dots(name, palette.colour(name), path, middle))
    return found
