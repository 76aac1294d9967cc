"""Reading an array whose header can't be trusted."""

import math
from collections.abc import Iterator
from typing import IO

import numpy as np

from partwise.core.errors import InputError
from partwise.core.files import spilled
from partwise.data.limits import Limits

_CHUNK_BYTES = 1 << 22


def bad_array(name: object, cause: str) -> InputError:
    return InputError(f"{name}: {cause}", kind="bad_array")


def read_values(
    stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype, at_most: int, name: object
) -> np.ndarray:
    """The flat values that a header promised, from a stream of no more than `at_most` bytes."""
    promised = math.prod(shape) * dtype.itemsize
    truncated = bad_array(
        name,
        f"the header promises {promised:,} bytes, more than the file holds. "
        "It is truncated or damaged; copy or download it again.",
    )
    if promised > at_most or min(shape, default=0) < 0:
        raise truncated
    if promised > (limits := Limits.from_environment()).max_array_bytes:
        message = f"{name} is too large, with {promised:,} bytes; "
        raise InputError(f"{message}{limits.describe('max_array_bytes')}.", kind="too_large")
    if not promised:
        raise bad_array(name, f"it is empty, with the shape {shape}. Save it with some images.")
    # A compressed stream's true length is unknown, so space is taken only as data arrives.
    if len(data := spilled(_chunks(stream, promised))) < promised:
        raise truncated
    if stream.read(1):  # Reaching the end also verifies a compressed stream's checksum.
        raise bad_array(name, "it holds more than its header says. Copy or download it again.")
    return data.view(dtype)


def _chunks(stream: IO[bytes], left: int) -> Iterator[bytes]:
    while left and (chunk := stream.read(min(_CHUNK_BYTES, left))):
        left -= len(chunk)
        yield chunk
