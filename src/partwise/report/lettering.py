"""Text on pictures, in any script, with no missing glyphs."""

from functools import cache
from itertools import groupby

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from PIL import ImageDraw, ImageFont

from partwise.core.console import printable


def write(
    draw: ImageDraw.ImageDraw,
    at: tuple[float, float],
    text: str,
    *,
    size: int,
    colour: str,
    width: float = float("inf"),
) -> None:
    """Write one line from the left end of its baseline."""
    x, y = at
    for font, run in _runs(elided(text, size=size, width=width), size):
        draw.text((x, y), run, fill=colour, font=font, anchor="ls")
        x += font.getlength(run)


def elided(text: str, *, size: int, width: float) -> str:
    """One legible line, with an ellipsis in the middle if it would exceed `width`."""
    text = shown = legible(text)
    for kept in range(min(len(text), 200) // 2, 0, -1):
        if width_of(shown, size) <= width:
            break
        shown = f"{text[: kept - 1]}…{text[-kept:]}"
    return shown


def wrapped(text: str, *, size: int, width: float, most: int) -> list[str]:
    """At most `most` lines, broken at spaces to fit `width`. The last has all that is left."""
    first, *words = legible(text).split(" ")
    lines = [first]
    for word in words:
        if len(lines) < most and width_of(f"{lines[-1]} {word}", size) > width:
            lines.append(word)
        else:
            lines[-1] += f" {word}"
    return lines


def width_of(text: str, size: int) -> float:
    return sum(font.getlength(run) for font, run in _runs(text, size))


def families(text: str) -> list[str]:
    """The fonts in which matplotlib finds every character of a legible text."""
    files = dict.fromkeys(map(_font_file, f" {text}"))
    return [_family(file) for file in files if file]


@cache
def _family(file: str) -> str:
    if file not in (font.fname for font in font_manager.fontManager.ttflist):
        font_manager.fontManager.addfont(file)  # Installed since matplotlib listed the fonts.
    return FT2Font(file).family_name


def legible(text: str) -> str:
    """Spell out as an escape each character that no installed font has."""
    line = printable(text).replace("\n", " ")
    return "".join(char if _font_file(char) else ascii(char)[1:-1] for char in line)


def _runs(text: str, size: int) -> list[tuple[ImageFont.FreeTypeFont, str]]:
    return [(_font(file, size), "".join(chars)) for file, chars in groupby(text, _font_file)]


@cache
def _font_file(char: str) -> str | None:
    bundled = str(font_manager.findfont("DejaVu Sans"))
    if _has(bundled, char):
        return bundled
    return next((file for file in _system_fonts() if _has(file, char)), None)


@cache
def _system_fonts() -> list[str]:
    files = [file for file in font_manager.findSystemFonts() if "lastresort" not in file.lower()]
    return sorted(files, key=lambda file: ("Bold" in file, "Sans" not in file, file))


def _has(file: str, char: str) -> bool:
    try:
        face = FT2Font(file)
    except (OSError, RuntimeError):
        return False
    return bool(face.scalable and face.get_char_index(ord(char)))


@cache
def _font(file: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)
