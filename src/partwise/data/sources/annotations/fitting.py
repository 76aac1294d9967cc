"""Laying annotations over their images, and naming those that don't fit."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from PIL import ExifTags, Image

from partwise.core.console import track
from partwise.core.errors import ImageError
from partwise.core.notices import Notice
from partwise.core.wording import counted, some
from partwise.data.decoding import read_shape
from partwise.data.formats.samples import turns_sideways
from partwise.data.images import Images
from partwise.data.marks import Mark, MaskFile, Region, Size
from partwise.data.sources.annotations.annotation import Annotation

_NEARLY_ALL = 0.9


def fit(
    by_row: Mapping[int, Sequence[Annotation]], images: Images
) -> tuple[list[Mark | None], list[Notice]]:
    """Each image's mark, or None if nothing is marked on it."""
    marks: list[Mark | None] = [None] * len(images)
    problems, inverted = list[Notice](), list[str]()
    for row in track(list(by_row), "Reading masks", len(by_row)):
        try:
            size = images.shape(row)[:2]
        except ImageError:  # The survey names the image.
            continue
        regions = list[Region]()
        for annotation in by_row[row]:
            try:
                for region in _placed(annotation, images.name(row), size, problems):
                    if share := region.draw().mean():
                        regions.append(region)
                    if isinstance(region.shape, MaskFile) and _NEARLY_ALL < share < 1:
                        inverted.append(str(annotation))
            except ImageError as error:
                problems.append(Notice("unreadable_mask", str(error), (str(annotation.file),)))
        marks[row] = Mark(tuple(regions)) if regions else None
    if inverted:
        message = (
            f"Nearly the whole image is marked by {counted(len(inverted), 'mask')}: "
            f"{some(inverted)}. A mask must be bright on what it marks, and dark elsewhere."
        )
        problems.append(Notice("inverted_mask", message, tuple(inverted)))
    return marks, problems


def _placed(
    annotation: Annotation, image: str, size: Size, problems: list[Notice]
) -> Iterator[Region]:
    """Its regions, each with the frame in which it was drawn, or none if that can't be `image`."""
    frame, orientation = annotation.size or size, 1
    if any(isinstance(region.shape, MaskFile) for region in annotation.regions):
        frame = read_shape(annotation.file, str(annotation.file))[:2]
    if frame != size and frame[::-1] == size and turns_sideways(turn := _orientation(image)):
        orientation = turn  # The tool ignored EXIF, and showed the pixels as they are stored.
    elif frame != size and annotation.regions:
        # Resizing rounds each side by up to a pixel.
        is_scaled = abs(frame[0] * size[1] - frame[1] * size[0]) < max(*frame, *size)
        effect = "It is scaled to fit." if is_scaled else "It is left out: draw it on that image."
        message = (
            f"The mask {annotation} is {frame[1]} × {frame[0]} pixels, "
            f"but {image} is {size[1]} × {size[0]}. {effect}"
        )
        files = (str(annotation.file), image)
        problems.append(Notice("mask_size", message, files, "minor" if is_scaled else "warning"))
        if not is_scaled:
            return
    for region in annotation.regions:
        yield replace(region, frame=frame, orientation=orientation)


def _orientation(image: str) -> int:
    with suppress(OSError, SyntaxError, ValueError), Image.open(image) as opened:
        return int(opened.getexif().get(ExifTags.Base.Orientation, 1))
    return 1
