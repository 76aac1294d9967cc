"""Fitting each class's look of each shared part.

One ridge regression over all parts gives the looks. In cross-validation on photographs of birds it
was two points more accurate than gradient descent from the class means.
"""

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import Ridge
from torch import Tensor

from partwise.core.examples import Examples
from partwise.methods.cbc.nn.network import CBC
from partwise.methods.cbc.nn.parts import PartDetection

MOST_IMAGES = 20_000
FEWEST_PER_CLASS = 10
PENALTY = 0.2  # for each part
FOLDS = 4
CENTRE = 0.5  # where d = ½, on the way from other classes' typical match to the class's own
STEEPNESS = 2.0  # in logits over that whole way. A steeper curve loses accuracy.
LEAST_WEIGHT = 0.2  # of a part, against the heaviest


@torch.no_grad()
def fit_looks(network: CBC, examples: Examples, positions: Tensor, owners: Tensor) -> None:
    """Set the components at `positions`, their curves, and their weights in the owners' reasoning.

    A part weighs by how far it sets unseen images of a class apart, and so alike in all classes.
    """
    detection, classes = network.detection, len(network.reasoning.a)
    assert isinstance(detection, PartDetection)
    used, parts = detection.parts[positions].unique(return_inverse=True)
    sample = examples.sample_per_class(max(FEWEST_PER_CLASS, MOST_IMAGES // classes))

    def seen(batch: Examples) -> list[Tensor]:
        return [detection.locator(batch.read()).visible_looks[:, used]]

    (looks,) = sample.collect(32, seen)
    directions = _directions(looks, sample.labels, classes)
    leads = _unseen_leads(looks, sample.labels, classes)
    leads = leads.clamp_min(LEAST_WEIGHT * leads.max().clamp_min(1e-6))
    average = _balanced(sample.labels) @ looks.flatten(1) / len(looks)
    of_average = (directions * average.view_as(looks[0])).sum(2)
    middles = of_average + (CENTRE - 1 / classes) * leads

    lengths = directions[owners, parts].norm(dim=1).clamp_min(1e-9)
    network.components.values[positions] = F.normalize(directions[owners, parts])[:, :, None, None]
    detection.centre[positions] = middles[owners, parts] / lengths
    detection.slope[positions] = STEEPNESS * lengths / leads[parts]
    network.reasoning.a[owners, :, positions] = (leads / leads.max())[parts, None, None, None]


def _directions(looks: Tensor, labels: Tensor, classes: int) -> Tensor:
    """From N × P × D, the regression's coefficients: C × P × D."""
    ridge = Ridge(PENALTY * looks.shape[1])
    ridge.fit(
        looks.flatten(1).numpy(), F.one_hot(labels, classes).numpy(), _balanced(labels).numpy()
    )
    return torch.from_numpy(ridge.coef_.astype(np.float32)).view(classes, *looks.shape[1:])


def _unseen_leads(looks: Tensor, labels: Tensor, classes: int) -> Tensor:
    """By how much each part (P) matches its own class better than the others, out of fold.

    Images that the regression has seen would overstate it.
    """
    folds, leads = labels.argsort(stable=True).argsort() % FOLDS, torch.zeros(looks.shape[:2])
    for fold in folds.unique():
        unseen = folds == fold
        directions = _directions(looks[~unseen], labels[~unseen], classes)
        contrasts = (directions - directions.mean(0)) * classes / (classes - 1)
        leads[unseen] = ((looks[unseen] - looks.mean(0)) * contrasts[labels[unseen]]).sum(2)
    return _balanced(labels) @ leads / len(leads)


def _balanced(labels: Tensor) -> Tensor:
    """Weights with a mean of 1, by which every class counts the same."""
    weights = 1 / labels.bincount()[labels]
    return weights / weights.mean()
