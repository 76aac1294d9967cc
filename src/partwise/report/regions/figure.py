"""A large image's map beside the regions that decide, as a matplotlib figure."""

from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from PIL import Image

from partwise.core.boxes import size_of
from partwise.core.colours import AMBER, DEFECT, INK, MUTED, RULE
from partwise.core.results import Box
from partwise.inference.tiles.results import TiledExplanation, grid_of
from partwise.report.canvas import HALO, LEADING, MARGIN, RIGHT, Canvas, rasterised
from partwise.report.crops import Rectangle
from partwise.report.paper_figure import draw_explanation
from partwise.report.regions.legend import (
    Paint,
    answer_colour,
    first_region_role,
    legend,
    region_name,
    tiling_text,
    whole_headline,
)
from partwise.report.regions.pictures import MapPictures
from partwise.report.regions.scale_bar import ScaleBar

COLUMN, GAP = 3.3, 0.3  # The regions' width, and the key's.
TALLEST = 4.2  # map
STRIP = 2.5  # A map that is this many times as wide as high spans the page.
MOST_REGIONS, GUTTER = 3, 0.09
CROP = (COLUMN - (MOST_REGIONS - 1) * GUTTER) / MOST_REGIONS
MOST_CLASSES = 12
DPI = 240  # gives a strip the pixels of its thumbnail


def map_figure(result: TiledExplanation, pictures: MapPictures, items: int) -> Figure:
    """Below the map is the evidence of the region that decides."""
    canvas = Canvas()
    y = _MapPanel(canvas, result, pictures).draw() + 0.1
    canvas.axes.plot([MARGIN, RIGHT], [y, y], c=RULE, lw=0.6)
    canvas.text(MARGIN, y + 0.15, f"Region A, which {first_region_role(result)}", color=MUTED)
    short = pictures.short(result, result.decided_by).each_label[0]
    return canvas.cut_at(draw_explanation(canvas, short, items, y + 0.2))


def map_image(result: TiledExplanation, pictures: MapPictures) -> Image.Image:
    canvas = Canvas()
    return rasterised(canvas.cut_at(_MapPanel(canvas, result, pictures).draw()), DPI)


