"""Arithmetic on boxes: left, top, right and bottom, in pixels."""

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
