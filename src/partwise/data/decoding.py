"""The one image decoder, shared by training, prediction and reports."""

import io
import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, BinaryIO, Protocol, TypeAlias, runtime_checkable

from PIL import Image, ImageFile, UnidentifiedImageError

from partwise.core.errors import ImageError, PartwiseError
from partwise.core.notices import warn
from partwise.data.formats import SIGNATURE_BYTES, Format, arrays, foreign, format_of, pillow
from partwise.data.formats.open_files import contents_of, is_open_file
from partwise.data.formats.samples import from_samples, implies_bit_depth
from partwise.data.limits import Limits
from partwise.data.picture import REDUCE_ABOVE, ImageShape, Picture, refusal, too_large, unsupported


@runtime_checkable
class NDArray(Protocol):
    """NumPy's array or torch's tensor, named without importing torch."""

    @property
    def ndim(self) -> int: ...

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __dlpack__(self) -> object: ...


ImageLike: TypeAlias = "str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | NDArray"

EXTRA_BAND = "An extra channel (such as infrared, or an alpha channel with no opaque pixel)"
BAND_ADVICE = "If it matters, save it as one of three RGB channels."
FRAMES_ADVICE = "If the other frames matter, save each as a file of its own."

# How Pillow and libheif word a feature that they lack. They raise the same types for damage.
_LACKING = re.compile(r"unsupported|not supported|cannot handle|no decod|MAX_TEXT", re.IGNORECASE)

# A list may hold one lazily opened image twice, and loading it isn't thread-safe.
_callers_images = threading.Lock()


def decode(image: ImageLike, *, reduce_above: int = REDUCE_ABOVE) -> Picture:
    """Decode one image, or raise ImageError.

    Args:
        image: A path, a file's bytes, a file open in binary mode, a PIL image, or an RGB or grey
            array or tensor.
        reduce_above: An image of more pixels than this is halved until it has no more.
    """
    return warn_of_frames(read_picture(image, name_of(image) or "the image", reduce_above))


def count_pixels(image: ImageLike) -> int:
    """How many pixels `decode` would unpack, from the header alone. It raises the same errors."""
    height, width, _ = read_shape(image, name_of(image) or "the image")
    return height * width


def warn_of_frames(picture: Picture) -> Picture:
    """Warn of the frames and bands that were left out."""
    if picture.has_more_frames:
        warn("several_frames", f"Only the first frame of {picture.name} is used. {FRAMES_ADVICE}")
    if picture.has_extra_band:
        warn("extra_band", f"{EXTRA_BAND} is ignored in {picture.name}. {BAND_ADVICE}")
    return picture


def read_picture(image: object, name: str, reduce_above: int) -> Picture:
    """`decode` without its warnings, for data sets, which warn once for all their files."""
    with naming_errors(name), _decoder_settings:
        if isinstance(image, Image.Image):
            with _callers_images:
                picture = pillow.convert(image, reduce_above)
        elif arrays.is_array(image):
            samples = arrays.channels_last(image)
            is_known = implies_bit_depth(samples.dtype, in_memory=True)
            picture = from_samples(samples, reduce_above, depth_is_known=is_known)
        else:
            with _opened(image) as (stream, reader):
                picture = reader.read(stream, reduce_above)
    return replace(picture, name=name)


def read_shape(image: object, name: str) -> ImageShape:
    """The shape that `read_picture` would give before any reduction, from the header alone."""
    with naming_errors(name), _decoder_settings:
        if isinstance(image, Image.Image):
            return pillow.shape_of(image)
        if arrays.is_array(image):
            height, width, channels = arrays.channels_last(image).shape
            return ImageShape(height, width, 1 if channels < 3 else 3)
        with _opened(image) as (stream, reader):
            return reader.read_shape(stream)


def name_of(image: object) -> str | None:
    path = getattr(image, "name", None) if is_open_file(image) else image
    return os.fsdecode(path) if isinstance(path, str | os.PathLike) else None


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
        return too_large("over twice as many pixels as allowed")
    if isinstance(error, MemoryError):
        return refusal("it is too large for the free memory. Cut it into pieces.", "too_large")
    # Codecs answer a damaged file with any kind of exception.
    detail = "bad header" if isinstance(error, UnidentifiedImageError) else str(error).strip()
    if isinstance(error, NotImplementedError) or _LACKING.search(detail):
        return unsupported(f"a variant of its format ({detail})")
    return refusal(f"it is truncated or damaged ({detail}). Replace or remove it.", "damaged")


@contextmanager
def _opened(image: object) -> Iterator[tuple[BinaryIO, Format]]:
    with _stream(image) as stream:
        start = stream.read(SIGNATURE_BYTES)
        if not start:
            raise refusal("it is empty. Replace or remove it.", "empty")
        if (reader := format_of(start)) is None:
            raise foreign.refusal_of(start)
        stream.seek(0)
        yield stream, reader


def _stream(image: object) -> BinaryIO:
    if isinstance(image, bytes | bytearray | memoryview):
        return io.BytesIO(image)
    if is_open_file(image):
        # A copy, because libtiff reads by descriptor, which bypasses a wrapper such as gzip's.
        return io.BytesIO(contents_of(image))
    if (name := name_of(image)) is None:
        raise refusal(
            f"it is of type {type(image).__name__}. "
            "Give a path, bytes, an open file, a PIL image, an array or a tensor.",
            "not_an_image",
        )
    path = Path(name)
    if path.exists() and not path.is_file():  # Opening a named pipe would wait for ever.
        raise refusal("it isn't a regular file. Give the path of an image.", "not_an_image")
    return path.open("rb")


@contextmanager
def _settings() -> Iterator[None]:
    """Pillow's process-wide settings, overridden while images are being decoded."""
    previous = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
    Image.MAX_IMAGE_PIXELS = Limits.from_environment().max_pixels
    # Many programs switch this on, and half a JPEG then passes for a whole one.
    ImageFile.LOAD_TRUNCATED_IMAGES = False
    try:
        with warnings.catch_warnings():
            # These warnings are about metadata, name no file, and repeat what a refusal will say.
            warnings.filterwarnings("ignore", module=r"(PIL|pydicom)(\.|$)")
            yield
    finally:
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = previous


class _SharedSettings:
    """Applies the settings when the first thread enters, and restores them when the last leaves."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads = 0
        self._restore = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._threads == 0:
                self._restore.enter_context(_settings())
            self._threads += 1

    def __exit__(self, *_exception: object) -> None:
        with self._lock:
            self._threads -= 1
            if self._threads == 0:
                self._restore.close()


_decoder_settings = _SharedSettings()