@dataclass(frozen=True)
class _MapPanel:
    """Each method that draws a block returns where it ends."""

    canvas: Canvas
    result: TiledExplanation
    pictures: MapPictures

    def draw(self) -> float:
        result, (width, height) = self.result, self.result.size
        top = self.canvas.heading(0, *whole_headline(result), answer_colour(result), lines=4)
        is_strip, right = width >= STRIP * height, RIGHT - COLUMN
        scale = min(((RIGHT if is_strip else right - GAP) - MARGIN) / width, TALLEST / height)
        bottom = self._map((MARGIN, top, MARGIN + scale * width, top + scale * height))
        if is_strip:
            return max(self._regions(MARGIN, bottom + 0.1), self._key(right, bottom + 0.1))
        return max(bottom, self._key(right, self._regions(right, top) + 0.1))

    @cached_property
    def _lettered(self) -> dict[str, int]:
        """The region that decides, and the next most urgent of those with its answer."""
        answers = [(region_name(region), region.discounted) for region in self.result.regions]
        deciding = answers[self.result.decided_by]
        alike = [index for index in self.pictures.tiles if answers[index] == deciding]
        return dict(zip(ascii_uppercase, alike[:MOST_REGIONS], strict=False))

    def _map(self, place: Rectangle) -> float:
        canvas, result, grid = self.canvas, self.result, grid_of(self.result)
        # In pale grey, so that the only colours are the classes'.
        grey = self.pictures.thumbnail.convert("L").point(lambda value: 77 + 0.7 * value)
        canvas.fill(grey.convert("RGB"), place)
        cells = _placed([grid.cell(region.box) for region in result.regions], result.size, place)
        tints = [to_rgba(*Paint.of(region, result)) for region in result.regions]
        corners = cells[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
        side = (cells[:, 2:] - cells[:, :2]).min()
        canvas.axes.add_collection(PolyCollection(list(corners), fc=tints, ec=tints, lw=side))
        # A corner, as on a folded page.
        unsure = corners[[bool(region.rejected) for region in result.regions]]
        folds = (unsure[:, [0, 1, 3]] + unsure[:, :1]) / 2
        canvas.axes.add_collection(PolyCollection(list(folds), fc=AMBER, lw=0))
        canvas.frame(place, fill=False, ec=RULE, lw=0.6)
        for letter, index in reversed(self._lettered.items()):
            left, top, right, bottom = cell = tuple(cells[index].tolist())
            canvas.frame(cell, fill=False, ec=INK, lw=0.9, path_effects=HALO)
            # Beside a cell that is too small to hold it.
            beside = right + 0.07 if right < place[2] - 0.15 else left - 0.07
            x = (left + right) / 2 if right - left > 0.14 else beside
            canvas.text(
                x, (top + bottom) / 2, letter, ha="center", weight="bold", path_effects=HALO
            )
        return self._scale_bar(place, result.size[0])

    def _regions(self, left: float, top: float) -> float:
        canvas, bottom = self.canvas, top
        for column, (letter, index) in enumerate(self._lettered.items()):
            region, short = self.result.regions[index], self.pictures.short(self.result, index)
            x, size = left + column * (CROP + GUTTER), size_of(region.box)
            width, height = (CROP * side / max(size) for side in size)
            canvas.fill(short.image, place := (x, top, x + width, top + height))
            canvas.frame(place, fill=False, ec=RULE, lw=0.6)
            first = short.each_label[0]
            marks = [(defect.box, DEFECT) for defect in first.listed_defects] or [
                (item.box, first.colour(1))
                for item in first.shown
                if item.box and item.contribution > 0
            ][:1]
            for box, colour in marks:
                mark = tuple(_placed([box], size, place)[0].tolist())
                canvas.frame(mark, fill=False, ec=colour, lw=0.8, path_effects=HALO)
            y = self._scale_bar(place, size[0]) + 0.05
            canvas.text(x, y, letter, weight="bold")
            canvas.text(x + 0.14, y, region_name(region), room=CROP - 0.14)
            bottom = y + 0.1
        return bottom

    def _key(self, left: float, top: float) -> float:
        canvas, y, tiles = self.canvas, top + 0.05, RIGHT - 0.55
        canvas.text(tiles, y, "Tiles", size=7, color=MUTED, ha="right")
        canvas.text(RIGHT, y, "Area", size=7, color=MUTED, ha="right")
        for row in legend(self.result, MOST_CLASSES):
            y += LEADING + 0.02
            swatch = left, y - 0.05, left + 0.1, y + 0.05
            canvas.frame(swatch, fc=row.colour or "white", ec=row.colour or MUTED, lw=0.5)
            canvas.text(left + 0.16, y, row.name, room=COLUMN - 1.2)
            canvas.text(tiles, y, row.tiles, ha="right")
            canvas.text(RIGHT, y, row.share, ha="right")
        canvas.text(left, y + 0.22, tiling_text(self.result), size=6.5, color=MUTED, room=COLUMN)
        return y + 0.3

    def _scale_bar(self, place: Rectangle, pixels: int) -> float:
        """Below a picture, where it hides nothing."""
        left, _, right, bottom = place
        bar = ScaleBar.of(pixels, self.pictures.microns_per_pixel)
        end = left + bar.share * (right - left)
        self.canvas.frame((left, bottom + 0.07, end, bottom + 0.1), fc=INK, lw=0)
        self.canvas.text(end + 0.05, bottom + 0.085, bar.text, size=7)
        return bottom + 0.19


def _placed(boxes: list[Box], size: tuple[int, int], place: Rectangle) -> np.ndarray:
    """From an image's pixels to the inches at which it is drawn, N × 4."""
    start, end = np.tile(place[:2], 2), np.tile(place[2:], 2)
    return np.asarray(start + np.divide(boxes, np.tile(size, 2)) * (end - start))
