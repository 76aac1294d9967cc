"""YOLO: a text file for each image, with a line for each box or polygon."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from partwise.data.files import absolute
from partwise.data.marks import Annotation, Region
from partwise.data.shapes import Polygon
from partwise.data.sources.annotations.parsing import bad_annotations, parsing, text_of

CONFIG_SUFFIXES = (".yaml", ".yml")

_LINE = re.compile(r"\s*\d+(\.0*)?([ \t]+-?[\d.,]+([eE]-?\d+)?){4}")
_NAME_LISTS = ("classes.txt", "*.names", "*.labels")
_LEVELS_SEARCHED = 3  # From labels/train/ up to the data set's own folder.


class _Classes(NamedTuple):
    file: Path
    names: dict[int, str]
    has_keypoints: bool = False


def is_yolo(file: Path) -> bool:
    return _LINE.match(text_of(file, errors="ignore", most_bytes=256)) is not None


def read_yolo(files: list[Path]) -> list[Annotation]:
    classes_near = cache(_classes_near)
    return [_image(file, classes_near(file.parent)) for file in files]


def _image(file: Path, classes: _Classes | None) -> Annotation:
    with parsing(file, "YOLO"):
        lines = text_of(file).splitlines()
    regions = []
    for number, line in enumerate(lines, start=1):
        if line.strip():
            with parsing(place := f"{file}, line {number}", "YOLO"):
                regions.append(_region(place, line, classes))
    return Annotation(file, tuple(regions))


def _region(place: str, line: str, classes: _Classes | None) -> Region:
    label, *numbers = map(float, line.replace(",", ".").split())
    is_box = len(numbers) < 6 or bool(classes and classes.has_keypoints)
    # A last, odd number is a confidence or a track's id.
    numbers = numbers[: 4 if is_box else len(numbers) // 2 * 2]
    if len(numbers) < 4:
        raise ValueError("a line needs a class, then x, y, width and height")
    if max(map(abs, numbers)) > 1.5:
        cause = "YOLO coordinates go from 0 to 1. Divide pixels by the image's width and height."
        raise bad_annotations(place, cause)
    if classes and label not in classes.names:
        raise bad_annotations(place, f"{classes.file} has no name for class {label:g}. Add one.")
    kind = classes.names[int(label)] if classes else f"{label:g}"
    if not is_box:
        return Region(kind, Polygon.of(numbers, is_relative=True))
    x, y, width, height = numbers
    sides = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return Region(kind, Polygon.box(*sides, is_relative=True))


def _classes_near(labels: Path) -> _Classes | None:
    """From the nearest data.yaml or list of names. Without one, classes keep their numbers."""
    for folder in [absolute(labels), *absolute(labels).parents][:_LEVELS_SEARCHED]:
        for file in (
            f for suffix in CONFIG_SUFFIXES for f in sorted(folder.glob(f"[!.]*{suffix}"))
        ):
            with parsing(file, "YAML"):
                if re.search(r"(^|[\r\n])names\s*:", text_of(file, errors="ignore")):
                    return _configured(file)
        for file in (f for pattern in _NAME_LISTS for f in sorted(folder.glob(pattern))):
            if not file.name.startswith("."):
                with parsing(file, "text"):
                    lines = text_of(file).rstrip().splitlines()
                return _Classes(file, dict(enumerate(map(str.strip, lines))))
    return None


def _configured(file: Path) -> _Classes:
    import yaml  # Here, since a PC that only serves an ONNX file does not have it.

    try:
        # This loader keeps all values as text, so that `no` and `007` stay names.
        config = yaml.load(text_of(file), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from error
    names = config["names"]
    pairs = enumerate(names) if isinstance(names, list) else names.items()
    return _Classes(file, {int(label): str(name) for label, name in pairs}, "kpt_shape" in config)
