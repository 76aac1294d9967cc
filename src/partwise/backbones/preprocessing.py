"""The one path from a picture to a model's input."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from partwise.data.picture import LUMA, REDUCE_ABOVE, Picture
from partwise.data.roi import Roi
from partwise.data.value_range import checked_range, range_of

GREY = 0.5  # what a model sees outside its region of interest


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
        """For cache keys and model ids, which must not change for a model without a region."""
        return {key: value for key, value in asdict(self).items() if key != "roi" or value}

    def inside(self) -> np.ndarray:
        """H × W booleans: the pixels that the model sees. Without a region, that is all."""
        if self.roi is None:
            return np.ones((self.height, self.width), bool)
        return self.roi.interior(self.height, self.width).copy()

    def __call__(self, picture: Picture) -> torch.Tensor:
        """C × H × W, float32 in [0, 1]."""
        ranges = torch.tensor([checked_range(picture, self.value_range, self.roi)])
        return self.scale(self.stretch(picture.pixels[None]), ranges)[0]

    def stretch(self, pixels: np.ndarray) -> torch.Tensor:
        """B × h × w × c raw values to B × c × H × W, still raw, and grey if the model is."""
        channels_first = pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C")
        return self.resize_batch(torch.from_numpy(channels_first))

    def resize_batch(self, images: torch.Tensor) -> torch.Tensor:
        """B × c × h × w to B × c × H × W. Files, tensors and the ONNX graph all pass here."""
        if self.channels < images.shape[1]:
            images = (images.movedim(1, -1) @ images.new_tensor(LUMA)[:, None]).movedim(-1, 1)
        size = (self.height, self.width)
        if not torch.compiler.is_compiling() and images.shape[2:] == size:
            return images
        return F.interpolate(images, size, mode="bilinear", antialias=True, align_corners=False)

    def scale(self, stretched: torch.Tensor, ranges: torch.Tensor) -> torch.Tensor:
        """Map each image's black and white (B × 2) to 0 and 1, and repeat grey for colour."""
        black, white = ranges.float().T[..., None, None, None]
        unit = torch.sub(stretched, black).div_(white - black).clamp_(0, 1)
        return self.hide_outside(unit).expand(-1, self.channels, -1, -1).contiguous()

    def hide_outside(self, pixels: torch.Tensor) -> torch.Tensor:
        """B × C × H × W in [0, 1], with flat grey outside the region."""
        if self.roi is None:
            return pixels
        return pixels.where(torch.from_numpy(self.inside()).to(pixels.device), GREY)

    def display(self, picture: Picture, max_side: int) -> Image.Image:
        """The picture for a page: 8-bit RGB with its own aspect ratio, never enlarged."""
        shrink = min(max_side / max(picture.size), 1)
        width, height = (max(round(side * shrink), 1) for side in picture.size)
        shown = replace(self, height=height, width=width, channels=3, roi=None)
        ranges = torch.tensor([range_of(picture, self.value_range, self.roi)])
        return as_image(shown.scale(shown.stretch(picture.pixels[None]), ranges)[0])


def as_image(pixels: torch.Tensor) -> Image.Image:
    """Channels × H × W in [0, 1] as 8-bit RGB."""
    rgb = (pixels * 255).round().byte().expand(3, -1, -1)
    return Image.fromarray(np.ascontiguousarray(rgb.permute(1, 2, 0).numpy()))
