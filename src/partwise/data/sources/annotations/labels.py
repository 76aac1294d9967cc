"""Labels for images that have only annotations."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from partwise.core.errors import ImageError
from partwise.core.notices import Notice
from partwise.core.wording import argument, counted, some
from partwise.data.dataset import UNMARKED
from partwise.data.decoding import read_shape
from partwise.data.label_sets import joined
from partwise.data.marks import Annotation, Mark, Region
from partwise.data.names import casefold, is_normal_name
from partwise.data.shapes import MaskFile

DEFECT = "defect"
"""The class of what a mask marks, if nothing names it."""


def labels_from(
    annotations: Mapping[str, Sequence[Annotation]], images: Sequence[str], *, multi_label: bool
) -> tuple[list[str], list[Notice]]:
    """Tags are the labels if every marked image has one. Otherwise regions come first."""
    regions = {image: _regions(image, annotations.get(image, ())) for image in images}
    tags = {
        image: [tag or DEFECT for found in annotations.get(image, ()) for tag in found.tags]
        for image in images
    }
    all_are_tagged = all(tags[image] for image in images if regions[image])
    labels, mixed = [], []
    for image in images:
        kinds = [region.kind for region in regions[image]]
        if multi_label:
            labels.append(joined(dict.fromkeys(kinds + tags[image])))
            continue
        names = tags[image] if all_are_tagged else kinds or tags[image]
        # A box that says 'good' is around a part, and never outweighs a defect.
        names = [name for name in names if not is_normal_name(name)] or names or [UNMARKED]
        if len(set(map(casefold, names))) > 1:
            mixed.append(image)
            names.sort(key=_areas(image, regions[image]).__getitem__, reverse=True)
        labels.append(names[0])
    if not mixed:
        return labels, []
    message = (
        f"Several classes are marked in {counted(len(mixed), 'image')}: {some(mixed)}. Each is "
        "labelled with the class that covers the largest area. To learn all of them, train with "
        f"{argument('multi_label', True)}."
    )
    return labels, [Notice("several_labels", message, tuple(mixed))]


def _regions(image: str, annotations: Sequence[Annotation]) -> list[Region]:
    """The regions that name a kind, or else the others as defects."""
    regions = []
    # A file that names the classes outranks the name of a mask's folder.
    listed = [found for found in annotations if found.regions and not found.is_mask]
    for annotation in listed or annotations:
        if not annotation.is_mask or _marks_anything(annotation.file):
            # A folder that the image lies in too, such as day-1/, is where both are kept.
            is_place = annotation.is_mask and annotation.file.parent.name in Path(image).parts
            regions += [
                replace(
                    region, kind="" if is_place else region.kind, frame=annotation.size or (0, 0)
                )
                for region in annotation.regions
            ]
    return [r for r in regions if r.kind] or [replace(r, kind=DEFECT) for r in regions]


def _marks_anything(mask: Path) -> bool:
    try:
        return bool(MaskFile(mask).draw((0, 0)).any())
    except ImageError:  # It is named when it is laid over its image. Nobody masks a good part.
        return True


def _areas(image: str, regions: list[Region]) -> Counter[str]:
    try:
        size = read_shape(image, image)[:2]
        framed = [
            region if any(region.frame) else replace(region, frame=size) for region in regions
        ]
        return Counter(
            {
                kind: int(Mark(tuple(r for r in framed if r.kind == kind)).draw().sum())
                for kind in {region.kind for region in regions}
            }
        )
    except ImageError:  # The survey names the file.
        return Counter()
