"""An explanation as a matplotlib figure, as wide as a journal's page."""

import io
from dataclasses import dataclass, replace
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Polygon
from matplotlib.patches import Rectangle as Patch
from PIL.Image import Image

from partwise.core.colours import DEFECT, INK, MUTED, RULE
from partwise.core.errors import bad_setting
from partwise.core.figures import Tile
from partwise.core.results import Evidence
from partwise.core.wording import argument, counted, signed
from partwise.decision.sentences import ITEMS_SHOWN
from partwise.report.canvas import HALO, MARGIN, POINTS, RIGHT, Canvas
from partwise.report.crops import CROPS, Rectangle, cells, corners
from partwise.report.marks import FONT_SIZE, WIDEST, number_of
from partwise.report.short_explanation import ShortExplanation, decision_text, name_text, state_text
from partwise.report.tiles import tile_image

CREATOR = "partwise explanation"
TOP = 0.68  # below the heading
SCALE = 2.7 / WIDEST
CROP, GUTTER, LINE = 0.54, 0.03, 0.21
TABLE = 2.95  # where the rows start
TRAINING = TABLE + CROP + 4 * GUTTER
BARS, BAR = TRAINING + CROPS * (CROP + GUTTER) + 0.5, 0.44  # the zero line, and a full bar


def paper_figure(short: ShortExplanation, items: int) -> Figure:
    canvas = Canvas()
    return canvas.cut_at(draw_explanation(canvas, short, items))


def draw_explanation(canvas: Canvas, short: ShortExplanation, items: int, top: float = 0) -> float:
    """Returns where it ends."""
    if not 1 <= items <= ITEMS_SHOWN:
        raise bad_setting(f"{argument('items')} must be from 1 to {ITEMS_SHOWN}, not {items}.")
    panel = _Panel(canvas, replace(short, most=items, has_sentence=False), top)
    panel.heading()
    return max(panel.marked_image(), panel.table())


def figure_file(figure: Figure, kind: str) -> bytes:
    """A PDF or an SVG. Journals refuse matplotlib's usual Type 3 fonts."""
    encoded = io.BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(encoded, format=kind, metadata={"Creator": CREATOR})
    return encoded.getvalue()


