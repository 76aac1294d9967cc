"""The one path from a picture to a model's input. It needs no torch."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from partwise.backbones.resizing import resize
from partwise.backbones.tiling import TileLayout
from partwise.data.large.overview import IN_TILES
from partwise.data.picture import LUMA, REDUCE_ABOVE, Picture
from partwise.data.roi import Roi
from partwise.data.value_range import checked_range, range_of

GREY = 0.5  # what a model sees outside its region of interest


@dataclass(frozen=True)
class Normalisation:
    """Per channel, applied to images in [0, 1]. The defaults are ImageNet's."""

    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Preprocessing:
    """Stretches the whole picture to one size, in float32: no cropping, padding or rounding."""

    height: int
    width: int
    channels: int
    value_range: tuple[float, float] | None = None
    """Black and white in images deeper than 8 bits. None means 0 to 65535, or 0 to 1 in floats."""
    resize: Literal["stretch-bilinear-antialias"] = "stretch-bilinear-antialias"
    reduce_above: int = REDUCE_ABOVE
    roi: Roi | None = None
    """Hidden here, and not in the features, since a transformer's cells see the whole image."""
    tiles: TileLayout | None = None
    """With it, the picture is one tile, which was cut with the region of interest hidden."""

    def __post_init__(self) -> None:
        if min(self.height, self.width, self.reduce_above) < 1:
            raise ValueError("height, width and reduce_above must be at least 1")
        if self.channels not in (1, 3):
            raise ValueError(f"channels must be 1 or 3, not {self.channels}")
        if self.resize != "stretch-bilinear-antialias":
            raise ValueError(f"'{self.resize}' is not a known resize rule")
        if self.value_range is not None:
            black, white = self.value_range
            if not (black < white and math.isfinite(white - black)):
                raise ValueError(f"the range must go from low to high, not {black} to {white}")
        if not self.inside().any():
            raise ValueError(
                f"nothing is left of the region of interest at {self.height}x{self.width} pixels"
            )

    @property
    def identity(self) -> dict[str, Any]:
        """For cache keys and model ids, which must not change for a model without the last two."""
        fields = asdict(self).items()
        return {key: value for key, value in fields if key not in ("roi", "tiles") or value}

    def in_tiles(self, layout: TileLayout) -> "Preprocessing":
        return replace(self, tiles=layout, reduce_above=IN_TILES)

    def inside(self) -> np.ndarray:
        """H × W booleans: the pixels that the model sees. Without a region, that is all."""
        if self.roi is None or self.tiles:
            return np.ones((self.height, self.width), bool)
        return self.roi.interior(self.height, self.width).copy()

    def __call__(self, picture: Picture) -> np.ndarray:
        """C × H × W, float32 in [0, 1]."""
        ranges = np.array([checked_range(picture, self.value_range, self.roi)])
        (pixels,) = self.scale(self.stretch(picture.pixels[None]), ranges)
        return np.asarray(pixels)

    def stretch(self, pixels: np.ndarray) -> np.ndarray:
        """B × h × w × c raw values to B × c × H × W, still raw, and grey if the model is."""
        if self.channels < pixels.shape[3]:
            pixels = (pixels.astype(np.float32) @ np.array(LUMA, np.float32))[..., None]
        return resize(pixels, self.height, self.width)

    def scale(self, stretched: np.ndarray, ranges: np.ndarray) -> np.ndarray:
        """Map each image's black and white (B × 2) to 0 and 1, and repeat grey for colour."""
        black, white = ranges.astype(np.float32).T[..., None, None, None]
        unit: np.ndarray = stretched - black
        np.clip(np.divide(unit, white - black, out=unit), 0, 1, out=unit)
        if self.roi is not None:
            unit[:, :, ~self.inside()] = GREY
        return unit if unit.shape[1] == self.channels else unit.repeat(self.channels, 1)

    def display(self, picture: Picture, max_side: int) -> Image.Image:
        """The picture for a page: 8-bit RGB with its own aspect ratio, never enlarged."""
        shrink = min(max_side / max(picture.size), 1)
        width, height = (max(round(side * shrink), 1) for side in picture.size)
        shown = replace(self, height=height, width=width, channels=3, roi=None)
        ranges = np.array([range_of(picture, self.value_range, self.roi)])
        return as_image(shown.scale(shown.stretch(picture.pixels[None]), ranges)[0])


def as_image(pixels: ArrayLike) -> Image.Image:
    """Channels × H × W in [0, 1] as 8-bit RGB."""
    levels = np.rint(np.asarray(pixels) * 255).astype(np.uint8).transpose(1, 2, 0)
    return Image.fromarray(np.broadcast_to(levels, (*levels.shape[:2], 3)).copy())
