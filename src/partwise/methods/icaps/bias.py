"""Which properties of an image travel with c, and so are tied to the class (Sec. 4.3)."""

import torch
from torch import Tensor

from partwise.core.examples import Examples
from partwise.core.results import Bias
from partwise.methods.icaps import properties
from partwise.methods.icaps.nn.network import Codes, ICaps
from partwise.methods.icaps.probes import FEWEST_IMAGES, Columns, correlation, fit_columns
from partwise.methods.icaps.statistics import draw_all, encode_all, reduced_all

IMAGES = 2000
IMAGES_THROUGH_BACKBONE = 100  # Each image costs a backbone pass for every property.
BATCH = 16
TIED_FROM = 0.25  # The share of a property's variance that c must account for.

# For each property: how to measure it, how to set it, and the least visible standard deviation.
_MEASURED = {
    "colour": (properties.colour, properties.with_colour, 0.005),
    "brightness": (properties.brightness, properties.with_brightness, 0.005),
    "contrast": (properties.contrast, properties.with_contrast, 0.005),
    "position": (properties.position, properties.with_position, 0.5),
}


@torch.no_grad()
def check_bias(network: ICaps, examples: Examples, columns: Columns) -> list[Bias]:
    """One result for each property and column, with those that c explains best first."""
    if len(examples) < FEWEST_IMAGES:
        return []
    sample = examples.sample(IMAGES)
    images, codes = reduced_all(network, sample), encode_all(network, sample)
    # The sample is shuffled, so each image's neighbour is independent of it.
    swapped = draw_all(network, Codes(codes.concepts, codes.residuals.roll(1, 0)))
    tried = sample[:IMAGES_THROUGH_BACKBONE] if sample.embeddings else sample
    pixels = tried.pixels[tried.rows]

    def accuracy(pictures: Tensor) -> float:
        parts = pictures.clamp(0, 1).split(BATCH)
        given = torch.cat([network(tried.encode(part)).argmax(1) for part in parts])
        return float((given == tried.labels).float().mean())

    biases, unaltered = [], accuracy(pixels)
    for name, (measured, impose, faintest) in _MEASURED.items():
        real = measured(images)
        if real.std(0).max() >= faintest:
            drawn = measured(swapped)
            shares = (max(0, correlation(drawn, side)) ** 2 for side in (real, real.roll(1, 0)))
            shuffled = accuracy(impose(pixels, measured(pixels).roll(1, 0)))
            biases.append(_bias(name, "pixels", *shares, unaltered, shuffled))
    biases += [
        _bias(fit.name, "table", fit.from_concepts, fit.from_residual, None, None)
        for fit in fit_columns(codes, sample, columns)
    ]
    return sorted(biases, key=lambda bias: -bias.from_concepts)


def _bias(
    name: str, source: str, concepts: float, residual: float, *accuracies: float | None
) -> Bias:
    tied = concepts >= TIED_FROM and concepts > residual
    return Bias(name, source, tied, concepts, residual, *accuracies)
