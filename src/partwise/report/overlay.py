"""An explanation as one PNG: the image with its boxes, and a key beside it."""

from PIL import Image, ImageDraw

from partwise.report.digest import FOR_LABEL, FOR_RIVAL, Digest, Mark
from partwise.report.lettering import write
from partwise.results import Explanation
from partwise.wording import confidence_text, rejection_text

IMAGE_SIDE = 640
KEY_WIDTH = 520
MARGIN = 20
LINE = 30
BADGE = 22
DASH = 10
INK, MUTED = "#1b2430", "#566170"


def overlay(explanation: Explanation) -> Image.Image:
    digest = Digest.of(explanation)
    width, height = digest.illustrations.size
    scale = IMAGE_SIDE / max(width, height)
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    smoothing = Image.Resampling.NEAREST if scale > 6 else Image.Resampling.LANCZOS

    key_height = (len(digest.shown) + 9) * LINE
    page = (size[0] + KEY_WIDTH + 3 * MARGIN, max(size[1], key_height) + 2 * MARGIN)
    canvas = Image.new("RGB", page, "white")
    canvas.paste(digest.illustrations.image.resize(size, smoothing), (MARGIN, MARGIN))
    draw = ImageDraw.Draw(canvas)
    for mark in digest.marks:
        _draw_mark(draw, mark, scale)
    _draw_key(draw, digest, left=size[0] + 2 * MARGIN)
    return canvas


def _draw_mark(draw: ImageDraw.ImageDraw, mark: Mark, scale: float) -> None:
    left, top, right, bottom = (MARGIN + round(edge * scale) for edge in mark.box)
    draw.rectangle((left - 1, top - 1, right + 1, bottom + 1), outline="white", width=5)
    if mark.supports_label:
        draw.rectangle((left, top, right, bottom), outline=FOR_LABEL, width=3)
    else:
        for x in range(left, right, 2 * DASH):
            for y in (top, bottom - 2):
                draw.rectangle((x, y, min(x + DASH, right), y + 2), fill=FOR_RIVAL)
        for y in range(top, bottom, 2 * DASH):
            for x in (left, right - 2):
                draw.rectangle((x, y, x + 2, min(y + DASH, bottom)), fill=FOR_RIVAL)
    for place, (number, item) in enumerate(mark.items):
        _draw_badge(draw, left + place * (BADGE + 1), top, number, item.contribution)


def _draw_badge(
    draw: ImageDraw.ImageDraw, x: int, y: int, number: int, contribution: float
) -> None:
    colour = FOR_LABEL if contribution >= 0 else FOR_RIVAL
    draw.rectangle((x, y, x + BADGE, y + BADGE), fill=colour)
    write(draw, (x + (7 if number < 10 else 2), y + 16), str(number), size=14, colour="white")


def _draw_key(draw: ImageDraw.ImageDraw, digest: Digest, left: int) -> None:
    explanation, y = digest.explanation, MARGIN - 6

    def line(text: str, *, size: int = 15, colour: str = INK) -> None:
        nonlocal y
        y += LINE
        write(draw, (left, y), text, size=size, colour=colour, width=KEY_WIDTH)

    def row(name: str, detection: str, contribution: float) -> None:
        nonlocal y
        y += LINE
        write(draw, (left + BADGE + 10, y), name, size=15, colour=INK, width=KEY_WIDTH - 220)
        write(draw, (left + KEY_WIDTH - 180, y), detection, size=15, colour=MUTED)
        write(draw, (left + KEY_WIDTH - 60, y), f"{contribution:+.3f}", size=15, colour=INK)

    line(explanation.label, size=24)
    line(f"confidence {confidence_text(explanation.confidence)}", colour=MUTED)
    if explanation.reject_reason:
        line(rejection_text(explanation.reject_reason), colour=FOR_RIVAL)
    y += LINE // 3
    for number, item in digest.shown:
        row(item.name, f"{item.state} {item.value:.2f}", item.contribution)
        _draw_badge(draw, left, y - 17, number, item.contribution)
    if digest.folded:
        row(f"{len(digest.folded)} others", "", digest.others)
    row("gap", "", explanation.margin)
    y += LINE // 3
    line(f"Blue, solid, + : for {explanation.label}", colour=FOR_LABEL)
    line(f"Orange, dashed, − : for {explanation.against}", colour=FOR_RIVAL)
    if any(item.kind == "absent" for _, item in digest.shown):
        line("What is absent has no box.", colour=MUTED)
