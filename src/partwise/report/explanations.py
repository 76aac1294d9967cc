"""Explanations as pages and pictures. Slow drawing libraries are imported on first use."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from PIL.Image import Image, Resampling, fromarray

from partwise.core.figures import ComponentPreview, Figure
from partwise.core.results import Box, Explanation, Illustrator, illustrator_of
from partwise.decision.palette import Palette
from partwise.report.short_explanation import ShortExplanation

if TYPE_CHECKING:
    import matplotlib.figure


@dataclass(frozen=True)
class Illustrations(Illustrator):
    """What an explanation's page shows besides the numbers."""

    image: Image
    size: tuple[int, int]
    previews: Mapping[int, ComponentPreview]
    palette: Palette
    figures: Callable[[], Sequence[Figure]]
    heat: np.ndarray | None = None  # how unusual each cell is
    details: Mapping[Box, tuple[Box, Image]] = field(default_factory=dict)  # see details.py

    def page(self, explanation: Explanation, *, whole: bool) -> str:
        from partwise.report.explanations_page import ExplanationsPage
        from partwise.report.pages import render

        short = shortened(explanation)
        if not whole:
            return render("notebook.html", shorts=short.each_label, previews=previews_in([short]))
        page = ExplanationsPage()
        page.add(short)
        return page.html()

    def overlay(self, explanation: Explanation) -> Image:
        from partwise.report.overlay import overlay

        # With several labels, each one's overlay goes below the last.
        overlays = map(overlay, shortened(explanation).each_label)
        return fromarray(np.vstack([np.asarray(image) for image in overlays]))

    def figure(self, explanation: Explanation, items: int) -> "matplotlib.figure.Figure":
        from partwise.report.paper_figure import paper_figure

        return paper_figure(shortened(explanation).each_label[0], items)

    def mask(self) -> Image:
        if self.heat is None:
            return super().mask()
        cells = fromarray((255 * self.heat).round().astype(np.uint8))
        return cells.resize(self.size, Resampling.BILINEAR)


def shortened(explanation: Explanation) -> ShortExplanation:
    shown = illustrator_of(explanation)
    assert isinstance(shown, Illustrations)
    pictures = shown.image, shown.size, shown.previews, shown.palette, shown.figures
    return ShortExplanation(explanation, *pictures, details=shown.details)


def previews_in(shorts: Iterable[ShortExplanation]) -> list[ComponentPreview]:
    """The preview of each part that these explanations show, once."""
    drawn = (for_label for short in shorts for for_label in short.each_label)
    return list({id: preview for short in drawn for id, preview in short.pictured.items()}.values())
