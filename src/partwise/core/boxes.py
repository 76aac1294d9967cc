"""Arithmetic on boxes: left, top, right and bottom, in pixels."""

import re

from partwise.core.results import Box


def size_of(box: Box) -> tuple[int, int]:
    return box[2] - box[0], box[3] - box[1]


def moved(box: Box, x: int, y: int) -> Box:
    return box[0] + x, box[1] + y, box[2] + x, box[3] + y


def scaled(box: Box, size: tuple[int, int], new_size: tuple[int, int]) -> Box:
    """The pixels that a box touches once its image has another size."""
    (left, top, right, bottom), (width, height), (new_width, new_height) = box, size, new_size
    return (
        left * new_width // width,
        top * new_height // height,
        -(-right * new_width // width),
        -(-bottom * new_height // height),
    )


def size_in(text: str) -> tuple[int, int] | None:
    """Height and width, if the text is one number or HEIGHTxWIDTH."""
    match = re.fullmatch(r"([0-9]{1,9})(?:[xX×]([0-9]{1,9}))?", text.strip())
    return (int(match[1]), int(match[2] or match[1])) if match else None
