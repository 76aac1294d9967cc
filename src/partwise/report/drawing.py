"""Arrays and charts as things that a page can embed."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator
from PIL import Image

from partwise.views import Chart, Scatter, Tile

TILE_SIDE = 160
LOSSLESS_UP_TO = 128
HEAT_OPACITY = 0.6
# Viridis reads the same under colour blindness and in grey print; the paper's jet does neither.
_HEAT = colormaps["viridis"]


def data_uri(picture: Image.Image | bytes) -> str:
    """Bytes are a JPEG already. Small pictures are kept exact, as pages enlarge them."""
    if isinstance(picture, bytes):
        return f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}"
    kind = "png" if max(picture.size) <= LOSSLESS_UP_TO or picture.mode == "P" else "jpeg"
    encoded = io.BytesIO()
    picture.save(encoded, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"


def tile_image(tile: Tile) -> Image.Image:
    if tile.heat is None:
        assert tile.picture is not None
        colours = tile.picture.transpose(1, 2, 0)
    else:
        colours = _HEAT(tile.heat.clip(0, 1))[..., :3]
        if tile.picture is not None:
            colours = HEAT_OPACITY * colours + (1 - HEAT_OPACITY) * tile.picture.mean(0)[..., None]
    rgb = np.broadcast_to(colours.clip(0, 1) * 255, (*colours.shape[:2], 3))
    image = Image.fromarray(rgb.round().astype(np.uint8))
    image.thumbnail((TILE_SIDE, TILE_SIDE))
    return image


def confusion_image(confusion: np.ndarray) -> Image.Image:
    """One pixel per pair of classes. The root keeps a single mistake visible."""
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


def plot(chart: Chart) -> Plot:
    x, series = chart.x.astype(float), dict(chart.series)
    if chart.steps:
        half = (x[1] - x[0]) / 2 if len(x) > 1 else 0.5
        x = np.column_stack([x - half, x + half]).ravel()
        series = {name: y.repeat(2) for name, y in series.items()}
    values = np.concatenate([[0.0], *series.values()])
    x_span = (0, 100) if chart.dots else (x[0], x[-1])
    y_span = (values.max() * 1.05 or 1.0, values.min())

    def percent(value: np.ndarray | float, span: tuple[float, float]) -> np.ndarray:
        return np.asarray(100 * (value - span[0]) / (span[1] - span[0])).round(2)

    def ticks(span: tuple[float, float]) -> list[tuple[float, str]]:
        marks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(min(span), max(span))
        placed = ((float(percent(mark, span)), f"{mark:g}") for mark in marks)
        return [(place, text) for place, text in placed if 0 <= place <= 100]

    lines = {
        name: " ".join(
            f"{a},{b}" for a, b in zip(percent(x, x_span), percent(y, y_span), strict=True)
        )
        for name, y in series.items()
    }
    return Plot(lines, ticks(x_span), ticks(y_span))


@dataclass(frozen=True)
class Dots:
    """One class in one panel of a scatter, in percent of the frame."""

    name: str
    colour: str
    path: str  # an SVG path of zero-length strokes
    middle: tuple[float, float]


def dots(scatter: Scatter, panel: str) -> list[Dots]:
    points = scatter.panels[panel].astype(float)
    points = 4 + 92 * (points - points.min(0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
    palette = colormaps["tab10" if len(scatter.classes) <= 10 else "tab20"]
    found = []
    for label in np.unique(scatter.labels).tolist():
        own = points[scatter.labels == label].round(1)
        path = "".join(f"M{x},{y}h0" for x, y in own)
        colour = to_hex(palette(label % palette.N))
        found.append(Dots(scatter.classes[label], colour, path, tuple(np.median(own, axis=0))))
    return found
