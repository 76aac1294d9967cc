"""A matplotlib figure as wide as a journal's page, drawn on in inches from its top left."""

from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle as Patch
from matplotlib.patheffects import AbstractPathEffect, withStroke
from PIL import Image

from partwise.core.colours import INK, MUTED
from partwise.report.crops import Rectangle
from partwise.report.lettering import elided, families, wrapped

WIDTH, MARGIN = 7.0, 0.05
RIGHT = WIDTH - MARGIN
POINTS = 72
LEADING = 0.15  # from one line of a paragraph to the next
HALO: list[AbstractPathEffect] = [withStroke(linewidth=1.9, foreground="white")]


class Canvas:
    """One axes, which holds all text and lines as vectors."""

    def __init__(self) -> None:
        self._figure = Figure(dpi=200, facecolor="white")
        self._figure.set_layout_engine("none")
        self.axes = self._figure.add_axes((0, 0, 1, 1))
        self.axes.set_axis_off()

    def cut_at(self, bottom: float) -> Figure:
        self.axes.set(xlim=(0, WIDTH), ylim=(bottom + MARGIN, 0))
        self._figure.set_size_inches(WIDTH, bottom + MARGIN)
        return self._figure

    def heading(self, top: float, answer: str, detail: str, colour: str, lines: int = 1) -> float:
        """Returns where it ends."""
        self.text(MARGIN, top + 0.15, answer, size=11, color=colour, weight="bold", room=6)
        y = top + 0.2
        for line in wrapped(detail, size=100, width=100 * RIGHT * POINTS / 8, most=lines):
            self.text(MARGIN, y := y + LEADING, line, color=MUTED, room=RIGHT)
        return y + LEADING

    def picture(self, image: Image.Image, place: Rectangle) -> Rectangle:
        """In the middle of `place`, in its own shape and with all of its pixels."""
        low, high = np.array(place[:2]), np.array(place[2:])
        half = np.multiply(image.size, ((high - low) / image.size).min()) / 2
        (left, top), (right, bottom) = (low + high) / 2 - half, (low + high) / 2 + half
        self.fill(image, drawn := (left, top, right, bottom))
        return drawn

    def fill(self, image: Image.Image, place: Rectangle) -> None:
        left, top, right, bottom = place
        extent = (left, right, bottom, top)
        self.axes.imshow(image, extent=extent, origin="upper", aspect="auto", interpolation="none")

    def frame(self, box: Rectangle, **style: Any) -> None:
        self.axes.add_patch(Patch(box[:2], box[2] - box[0], box[3] - box[1], **style))

    def text(
        self, x: float, y: float, text: str, *, size: float = 8, room: float = WIDTH, **style: Any
    ) -> None:
        text = elided(text, size=100, width=100 * room * POINTS / size)
        # A class may be called "$5 or $10", which is neither mathematics nor TeX.
        literal = {"parse_math": False, "usetex": False, "family": families(text)}
        style = {"color": INK, "va": "center_baseline", "zorder": 4, **literal, **style}
        self.axes.text(x, y, text, size=size, **style)


def rasterised(figure: Figure, dpi: int) -> Image.Image:
    figure.set_dpi(dpi)
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    return Image.frombytes("RGBA", size, pixels).convert("RGB")
