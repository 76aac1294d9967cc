"""Fitting the mask that keeps components off a background which all classes have."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from partwise.backbones.background import shared_background
from partwise.backbones.grid import Size
from partwise.core.estimators import fit_standardised
from partwise.core.examples import Examples
from partwise.methods.cbc.nn.extractors import BackgroundMask

IMAGES = 64
FEWEST_PER_CLASS = 3
CELLS = 6000  # of the subject, and of the background
INVERSE_PENALTY = 0.1


@torch.no_grad()
def fit_background(mask: BackgroundMask, examples: Examples, cells: Size) -> None:
    """The mask learns to tell the background by its features, which are all that it will see."""
    sample = examples.sample_per_class(max(FEWEST_PER_CLASS, IMAGES // len(examples.classes())))
    if (blank := shared_background(sample, cells)) is None or not blank.any():
        return
    chosen = torch.randperm(len(sample))[:IMAGES]
    features, blank = sample[chosen].read().movedim(1, -1), blank[chosen]
    sides = [x[torch.randperm(len(x))[:CELLS]] for x in (features[~blank], features[blank])]
    is_blank = np.repeat([False, True], [len(side) for side in sides])
    fitted = LogisticRegression(C=INVERSE_PENALTY)
    scaler = fit_standardised(fitted, torch.cat(sides).numpy(), is_blank)[0]
    weight = fitted.coef_[0] / scaler.scale_
    mask.weight.copy_(torch.from_numpy(weight))
    mask.bias.fill_(float(fitted.intercept_[0] - weight @ scaler.mean_))
    mask.average.copy_(sides[1].mean(0))
