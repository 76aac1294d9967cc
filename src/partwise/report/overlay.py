"""An explanation as one PNG: the image with its boxes, and a key beside it."""

import numpy as np
from PIL import Image, ImageDraw

from partwise.core.boxes import size_of
from partwise.core.colours import DEFECT, INK, MUTED
from partwise.core.results import Evidence
from partwise.core.wording import counted, signed
from partwise.report.crops import Rectangle, fitted
from partwise.report.lettering import width_of, write
from partwise.report.marks import FONT_SIZE, WIDEST, Mark, number_of
from partwise.report.short_explanation import (
    ShortExplanation,
    area_text,
    decision_text,
    name_text,
    state_text,
)

IMAGE_WIDTH = 640
SCALE = IMAGE_WIDTH / WIDEST
KEY_WIDTH = 600
MARGIN = 20
LINE = 30
BADGE = 76
DASH = 10
CLOSE_UPS, CLOSE_UP = 3, 200


def overlay(short: ShortExplanation) -> Image.Image:
    layout, defects = short.layout, _defect_lines(short)
    key_height = (len(defects) + len(short.shown) + len(short.remarks) + 7) * LINE
    width, height = round(layout.width * SCALE), round(layout.height * SCALE)
    enlarged = [item for item in short.shown if item.box in short.details][:CLOSE_UPS]
    left_height = height + bool(enlarged) * (MARGIN + CLOSE_UP)
    page = (width + KEY_WIDTH + 3 * MARGIN, max(left_height, key_height) + 2 * MARGIN)
    canvas = Image.new("RGB", page, "white")
    left, top, right, bottom = _placed(layout.image)
    smoothing = Image.Resampling.NEAREST if max(short.size) < 100 else Image.Resampling.LANCZOS
    canvas.paste(short.image.resize((right - left, bottom - top), smoothing), (left, top))
    draw = ImageDraw.Draw(canvas)
    for outline in layout.outlines:
        points = (MARGIN + SCALE * outline).ravel().tolist()
        for colour, thickness in (("white", 4), (DEFECT, 2)):
            draw.line([*points, *points[:2]], colour, thickness, joint="curve")
    for mark in layout.marks:
        _draw_box(draw, mark, short.colour(mark.item.contribution))
    for mark in layout.marks:  # Last, so that no line runs over a number.
        _draw_badge(draw, short, mark.item, _placed(mark.label), round(FONT_SIZE * SCALE))
    for place, item in enumerate(enlarged):  # A large image's boxes are too small to see into.
        x, y = MARGIN + place * (CLOSE_UP + MARGIN), height + 2 * MARGIN
        canvas.paste(_close_up(short, item), (x, y))
        _draw_badge(draw, short, item, (x, y, x + BADGE // 2, y + 22), 14)
    _draw_key(draw, short, left=width + 2 * MARGIN)
    return canvas


def _close_up(short: ShortExplanation, item: Evidence) -> Image.Image:
    assert item.box is not None
    around = short.surroundings(item.box)
    box = np.subtract(item.box, around[:2] * 2) / (size_of(around) * 2)
    return fitted(short.picture_around(item.box), CLOSE_UP, tuple(box.tolist()))


def _defect_lines(short: ShortExplanation) -> list[str]:
    if short.explanation.decision is None:
        return []
    return [
        decision_text(short.explanation) + ", outlined in red" * bool(short.listed_defects),
        *(f"{x.label}: {area_text(x)}, at {short.place(x)}" for x in short.listed_defects),
    ]


def _placed(rectangle: Rectangle) -> tuple[int, int, int, int]:
    return tuple((MARGIN + np.multiply(rectangle, SCALE)).round().astype(int).tolist())


def _draw_box(draw: ImageDraw.ImageDraw, mark: Mark, colour: str) -> None:
    left, top, right, bottom = _placed(mark.box)
    draw.line(_placed(mark.leader), "white", 4)
    draw.line(_placed(mark.leader), colour, 2)
    draw.rectangle((left - 2, top - 2, right + 2, bottom + 2), outline="white", width=4)
    step = DASH if mark.item.contribution >= 0 else 2 * DASH
    for x in range(left - 1, right, step):
        for y in (top - 1, bottom):
            draw.rectangle((x, y, min(x + DASH, right + 1), y + 1), fill=colour)
    for y in range(top - 1, bottom, step):
        for x in (left - 1, right):
            draw.rectangle((x, y, x + 1, min(y + DASH, bottom + 1)), fill=colour)


def _draw_badge(
    draw: ImageDraw.ImageDraw, short: ShortExplanation, item: Evidence, place: Rectangle, size: int
) -> None:
    """Filled if the item speaks for the label, and hollow if for the other class."""
    colour, text = short.colour(item.contribution), number_of(item)
    paper, ink = (colour, "white") if item.contribution >= 0 else ("white", colour)
    draw.rectangle(place, fill=paper, outline=colour, width=2)
    left, top, right, bottom = place
    start = ((left + right - width_of(text, size)) / 2, (top + bottom) / 2 + 0.38 * size)
    write(draw, start, text, size=size, colour=ink)


def _draw_key(draw: ImageDraw.ImageDraw, short: ShortExplanation, left: int) -> None:
    explanation, y = short.explanation, MARGIN - 6

    def line(text: str, *, size: int = 15, colour: str = INK) -> None:
        nonlocal y
        y += LINE
        write(draw, (left, y), text, size=size, colour=colour, width=KEY_WIDTH)

    def row(name: str, state: str, contribution: float) -> None:
        nonlocal y
        y += LINE
        write(draw, (left + BADGE + 10, y), name, size=15, colour=INK, width=KEY_WIDTH - 260)
        write(draw, (left + KEY_WIDTH - 180, y), state, size=15, colour=MUTED)
        write(draw, (left + KEY_WIDTH - 60, y), signed(contribution), size=15, colour=INK)

    answer, detail = short.headline
    line(answer, size=21, colour=INK if explanation.rejected else short.colour(1))
    line(detail, colour=MUTED)
    for text in _defect_lines(short):
        line(text)
    y += LINE // 3
    for item in short.shown:
        row(name_text(item), state_text(item), item.contribution)
        if number_of(item):
            _draw_badge(draw, short, item, (left, y - 17, left + BADGE, y + 5), 14)
    if short.folded:
        row(counted(len(short.folded), "other"), "", short.others)
    row("gap between the two classes' scores", "", explanation.margin)
    y += LINE // 3
    line(f"Solid, + : speaks for {explanation.label}", colour=short.colour(1))
    line(f"Hollow and dashed, − : speaks for {explanation.against}", colour=short.colour(-1))
    for remark in short.remarks:
        line(remark, colour=MUTED)
