"""Which properties of an image travel with c, and so are tied to the class (Sec. 4.3)."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import OneHotEncoder
from torch import Tensor

from partwise.findings import Bias
from partwise.icaps import properties
from partwise.icaps.atlas import encode_all
from partwise.icaps.measures import correlation, draw_all
from partwise.icaps.network import Codes, ICaps
from partwise.method import Examples

IMAGES = 2000
FEWEST_IMAGES = 30
TIED_FROM = 0.25  # The share of a property's variance that c must account for.
MOST_CATEGORIES = 20
NEIGHBOURS = 25

# Each with the way to give it to another image, and the spread under which nobody would see it.
_MEASURED = {
    "colour": (properties.colour, properties.with_colour, 0.005),
    "brightness": (properties.brightness, properties.with_brightness, 0.005),
    "contrast": (properties.contrast, properties.with_contrast, 0.005),
    "position": (properties.position, properties.with_position, 0.5),
}


@torch.no_grad()
def check_bias(
    network: ICaps, examples: Examples, columns: Mapping[str, Sequence[str]]
) -> list[Bias]:
    """Most strongly tied first. `columns` are indexed by the examples' rows."""
    if len(examples) < FEWEST_IMAGES:
        return []
    sample = examples.sample(IMAGES)
    images, codes = sample.read(), encode_all(network, sample)
    # The sample is shuffled, so each image's neighbour is independent of it.
    swapped = draw_all(network, Codes(codes.concepts, codes.residuals.roll(1, 0)))

    def accuracy(pictures: Tensor) -> float:
        given = torch.cat([network(part).argmax(1) for part in pictures.clamp(0, 1).split(128)])
        return float((given == sample.labels).float().mean())

    found, unaltered = [], accuracy(images)
    for name, (measured, impose, faintest) in _MEASURED.items():
        own = measured(images)
        if own.std(0).max() >= faintest:
            drawn, other = measured(swapped), own.roll(1, 0)
            shares = (max(0, correlation(drawn, source)) ** 2 for source in (own, other))
            found.append(_bias(name, "pixels", *shares, unaltered, accuracy(impose(images, other))))
    for title, column in columns.items():
        cells = np.array([column[row].strip() for row in sample.rows])
        filled = cells != ""
        if (targets := _as_numbers(cells[filled])) is not None:
            shares = (_explained(code.numpy()[filled], targets) for code in codes)
            found.append(_bias(title, "table", *shares, None, None))
    return sorted(found, key=lambda bias: -bias.from_concepts)


def _bias(
    name: str, source: str, concepts: float, residual: float, *accuracies: float | None
) -> Bias:
    tied = concepts >= TIED_FROM and concepts > residual
    return Bias(name, source, tied, concepts, residual, *accuracies)


def _as_numbers(cells: np.ndarray) -> np.ndarray | None:
    """A column as N × values, or None if it is constant, nearly empty or free text."""
    distinct = len(np.unique(cells))
    if len(cells) < FEWEST_IMAGES or distinct < 2:
        return None
    if distinct <= MOST_CATEGORIES:
        return np.asarray(OneHotEncoder(sparse_output=False).fit_transform(cells[:, None]))
    try:
        numbers = np.char.replace(cells, ",", ".").astype(float)
    except ValueError:
        return None
    return numbers[:, None] if np.isfinite(numbers).all() and numbers.std() > 0 else None


def _explained(code: np.ndarray, targets: np.ndarray) -> float:
    """The share of the targets' variance that a code predicts, out of fold."""
    neighbours = KNeighborsRegressor(min(NEIGHBOURS, len(code) // 6))
    errors = cross_val_predict(neighbours, code, targets, cv=KFold(3)) - targets
    return max(0.0, 1 - float(np.square(errors).mean(0).sum() / targets.var(0).sum()))
