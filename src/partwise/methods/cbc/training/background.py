"""Fitting the mask that keeps components off a background which all classes have."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from partwise.backbones.background import shared_background
from partwise.backbones.grid import Size
from partwise.core.estimators import fit_standardised
from partwise.core.examples import Examples
from partwise.methods.cbc.nn.extractors import BackgroundMask

IMAGES = 64
FEWEST_PER_CLASS = 3
CELLS = 6000  # of the subject, and of the background
INVERSE_PENALTY = 0.1
ROUNDS = 3


@torch.no_grad()
def fit_background(mask: BackgroundMask, examples: Examples, cells: Size) -> None:
    """The mask learns to tell the background by its features, which are all that it will see."""
    sample = examples.sample_per_class(max(FEWEST_PER_CLASS, IMAGES // len(examples.classes())))
    if (blank := shared_background(sample, cells)) is None or not blank.any():
        return
    chosen = torch.randperm(len(sample))[:IMAGES]
    features, blank = sample[chosen].read().movedim(1, -1), blank[chosen]
    subject, background = _some(features[~blank]), features[blank]
    taught = _some(background)
    mask.average.copy_(taught.mean(0))
    for _ in range(ROUNDS):
        _separate(mask, subject, taught)
        # Rare cells, such as faint dust, slip through at first. Components would seek them out.
        taught = torch.cat([taught, _some(background[background @ mask.weight + mask.bias < 1])])


def _separate(mask: BackgroundMask, subject: Tensor, background: Tensor) -> None:
    is_blank = np.repeat([False, True], [len(subject), len(background)])
    fitted = LogisticRegression(C=INVERSE_PENALTY)
    scaler = fit_standardised(fitted, torch.cat([subject, background]).numpy(), is_blank)[0]
    weight = fitted.coef_[0] / scaler.scale_
    mask.weight.copy_(torch.from_numpy(weight))
    mask.bias.fill_(float(fitted.intercept_[0] - weight @ scaler.mean_))


def _some(cells: Tensor) -> Tensor:
    return cells[torch.randperm(len(cells))[:CELLS]]
