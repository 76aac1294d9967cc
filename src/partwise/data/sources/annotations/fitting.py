"""Laying annotations over their images, and naming those that don't fit."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from PIL import ExifTags, Image

from partwise.core.console import track
from partwise.core.errors import ImageError
from partwise.core.notices import Notice
from partwise.data.decoding import read_shape
from partwise.data.formats.samples import turns_sideways
from partwise.data.images import Images
from partwise.data.large.overview import slide_shape
from partwise.data.marks import Annotation, Mark, Region
from partwise.data.shapes import MaskFile, Polygon, Size

_NEARLY_ALL = 0.9


def fit(
    annotations: Mapping[str, Sequence[Annotation]], images: Images
) -> tuple[list[Mark | None], list[Notice]]:
    """Each image's mark, or None if nothing is marked on it. The keys are the images' names."""
    marks: list[Mark | None] = [None] * len(images)
    problems = list[Notice]()
    rows = [row for row in range(len(images)) if images.name(row) in annotations]
    for row in track(rows, "Reading masks", len(rows)):
        name = images.name(row)
        try:
            size = images.shape(row)[:2]
            found = [item for entry in annotations[name] for item in _fitted(entry, name, size)]
            problems += [item for item in found if isinstance(item, Notice)]
            if regions := [item for item in found if isinstance(item, Region)]:
                marks[row] = Mark(_finest(regions))
        except ImageError:  # The survey names an unreadable image, but it can read a slide.
            if slide_shape(name):
                cause = f"{name} is too large for a mask, so only its label is used."
                problems.append(Notice("unused_mask", cause, (name,)))
    return marks, problems


def _fitted(annotation: Annotation, image: str, size: Size) -> Iterator[Region | Notice]:
    """Its regions that mark something, each with the frame in which it was drawn."""

    def notice(kind: str, cause: str) -> Notice:
        return Notice(kind, f"The mask {annotation} {cause}", (str(annotation.file), image))

    try:
        frame, orientation = annotation.size or size, 1
        if annotation.is_mask:
            frame = read_shape(annotation.file, str(annotation.file))[:2]
        if frame != size and frame[::-1] == size and turns_sideways(turn := _orientation(image)):
            orientation = turn  # The tool ignored EXIF, and showed the pixels as they are stored.
        elif frame != size and annotation.regions:
            sizes = f"is {frame[1]} × {frame[0]} pixels, but {image} is {size[1]} × {size[0]}."
            # Resizing rounds each side by up to a pixel.
            if abs(frame[0] * size[1] - frame[1] * size[0]) >= max(*frame, *size):
                yield notice("mask_size", f"{sizes} The mask is left out. Draw it on that image.")
                return
            yield replace(
                notice("scaled_mask", f"{sizes} The mask is scaled to fit."), severity="minor"
            )
        for region in annotation.regions:
            region = replace(region, frame=frame, orientation=orientation)
            if isinstance(region.shape, Polygon) and region.shape.is_outside(frame):
                yield notice(
                    "mask_outside",
                    f"has a shape outside {image}, which is left out. Draw it again.",
                )
            elif not annotation.is_mask:
                yield region
            elif share := region.draw().mean():
                yield region
                if _NEARLY_ALL < share < 1:
                    remedy = "A mask must be bright on what it marks, and dark elsewhere."
                    yield notice(
                        "inverted_mask",
                        f"marks {share:.0%} of its image, so it may be inverted. {remedy}",
                    )
    except ImageError as error:
        yield Notice("unreadable_mask", str(error), (str(annotation.file),))


def _finest(regions: list[Region]) -> tuple[Region, ...]:
    """A mask replaces the boxes around it, unless only they tell its classes apart."""
    masks = [region for region in regions if isinstance(region.shape, MaskFile)]
    kinds = {region.kind for region in regions if region not in masks}
    needs_boxes = len(kinds) > 1 and not kinds <= {mask.kind for mask in masks}
    return tuple(masks if masks and not needs_boxes else regions)


def _orientation(image: str) -> int:
    with suppress(OSError, SyntaxError, ValueError), Image.open(image) as opened:
        return int(opened.getexif().get(ExifTags.Base.Orientation, 1))
    return 1
