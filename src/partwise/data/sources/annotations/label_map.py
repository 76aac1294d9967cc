"""Pascal VOC's masks, whose colours are classes. CVAT names them in labelmap.txt."""

from contextlib import suppress
from pathlib import Path

from partwise.core.errors import ImageError
from partwise.data.marks import Annotation, Region
from partwise.data.names import casefold
from partwise.data.shapes import Colour, MaskFile, colours_of
from partwise.data.sources.annotations.parsing import parsing, text_of


def colour_names(masks: Path) -> dict[Colour, str]:
    """For a folder of masks. SegmentationObject/ has the same colours, but they count objects."""
    file = masks.absolute().parent / "labelmap.txt"
    if casefold(masks.absolute().name) != "segmentationclass" or not file.is_file():
        return {}
    with parsing(file, "text"):
        lines = [line.strip() for line in text_of(file).splitlines()]
    names = {}
    for index, line in enumerate(line for line in lines if line and not line.startswith("#")):
        with parsing(f"{file}, '{line}'", "NAME:RED,GREEN,BLUE"):
            name, colour, *_ = map(str.strip, line.split(":"))
            red, green, blue = map(int, colour.split(",")) if colour else _voc_colour(index)
        if any((red, green, blue)) and casefold(name) not in ("background", "ignored"):
            names[red, green, blue] = name
    return names


def read_coloured_mask(file: Path, names: dict[Colour, str]) -> Annotation | None:
    """None if it has none of these colours."""
    with suppress(ImageError):  # It is named when it is laid over its image.
        pixels = colours_of(file)
        if found := [colour for colour in names if (pixels == colour).all(axis=2).any()]:
            return Annotation(file, tuple(Region(names[c], MaskFile(file, c)) for c in found))
    return None


def _voc_colour(index: int) -> list[int]:
    """VOC deals an index's bits out to red, green and blue, from the brightest bit down."""
    return [
        sum((index >> (3 * bit + band) & 1) << (7 - bit) for bit in range(8)) for band in range(3)
    ]
