"""An image's shape, size, compression and colour, and how they differ from the training images'."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Literal, NamedTuple, Self

import numpy as np

from partwise.data.picture import LOSSLESS, Compression, Picture

Colour = Literal["grey", "some", "colour"]  # `some` is a faint cast, or a spot such as rust

# How far beyond all the training images another one must lie.
TIMES_WIDER, TIMES_LARGER, QUALITY_DROP = 1.1, 1.2, 10
FULL_DETAIL = 2  # times the model's size, from which all sizes look alike once they are reduced
SAMPLED_SIDE = 32
LEAST_CHROMA = 0.015  # of the brightest value
COLOURED_SHARE = 0.1


@dataclass(frozen=True)
class Camera:
    """What a camera's settings, or a program that saves a picture again, decide of it."""

    size: tuple[int, int]  # width and height
    compression: Compression | None
    colour: Colour

    @classmethod
    def of(cls, picture: Picture) -> "Camera":
        return _shared(picture.size, picture.compression, _colour(picture.pixels))

    @property
    def aspect(self) -> float:
        return self.size[0] / self.size[1]

    @property
    def side(self) -> float:
        return math.sqrt(math.prod(self.size))


_shared = lru_cache(maxsize=1024)(Camera)  # A million images then need only a few objects.


class CameraChange(NamedTuple):
    """`now` and `before` each complete a sentence, as in 'it is 16:9' and 'they were square'."""

    kind: str
    now: str
    before: str


@dataclass(frozen=True)
class CameraRange:
    """What all of a model's training images had in common."""

    aspects: tuple[float, float]
    sizes: tuple[tuple[int, int], tuple[int, int]]  # the smallest and the largest
    input_side: float  # the root of the area at which the model reads them
    codecs: tuple[str, ...]  # none if any image was given as pixels, whose past is unknown
    lowest_quality: int | None  # among the JPEGs
    colours: tuple[Colour, ...]
    sees_colour: bool
    is_tiled: bool

    @classmethod
    def of(
        cls, cameras: Collection[Camera], input_shape: Sequence[int], *, is_tiled: bool = False
    ) -> Self:
        """`input_shape` is the model's channels, height and width."""
        aspects = [camera.aspect for camera in cameras]
        sizes = sorted({camera.size for camera in cameras}, key=lambda x: (math.prod(x), x))
        known = [camera.compression for camera in cameras if camera.compression]
        return cls(
            aspects=(min(aspects), max(aspects)),
            sizes=(sizes[0], sizes[-1]),
            input_side=math.sqrt(math.prod(input_shape[1:])),
            codecs=tuple(sorted({x.codec for x in known})) if len(known) == len(cameras) else (),
            lowest_quality=min((x.quality for x in known if x.quality), default=None),
            colours=tuple(sorted({camera.colour for camera in cameras})),
            sees_colour=input_shape[0] > 1,
            is_tiled=is_tiled,
        )

    @property
    def is_grey(self) -> bool:
        return self.colours == ("grey",)

    def changes(self, camera: Camera) -> list[CameraChange]:
        """Only those that alter what the model is given."""
        geometry = [*self._of_shape(camera)] or [*self._of_size(camera)]
        return ([] if self.is_tiled else geometry) + self.changes_in_tiles(camera)

    def changes_in_tiles(self, camera: Camera) -> list[CameraChange]:
        return [*self._of_compression(camera.compression), *self._of_colour(camera)]

    def _of_shape(self, camera: Camera) -> Iterator[CameraChange]:
        if not _is_near(camera.aspect, *self.aspects, TIMES_WIDER):
            before = _span(*map(_aspect_text, self.aspects))
            yield CameraChange("other_shape", _aspect_text(camera.aspect), before)

    def _of_size(self, camera: Camera) -> Iterator[CameraChange]:
        sides = (camera.side, *(math.sqrt(math.prod(size)) for size in self.sizes))
        side, smallest, largest = (min(side, FULL_DETAIL * self.input_side) for side in sides)
        if not _is_near(side, smallest, largest, TIMES_LARGER):
            now, *before = (f"{width}x{height}" for width, height in (camera.size, *self.sizes))
            yield CameraChange("other_size", f"{now} px", f"{_span(*before)} px")

    def _of_compression(self, now: Compression | None) -> Iterator[CameraChange]:
        if now is None or not self.codecs:
            return
        if now.codec not in self.codecs:
            before = " or ".join(_compression_text(Compression(codec)) for codec in self.codecs)
            yield CameraChange("other_compression", _compression_text(now), before)
        elif now.quality and now.quality <= (self.lowest_quality or 0) - QUALITY_DROP:
            before = f"of quality {self.lowest_quality} or more"
            yield CameraChange("other_compression", _compression_text(now), before)

    def _of_colour(self, camera: Camera) -> Iterator[CameraChange]:
        if self.sees_colour and camera.colour == "grey" and "grey" not in self.colours:
            yield CameraChange("other_colour", "grey", "in colour")
        elif self.sees_colour and camera.colour == "colour" and self.is_grey:
            yield CameraChange("other_colour", "in colour", "grey")


def _colour(pixels: np.ndarray) -> Colour:
    """By the pixels, since many cameras save grey pictures as RGB."""
    if pixels.shape[2] == 1:
        return "grey"
    down, across = (max(1, side // SAMPLED_SIDE) for side in pixels.shape[:2])
    planes = np.moveaxis(pixels[::down, ::across], 2, 0).astype(np.float32, order="C")
    chroma = np.ptp(planes, axis=0)
    is_coloured = (chroma > LEAST_CHROMA * abs(planes).max()).mean() > COLOURED_SHARE
    return "colour" if is_coloured else "some" if chroma.any() else "grey"


def _is_near(value: float, lowest: float, highest: float, factor: float) -> bool:
    return lowest / factor <= value <= highest * factor


def _span(first: str, last: str) -> str:
    return first if first == last else f"between {first} and {last}"


def _aspect_text(aspect: float) -> str:
    """As a camera's menu has it: 16:9, and not 199:112."""
    ratio = Fraction(max(aspect, 1 / aspect)).limit_denominator(10)
    sides = (ratio.numerator, ratio.denominator)
    return "square" if ratio == 1 else "{}:{}".format(*sides[:: 1 if aspect > 1 else -1])


def _compression_text(compression: Compression) -> str:
    if compression == LOSSLESS:
        return "saved without loss"
    quality = f" at quality {compression.quality}" if compression.quality else ""
    return f"saved as {compression.codec}{quality}"
