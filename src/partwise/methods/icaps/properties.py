"""Properties of images that can be measured from their pixels. Each gives N × values.

The functions named `with_…` give images other values of a property, and change little else.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Property = Callable[[Tensor], Tensor]

EPSILON = 1e-6


def brightness(images: Tensor) -> Tensor:
    """The mean value, which for a digit is its amount of ink."""
    return images.mean((1, 2, 3))[:, None]


def contrast(images: Tensor) -> Tensor:
    return images.mean(1).std((1, 2), correction=0)[:, None]


def colour(images: Tensor) -> Tensor:
    """Each channel's share of the image's light."""
    light = images.mean((2, 3)) + EPSILON
    return light / light.sum(1, keepdim=True)


def position(images: Tensor) -> Tensor:
    """The centre of whatever stands out from the background, in pixels down and across."""
    mass, places = _mass(images)
    return mass @ places


def slant(images: Tensor) -> Tensor:
    """How far that leans across for each pixel down."""
    mass, places = _mass(images)
    down, across = (places - (mass @ places)[:, None]).unbind(2)
    return ((mass * down * across).sum(1) / ((mass * down * down).sum(1) + EPSILON))[:, None]


def with_brightness(images: Tensor, values: Tensor) -> Tensor:
    return images * (values / (brightness(images) + EPSILON))[:, :, None, None]


def with_contrast(images: Tensor, values: Tensor) -> Tensor:
    means = images.mean((2, 3), keepdim=True)
    return means + (images - means) * (values / (contrast(images) + EPSILON))[:, :, None, None]


def with_colour(images: Tensor, values: Tensor) -> Tensor:
    return images + images.sum(1, keepdim=True) * (values - colour(images))[:, :, None, None]


def with_position(images: Tensor, values: Tensor) -> Tensor:
    moves = (values - position(images)).round().long().tolist()
    return torch.stack([image.roll(by, (1, 2)) for image, by in zip(images, moves, strict=True)])


def _mass(images: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel's share of the distance from the median grey (N × P), and its place (P × 2)."""
    grey = images.mean(1).flatten(1)
    mass = (grey - grey.median(1, keepdim=True).values).abs() + EPSILON
    places = torch.cartesian_prod(*map(torch.arange, images.shape[2:])).to(mass)
    return mass / mass.sum(1, keepdim=True), places
