"""What is measured of each image, and the words for a change in it."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.examples import Examples

FLOOR = 1 / 255  # Keeps the ratios of a black or flat image finite.


@dataclass(frozen=True)
class Change:
    kind: str
    words: str


@dataclass(frozen=True)
class Measure:
    """Changes below `least` are ignored. If `relative`, it is a share of the usual value."""

    name: str
    meaning: str
    lower: Change
    higher: Change | None
    least: float
    relative: bool = True


# In the order of the columns of `appearance`, which a saved model relies on: only append.
APPEARANCE = (
    Measure(
        "brightness",
        "The level of an image's lighter parts, from 0 for black to 1 for white.",
        Change("darker", "darker"),
        Change("brighter", "brighter"),
        least=0.05,
    ),
    Measure(
        "contrast",
        "The spread of an image's levels, as a share of their mean.",
        Change("less_contrast", "lower in contrast"),
        Change("more_contrast", "higher in contrast"),
        least=0.1,
    ),
    Measure(
        "sharpness",
        "The finest detail, against that at a quarter of the size. Noise raises it.",
        Change("blurred", "blurred"),
        Change("sharper", "sharper or noisier"),
        least=0.1,
    ),
    Measure(
        "warmth",
        "Red minus blue, as a share of the mean level.",
        Change("bluer", "bluer"),
        Change("redder", "redder"),
        least=0.03,
        relative=False,
    ),
    Measure(
        "tint",
        "Green minus the mean of red and blue, as a share of the mean level.",
        Change("more_magenta", "more magenta"),
        Change("greener", "greener"),
        least=0.03,
        relative=False,
    ),
    Measure(
        "saturation",
        "How far a pixel's three colours lie apart, as a share of the mean level.",
        Change("greyer", "greyer"),
        Change("more_colourful", "more colourful"),
        least=0.03,
        relative=False,
    ),
)
FAMILIARITY = Measure(
    "familiarity",
    "The cosine between an image's embedding and that of the nearest training image.",
    Change("less_familiar", "less familiar"),
    None,
    least=0.0,
)


def appearance(examples: Examples) -> Tensor:
    """N × measures, of the images as the model sees them."""
    return examples.collect(16, lambda batch: [_of_pixels(batch.pixels[batch.rows])])[0]


def _of_pixels(pixels: Tensor) -> Tensor:
    """All but brightness are ratios, so that dimming the light changes only brightness."""
    colours, grey = pixels.expand(-1, 3, -1, -1), pixels.mean(1, keepdim=True)
    coarse = F.avg_pool2d(grey, 4, ceil_mode=True)
    red, green, blue = colours.mean((2, 3)).T
    level = grey.mean((1, 2, 3)) + FLOOR
    columns = (
        coarse.flatten(1).quantile(0.9, dim=1),
        coarse.std((1, 2, 3), correction=0) / level,
        _detail(grey) / (_detail(coarse) + FLOOR / 10),
        (red - blue) / level,
        (green - (red + blue) / 2) / level,
        (colours.amax(1) - colours.amin(1)).mean((1, 2)) / level,
    )
    return torch.stack(columns, 1)


def _detail(grey: Tensor) -> Tensor:
    """The root mean square of each pixel's difference from the mean of its neighbours."""
    around = F.avg_pool2d(F.pad(grey, (1, 1, 1, 1), "replicate"), 3, 1)
    return (grey - around).square().mean((1, 2, 3)).sqrt()
