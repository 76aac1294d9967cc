"""The two XML formats: Pascal VOC, with a file for each image, and CVAT, with one for all."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from partwise.data.marks import Annotation, Region
from partwise.data.shapes import Polygon, RunLengths, Shape
from partwise.data.sources.annotations.parsing import (
    bad_annotations,
    parsing,
    stated_size,
    text_of,
)

_ROOT = re.compile(r"<annotations?[\s>/]")
_ELLIPSE_CORNERS = 64


def is_annotation_xml(file: Path) -> bool:
    return _ROOT.search(text_of(file, errors="ignore", most_bytes=4096)) is not None


def read_xml(file: Path) -> list[Annotation]:
    with parsing(file, "XML"):
        root = ElementTree.parse(file).getroot()
    if root.tag == "annotation":
        with parsing(file, "Pascal VOC"):
            return [_voc_image(file, root)]
    if root.find("track") is not None:
        raise bad_annotations(file, "video tracks aren't supported. Export 'CVAT for images'.")
    return [_cvat_image(file, image) for image in root.iterfind("image")]


def _voc_image(file: Path, root: Element) -> Annotation:
    regions, tags = [], []
    for thing in root.iterfind("object"):
        kind = _texts(thing)["name"]
        if (outline := thing.find("polygon")) is not None:
            numbers = [e.text or "" for e in outline.iter() if re.fullmatch(r"[xy]\d*", e.tag)]
            regions.append(Region(kind, Polygon.of(numbers)))
        elif (box := thing.find("bndbox")) is not None:
            sides = (_texts(box)[side] for side in ("xmin", "ymin", "xmax", "ymax"))
            left, top, right, bottom = map(float, sides)
            # VOC counts pixels from 1, and includes the last.
            regions.append(Region(kind, Polygon.box(left - 1, top - 1, right, bottom)))
        else:
            tags.append(kind)
    size = stated_size(root.findtext("size/height"), root.findtext("size/width"))
    name = _texts(root).get("filename", "")
    return Annotation(file, tuple(regions), size=size, tags=tuple(tags), other_name=name)


def _texts(element: Element) -> dict[str, str]:
    return {child.tag: (child.text or "").strip() for child in element}


def _cvat_image(file: Path, image: Element) -> Annotation:
    with parsing(f"{file}, image '{image.get('name')}'", "CVAT XML"):
        shapes = [(thing.attrib["label"], list(_cvat_shapes(thing))) for thing in image]
        return Annotation(
            file,
            tuple(Region(kind, shape) for kind, drawn in shapes for shape in drawn),
            image.attrib["name"],
            stated_size(image.get("height"), image.get("width")),
            tuple(kind for kind, drawn in shapes if not drawn),
        )


def _cvat_shapes(thing: Element) -> Iterator[Shape]:
    """Nothing for a tag, a cuboid or a skeleton."""

    def numbers(*names: str) -> list[float]:
        return [float(text) for name in names for text in re.split("[,;]", thing.attrib[name])]

    degrees = float(thing.get("rotation", 0))
    match thing.tag:
        case "box":
            yield _turned(Polygon.box(*numbers("xtl", "ytl", "xbr", "ybr")), degrees)
        case "ellipse":
            angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
            circle = np.column_stack([np.cos(angles), np.sin(angles)])
            corners = circle * numbers("rx", "ry") + numbers("cx", "cy")
            yield _turned(Polygon.of(corners.flat), degrees)
        case "polygon" | "polyline":
            yield Polygon.of(numbers("points"), is_open=thing.tag == "polyline")
        case "points":
            yield from map(Polygon.of, Polygon.of(numbers("points")).corners)
        case "mask":
            height, width, top, left = map(int, numbers("height", "width", "top", "left"))
            yield RunLengths(np.array(numbers("rle"), np.int64), (height, width), "C", top, left)


def _turned(polygon: Polygon, degrees: float) -> Polygon:
    """Clockwise about its centre."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    centre = polygon.corners.mean(axis=0)
    return replace(polygon, corners=(polygon.corners - centre) @ [[cos, sin], [-sin, cos]] + centre)
