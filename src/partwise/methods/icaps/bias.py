"""Which properties of an image travel with c, and so are tied to the class (Sec. 4.3)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.examples import Examples
from partwise.core.results import Bias
from partwise.methods.icaps import properties
from partwise.methods.icaps.nn.network import Codes, ConceptNetwork, ICaps
from partwise.methods.icaps.probes import (
    FEWEST_IMAGES,
    Columns,
    correlation,
    explained,
    fit_columns,
)
from partwise.methods.icaps.statistics import draw_all, encode_all, reduced_all

IMAGES = 2000
IMAGES_THROUGH_BACKBONE = 100  # Each image costs a backbone pass for every property.
BATCH = 16
MEASURED_SIDE = 64
TIED_FROM = 0.25  # The share of a property's variance that c must account for.

# For each property: how to measure it, how to set it, and the least visible standard deviation.
_MEASURED = {
    "colour": (properties.colour, properties.with_colour, 0.005),
    "brightness": (properties.brightness, properties.with_brightness, 0.005),
    "contrast": (properties.contrast, properties.with_contrast, 0.005),
    "position": (properties.position, properties.with_position, 0.5),
}


@torch.no_grad()
def check_bias(network: ConceptNetwork, examples: Examples, columns: Columns) -> list[Bias]:
    """One result for each property and column, with those that c explains best first."""
    if len(examples) < FEWEST_IMAGES:
        return []
    sample = examples.sample(IMAGES)
    codes, swapped = encode_all(network, sample), None
    if isinstance(network, ICaps):
        # The sample is shuffled, so each image's neighbour is independent of it.
        swapped = draw_all(network, Codes(codes.concepts, codes.residuals.roll(1, 0)))
        images = reduced_all(network, sample)
    else:
        (images,) = sample.collect(BATCH, lambda batch: [_small(batch.pixels[batch.rows])])
    tried = sample[:IMAGES_THROUGH_BACKBONE] if sample.embeddings else sample
    pixels = tried.pixels[tried.rows]

    def accuracy(pictures: Tensor) -> float:
        parts = pictures.clamp(0, 1).split(BATCH)
        given = torch.cat([network(tried.encode(part)).argmax(1) for part in parts])
        return float((given == tried.labels).float().mean())

    def shares(measured: properties.Property, real: Tensor) -> tuple[float, float | None]:
        """What swaps take from c and from r or, without G, what c predicts."""
        if swapped is None:
            return explained(codes.concepts.numpy(), real.numpy()), None
        drawn = measured(swapped)
        own, other = (max(0, correlation(drawn, side)) ** 2 for side in (real, real.roll(1, 0)))
        return own, other

    biases, unaltered = [], accuracy(pixels)
    for name, (measured, impose, faintest) in _MEASURED.items():
        real = measured(images)
        if real.std(0).max() >= faintest:
            shuffled = accuracy(impose(pixels, measured(pixels).roll(1, 0)))
            biases.append(_bias(name, "pixels", *shares(measured, real), unaltered, shuffled))
    biases += [
        _bias(fit.name, "table", fit.from_concepts, fit.from_residual, None, None)
        for fit in fit_columns(codes, sample, columns)
    ]
    return sorted(biases, key=lambda bias: -bias.from_concepts)


def _small(pixels: Tensor) -> Tensor:
    return F.avg_pool2d(pixels, math.ceil(max(pixels.shape[2:]) / MEASURED_SIDE), ceil_mode=True)


def _bias(
    name: str, source: str, concepts: float, residual: float | None, *accuracies: float | None
) -> Bias:
    tied = concepts >= TIED_FROM and concepts > (residual or 0)
    return Bias(name, source, tied, concepts, residual, *accuracies)
