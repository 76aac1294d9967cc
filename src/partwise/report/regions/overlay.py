"""A large image's map as one PNG, with a key beside it."""

from PIL import Image, ImageDraw
from PIL.ImageColor import getrgb

from partwise.core.boxes import scaled
from partwise.core.colours import AMBER, INK, MUTED
from partwise.inference.tiles.results import TiledPrediction, grid_of
from partwise.report.lettering import write
from partwise.report.overlay import KEY_WIDTH, LINE, MARGIN
from partwise.report.regions.legend import Paint, legend, tiling_text, whole_headline

MAP_SIDE = 1200


def overlay(result: TiledPrediction, thumbnail: Image.Image) -> Image.Image:
    width, height = (max(side * MAP_SIDE // max(result.size), 1) for side in result.size)
    rows, left = legend(result), width + 2 * MARGIN
    page = (left + KEY_WIDTH + MARGIN, max(height, (len(rows) + 5) * LINE) + 2 * MARGIN)
    canvas = Image.new("RGB", page, "white")
    # In pale grey, so that the only colours are the classes'.
    grey = thumbnail.resize((width, height)).convert("L").point(lambda x: 77 + 0.7 * x)
    canvas.paste(_tinted(result, grey.convert("RGB")), (MARGIN, MARGIN))
    draw, y = ImageDraw.Draw(canvas), MARGIN - 6
    answer, summary = whole_headline(result)
    lines = [(answer, 21, INK), (summary, 14, INK), (tiling_text(result), 14, MUTED)]
    for text, size, colour in lines:
        write(draw, (left, y := y + LINE), text, size=size, colour=colour, width=KEY_WIDTH)
    for row in rows:
        y += LINE
        draw.rectangle((left, y - 13, left + 14, y + 1), fill=row.colour, outline=MUTED)
        write(draw, (left + 24, y), row.name, size=15, colour=INK, width=KEY_WIDTH - 220)
        write(draw, (left + KEY_WIDTH - 180, y), row.tiles, size=15, colour=MUTED)
        write(draw, (left + KEY_WIDTH - 80, y), row.share, size=15, colour=INK)
    return canvas


def _tinted(result: TiledPrediction, image: Image.Image) -> Image.Image:
    draw, grid = ImageDraw.Draw(image, "RGBA"), grid_of(result)
    for region in result.regions:
        left, top, right, bottom = scaled(grid.cell(region.box), result.size, image.size)
        colour, opacity = Paint.of(region, result)
        tint = (*getrgb(colour), round(255 * opacity))
        draw.rectangle((left, top, right - 1, bottom - 1), tint)
        draw.rectangle((left, top, right - 1, bottom - 1), outline=tint)
        if region.rejected:  # A corner, as on a folded page.
            side = max(min(right - left, bottom - top) // 2, 2)
            draw.polygon([(left, top), (left + side, top), (left, top + side)], AMBER, "white")
    deciding = scaled(grid.cell(result.regions[result.decided_by].box), result.size, image.size)
    draw.rectangle(deciding, outline=INK, width=3)
    return image
