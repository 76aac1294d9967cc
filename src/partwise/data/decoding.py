"""The one image decoder, shared by training, prediction and reports."""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeAlias

import numpy as np
from PIL import Image, UnidentifiedImageError

from partwise.console import log
from partwise.data.formats import SIGNATURE_BYTES, Format, arrays, format_of, pillow
from partwise.data.formats.settings import decoder_settings
from partwise.data.picture import REDUCE_ABOVE, Picture, Shape, from_samples, refusal, too_large
from partwise.errors import ImageError, PartwiseError

if TYPE_CHECKING:
    import torch

ImageLike: TypeAlias = "str | os.PathLike[str] | bytes | Image.Image | np.ndarray | torch.Tensor"

# A list may hold one lazily opened image twice, and loading it isn't thread-safe.
_callers_images = threading.Lock()


def decode(image: ImageLike, *, reduce_above: int = REDUCE_ABOVE) -> Picture:
    """Decode a file, its bytes, a PIL image or an array, or raise ImageError.

    An image of more than `reduce_above` pixels is halved until it has no more.
    """
    return warn_of_frames(read_picture(image, name_of(image) or "the image", reduce_above))


def warn_of_frames(picture: Picture) -> Picture:
    if picture.has_more_frames:
        log.warning("%s has several frames; only the first is used.", picture.name)
    return picture


def read_picture(image: object, name: str, reduce_above: int) -> Picture:
    """`decode` without its warning, for data sets, which warn once for all their files."""
    with naming_errors(name), decoder_settings:
        if isinstance(image, Image.Image):
            with _callers_images:
                picture = pillow.convert(image, reduce_above)
        elif _is_array(image):
            picture = from_samples(arrays.channels_last(image), reduce_above)
        else:
            with _opened(image) as (stream, reader):
                picture = reader.read(stream, reduce_above)
    return replace(picture, name=name)


def read_shape(image: object, name: str) -> Shape:
    """The shape that `read_picture` would give before any reduction, from the header alone."""
    with naming_errors(name), decoder_settings:
        if isinstance(image, Image.Image):
            return pillow.shape_of(image)
        if _is_array(image):
            height, width, channels = arrays.channels_last(image).shape
            return Shape(height, width, 1 if channels < 3 else 3)
        with _opened(image) as (stream, reader):
            return reader.read_shape(stream)


def name_of(image: object) -> str | None:
    return os.fsdecode(image) if isinstance(image, str | os.PathLike) else None


@contextmanager
def naming_errors(name: str) -> Iterator[None]:
    """Turn whatever goes wrong with one image into an ImageError that names it."""
    try:
        yield
    except Exception as error:
        if isinstance(error, PartwiseError) and not isinstance(error, ImageError):
            raise
        cause = _explained(error)
        raise ImageError(f"Can't read {name}: {cause}", kind=cause.kind) from error


def _explained(error: Exception) -> ImageError:
    if isinstance(error, ImageError):
        return error
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return refusal("there is no such file. Check the path.", "not_found")
    if isinstance(error, PermissionError):
        return refusal("permission was denied. Make the file readable.", "no_permission")
    if isinstance(error, Image.DecompressionBombError):
        return too_large("more than twice the pixels allowed")
    if isinstance(error, MemoryError):
        return refusal("it is too large for the free memory. Cut it into tiles.", "too_large")
    # Codecs answer a damaged file with any kind of exception.
    detail = "bad header" if isinstance(error, UnidentifiedImageError) else error
    return refusal(f"it is truncated or damaged ({detail}). Replace or remove it.", "damaged")


def _is_array(image: object) -> bool:
    return isinstance(image, np.ndarray) or arrays.is_tensor(image)


@contextmanager
def _opened(image: object) -> Iterator[tuple[BinaryIO, Format]]:
    with _stream(image) as stream:
        start = stream.read(SIGNATURE_BYTES)
        if not start:
            raise refusal("it is empty. Replace or remove it.", "empty")
        if (reader := format_of(start)) is None:
            raise refusal(
                "it isn't an image in a known format. Convert it to PNG or JPEG, or remove it.",
                "not_an_image",
            )
        stream.seek(0)
        yield stream, reader


def _stream(image: object) -> BinaryIO:
    if isinstance(image, bytes | bytearray):
        return io.BytesIO(image)
    if (name := name_of(image)) is None:
        raise refusal(
            f"it is of type {type(image).__name__}. "
            "Give a path, bytes, a PIL image, an array or a tensor.",
            "not_an_image",
        )
    path = Path(name)
    if path.exists() and not path.is_file():  # Opening a named pipe would wait for ever.
        raise refusal("it isn't a regular file. Give the path of an image.", "not_an_image")
    return path.open("rb")
