"""Keeping components few, distinct, alive and readable while they train."""

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.examples import Examples
from partwise.methods.cbc.nn.components import evaluating
from partwise.methods.cbc.nn.detection import SigmoidCosineDetection
from partwise.methods.cbc.nn.network import CBC

CROWDED = 0.7  # Components repel each other above this cosine.
MOST_COMPARED = 512
CENTRING_IMAGES = 400
CENTRING_IMAGES_PER_CLASS = 8


def crowding(network: CBC) -> Tensor:
    """A penalty on components that resemble each other, which would say one thing twice."""
    units = F.normalize(network.component_features().flatten(1))
    if len(units) <= MOST_COMPARED:
        return F.relu((units @ units.T).triu(1) - CROWDED).square().sum() / len(units)
    # All pairs of thousands would cost more than the batch does. A sample has the same mean.
    some = torch.randperm(len(units))[:MOST_COMPARED].to(units.device)
    cosines = (units[some] @ units.T).scatter(1, some[:, None], 0)
    return F.relu(cosines - CROWDED).square().sum() / (2 * MOST_COMPARED)


@torch.no_grad()
def prune(network: CBC, *, below: float, per_class: int | None) -> None:
    """Drop components whose prior is under `below` times the uniform one, and then all but each
    class's `per_class` most important."""
    reasoning = network.reasoning
    importance = reasoning.importance()
    allowed = (reasoning.priors * len(reasoning.priors) >= below).expand_as(importance).clone()
    # A class that lost its last component could never win again.
    allowed.scatter_(1, importance.argmax(1, keepdim=True), True)
    if per_class is not None and per_class < importance.shape[1]:
        best = importance.masked_fill(~allowed, -1).topk(per_class).indices
        allowed &= torch.zeros_like(allowed).scatter_(1, best, True)
    reasoning.restrict_(allowed)


@torch.no_grad()
def never_detected(network: CBC, examples: Examples) -> Tensor:
    return _best_similarities(network, examples).amax(0) <= 0


@torch.no_grad()
def centre_detection(network: CBC, examples: Examples) -> None:
    """Centre each sigmoid between the cosines of the class that relies on it and of the rest."""
    if not isinstance(network.detection, SigmoidCosineDetection):
        return
    positive, _ = network.reasoning.weights()
    reliance, owners = positive.sum((1, 3, 4)).max(0)
    each = max(CENTRING_IMAGES_PER_CLASS, CENTRING_IMAGES // len(positive))
    sample = examples.sample_per_class(each)
    with evaluating(network):
        cosines = _best_similarities(network, sample)
    own = sample.mask(len(positive)).to(owners.device)[:, owners] & (reliance > 0)
    present, absent = (cosines.where(mask, torch.nan).nanmedian(0).values for mask in (own, ~own))
    network.detection.centre_between_(absent, present)


def _best_similarities(network: CBC, examples: Examples) -> Tensor:
    components = network.component_features()

    def best(batch: Examples) -> list[Tensor]:
        features = network.features(batch.read().to(components.device))
        return [network.detection.similarity(features, components).amax((2, 3))]

    return examples.collect(32, best)[0]