@dataclass(frozen=True)
class _Panel:
    """Each method that draws a column returns where it ends."""

    canvas: Canvas
    short: ShortExplanation
    top: float

    def heading(self) -> None:
        colour = INK if self.short.explanation.rejected else self.short.colour(1)
        self.canvas.heading(self.top, *self.short.headline, colour)

    def marked_image(self) -> float:
        short, layout, why = self.short, self.short.layout, self.short.explanation
        start = np.array([MARGIN + (WIDEST - layout.width) * SCALE / 2, self.top + TOP - 0.15] * 2)

        def placed(rectangle: Rectangle) -> Rectangle:
            return tuple((start + np.multiply(rectangle, SCALE)).tolist())

        self.canvas.picture(short.image, placed(layout.image))
        for outline in layout.outlines:
            points = start[:2] + SCALE * outline
            self.canvas.axes.add_patch(
                Polygon(points, fill=False, ec=DEFECT, lw=0.7, path_effects=HALO)
            )
        for mark in layout.marks:
            share, leader = mark.item.contribution, placed(mark.leader)
            self._outline(placed(mark.box), share)
            self.canvas.axes.plot(leader[::2], leader[1::2], c=short.colour(share), lw=0.7)
            self._badge(mark.item, placed(mark.label), FONT_SIZE * SCALE * POINTS)
        y = float(start[1] + layout.height * SCALE)
        for sign, name in ((1, why.label), (-1, why.against)):
            y += 0.16
            self._outline((MARGIN, y - 0.05, MARGIN + 0.16, y + 0.05), sign)
            self.canvas.text(MARGIN + 0.22, y, f"speaks for {name}", room=2.4)
        outlined = [f"{decision_text(why)}, outlined in red."] if why.defects else []
        for remark in (*outlined, *short.remarks):
            y += 0.16
            self.canvas.text(MARGIN, y, remark, size=7, color=MUTED, room=2.8)
        return y + 0.1

    def table(self) -> float:
        short, y = self.short, self.top + TOP
        if any(map(short.close_up, short.shown)):
            self.canvas.text(TABLE, y - 0.09, "This image", size=7, color=MUTED)
        if parts := [part for part in map(short.preview, short.shown) if part.crops]:
            title = "Training images" + ", low to high" * bool(parts[0].span)
            title += ", framed by class" * any(item.part for item in short.shown)
            self.canvas.text(TRAINING, y - 0.09, title, size=7, color=MUTED)
        self.canvas.text(RIGHT, y - 0.09, "Contribution", size=7, color=MUTED, ha="right")
        for item in short.shown:
            y = self._item(item, y)
        if short.folded:
            self._rule(y)
            self.canvas.text(TABLE, y + LINE / 2, counted(len(short.folded), "other"))
            self.canvas.text(RIGHT, y + LINE / 2, signed(short.others), ha="right")
            y += LINE
        self._rule(y)
        self.canvas.text(TABLE, y + LINE / 2, "Gap between the two classes' scores", weight="bold")
        self.canvas.text(
            RIGHT, y + LINE / 2, signed(short.explanation.margin), ha="right", weight="bold"
        )
        return y + LINE

    def _item(self, item: Evidence, y: float) -> float:
        short, middle, top = self.short, y + LINE / 2, y + LINE
        self._rule(y)
        if number_of(item):
            self._badge(item, (TABLE, middle - 0.065, TABLE + 0.48, middle + 0.065), 6.5)
        self.canvas.text(TABLE + 0.54, middle, name_text(item), room=1.63)
        self.canvas.text(BARS - BAR - 0.08, middle, state_text(item), color=MUTED, ha="right")
        self.canvas.text(RIGHT, middle, signed(item.contribution), ha="right")
        length = BAR * item.contribution / short.largest
        bar = Patch((BARS, top + 0.03), length, 0.11, fc=short.colour(item.contribution), lw=0)
        self.canvas.axes.add_patch(bar)
        self.canvas.axes.plot([BARS, BARS], [top, top + 0.17], c=MUTED, lw=0.5)

        part, first = short.preview(item), (TABLE, top, TABLE + CROP, top + CROP)
        if is_boxed := short.close_up(item) is not None:
            self._close_up(item, first)
        elif part.picture is not None:
            self.canvas.picture(tile_image(Tile(part.picture)), first)
            self.canvas.text(TABLE + CROP / 2, top + CROP - 0.05, "itself", size=5.5, ha="center")
            self.canvas.axes.texts[-1].set_path_effects(HALO)
        for place, (crop, side) in enumerate(self._crops(item)):
            left = TRAINING + place * (CROP + GUTTER)
            drawn = self.canvas.picture(crop, (left, top, left + CROP, top + CROP))
            if side:
                self._outline(drawn, side)
        has_pictures = is_boxed or part.crops or part.picture is not None
        return top + (CROP if has_pictures else 0.17) + 0.05

    def _crops(self, item: Evidence) -> list[tuple[Image, int]]:
        """Training crops. A shared part's are the label's (side 1) and then the rival's (−1)."""
        short, why = self.short, self.short.explanation
        sides = {why.label: 1, why.against: -1}
        looks = ((look, sides.get(look.owner or "")) for look in short.looks(item))
        strips = [(short.preview(look).crops, side) for look, side in looks if side]
        strips = strips or [(short.preview(item).crops, 0)]
        each = CROPS // len(strips)
        return [(crop, side) for strip, side in strips if strip for crop in cells(strip)[:each]]

    def _close_up(self, item: Evidence, place: Rectangle) -> None:
        short, window = self.short, self.short.close_up(item)
        assert window is not None
        assert item.box is not None
        drawn = self.canvas.picture(short.picture_around(item.box), place)
        for angle in corners(item.box):
            x, y = (
                np.interp(np.array(angle)[:, axis], window[axis::2], drawn[axis::2])
                for axis in (0, 1)
            )
            self.canvas.axes.plot(
                x, y, c=short.colour(item.contribution), lw=0.8, path_effects=HALO
            )

    def _outline(self, box: Rectangle, contribution: float) -> None:
        dashes: Any = "-" if contribution >= 0 else (0, (3, 2))
        self.canvas.frame(box, fill=False, ec="white", lw=1.6)
        self.canvas.frame(box, fill=False, ec=self.short.colour(contribution), lw=0.9, ls=dashes)

    def _badge(self, item: Evidence, place: Rectangle, size: float) -> None:
        colour = self.short.colour(item.contribution)
        paper, ink = (colour, "white") if item.contribution >= 0 else ("white", colour)
        self.canvas.frame(place, fc=paper, ec=colour, lw=0.7, zorder=3)
        x, y = (place[0] + place[2]) / 2, (place[1] + place[3]) / 2
        self.canvas.text(x, y, number_of(item), size=size, color=ink, ha="center")

    def _rule(self, y: float) -> None:
        self.canvas.axes.plot([TABLE, RIGHT], [y, y], c=RULE, lw=0.6)
