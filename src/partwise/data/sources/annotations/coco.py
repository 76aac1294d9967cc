"""COCO JSON: one file that lists images, with polygons, run-length masks or boxes."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from partwise.core.errors import requiring_extra
from partwise.data.marks import Annotation, Region
from partwise.data.shapes import Polygon, RunLengths, Shape, Size
from partwise.data.sources.annotations.parsing import (
    bad_annotations,
    parsing,
    stated_size,
    text_of,
)


def is_coco(file: Path) -> bool:
    text = text_of(file, errors="ignore")
    return all(f'"{key}"' in text for key in ("images", "annotations", "file_name"))


def read_coco(file: Path) -> list[Annotation]:
    with parsing(file, "COCO JSON"):
        content = json.loads(text_of(file))
        images = {str(image["id"]): image for image in content["images"]}
        if len(images) < len(content["images"]):
            raise ValueError("several images have the same id")
        kinds = content.get("categories") or ()
        names = {str(kind["id"]): str(kind["name"] or kind["id"]).strip() for kind in kinds}
        regions, tags = defaultdict[str, list[Region]](list), defaultdict[str, list[str]](list)
        sizes = {id: stated_size(i.get("height"), i.get("width")) for id, i in images.items()}
        for number, entry in enumerate(content["annotations"], start=1):
            with parsing(place := f"{file}, annotation {number}", "COCO JSON"):
                if (id := str(entry["image_id"])) not in images:
                    cause = f"no image has the id {id}. Add that image, or remove the annotation."
                    raise bad_annotations(place, cause)
                category = str(entry.get("category_id", ""))
                kind, shapes = names.get(category, category), _shapes(entry)
                regions[id] += [Region(kind, shape) for shape in shapes]
                tags[id] += [kind] if kind and not shapes else []  # A caption has neither.
                if isinstance(runs := entry.get("segmentation"), dict) and runs:
                    sizes[id] = stated_size(*runs["size"])
        return [
            Annotation(file, (*regions[id],), str(image["file_name"]), sizes[id], (*tags[id],))
            for id, image in images.items()
        ]


def _shapes(entry: dict[str, Any]) -> list[Shape]:
    """The outline, or else the box."""
    segmentation = entry.get("segmentation") or []
    if isinstance(segmentation, dict):
        (height, width), counts = map(int, segmentation["size"]), segmentation["counts"]
        if not isinstance(counts, str):
            return [RunLengths(np.array(counts, np.int64), (height, width), "F")]
        return [CompressedRuns(counts, (height, width))]
    if segmentation and not isinstance(segmentation[0], list):  # Some tools drop the outer list.
        segmentation = [segmentation]
    if outlines := [outline for outline in segmentation if outline]:
        return [Polygon.of(outline) for outline in outlines]
    if not entry.get("bbox"):
        return []
    left, top, across, down = map(float, entry["bbox"][:4])
    return [Polygon.box(left, top, left + across, top + down)]


@dataclass(frozen=True)
class CompressedRuns:
    counts: str
    size: Size

    def __post_init__(self) -> None:
        self.draw(self.size)  # Fails now, while the error can name the annotation.

    def draw(self, size: Size) -> np.ndarray:
        with requiring_extra("coco", "Reading COCO's compressed masks"):
            from pycocotools import mask
        runs = {"counts": self.counts, "size": list(self.size)}
        # pycocotools leaves the pixels after the last run as it found them in memory.
        if (pixels := np.asarray(mask.decode(runs) > 0)).sum() != mask.area(runs):
            raise ValueError("a mask's run lengths don't fill its rectangle")
        return pixels
