"""The one path from a picture to a model's input."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from partwise.console import log
from partwise.data.picture import LUMA, REDUCE_ABOVE, Picture, ValueRange
from partwise.data.value_range import misfit, own_range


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

    def __call__(self, picture: Picture) -> torch.Tensor:
        """C × H × W, float32 in [0, 1]."""
        self._warn_of_misfit(picture)
        ranges = torch.tensor([self._range_of(picture)])
        return self.scale(self.stretch(picture.pixels[None]), ranges)[0]

    def stretch(self, pixels: np.ndarray) -> torch.Tensor:
        """B × h × w × c raw values to B × c × H × W, still raw, and grey if the model is."""
        if self.channels < pixels.shape[-1]:
            pixels = (pixels @ LUMA)[..., None]
        return _stretched(pixels, self.height, self.width)

    def scale(self, stretched: torch.Tensor, ranges: torch.Tensor) -> torch.Tensor:
        """Map each image's black and white (B × 2) to 0 and 1, and repeat grey for colour."""
        return _to_unit(stretched, ranges).expand(-1, self.channels, -1, -1).contiguous()

    def display(self, picture: Picture, max_side: int) -> Image.Image:
        """The picture for a page: 8-bit RGB with its own aspect ratio, never enlarged."""
        shrink = min(max_side / max(picture.size), 1)
        width, height = (max(round(side * shrink), 1) for side in picture.size)
        stretched = _stretched(picture.pixels[None], height, width)
        unit = _to_unit(stretched, torch.tensor([self._range_of(picture)]))[0]
        rgb = (unit * 255).round().byte().expand(3, -1, -1)
        return Image.fromarray(rgb.permute(1, 2, 0).contiguous().numpy())

    def _range_of(self, picture: Picture) -> ValueRange:
        is_float = picture.pixels.dtype.kind == "f"
        return picture.fixed_range or self.value_range or own_range(is_float)

    def _warn_of_misfit(self, picture: Picture) -> None:
        if picture.fixed_range is None:
            pixels = picture.pixels
            darkest, brightest = float(pixels.min()), float(pixels.max())
            if effect := misfit(darkest, brightest, pixels.dtype.kind == "f", self.value_range):
                log.warning("%s %s", picture.name, effect)


def _stretched(pixels: np.ndarray, height: int, width: int) -> torch.Tensor:
    images = torch.from_numpy(pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C"))
    if images.shape[2:] == (height, width):
        return images
    return F.interpolate(
        images, (height, width), mode="bilinear", antialias=True, align_corners=False
    )


def _to_unit(images: torch.Tensor, ranges: torch.Tensor) -> torch.Tensor:
    black, white = ranges.float().T[..., None, None, None]
    return torch.sub(images, black).div_(white - black).clamp_(0, 1)
