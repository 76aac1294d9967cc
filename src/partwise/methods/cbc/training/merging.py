"""Merging components that say the same thing, so that one crack is one reason."""

import torch
import torch.nn.functional as F
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from torch import Tensor

from partwise.core.examples import Examples
from partwise.methods.cbc.nn.detection import EPSILON
from partwise.methods.cbc.nn.network import CBC

IMAGES = 24
ALSO_THERE = 0.8  # of a component's own strongest detection in that image


@torch.no_grad()
def merge_duplicates(network: CBC, examples: Examples, overlap: float) -> None:
    """Merge a class's components that are found in each other's places at least this often."""
    reliance, owners = network.reasoning.weights()[0].sum((1, 3, 4)).max(0)
    for label in owners.unique().tolist():
        own = ((owners == label) & (reliance > 0)).nonzero().flatten()
        if len(own) < 2 or not (sample := examples.of_class(label).sample(IMAGES)):
            continue
        features = network.features(sample.read().to(own.device))
        similarities = network.detection.similarity(features, network.component_features())
        apart = 1 - overlaps(network.detection.probability(similarities)[:, own]).cpu().numpy()
        tree = linkage(squareform(apart, checks=False).clip(0), "average")
        groups = torch.from_numpy(fcluster(tree, 1 - overlap, "distance")).to(own.device)
        for group in groups.unique():
            if len(members := own[groups == group]) > 1:
                _merge(network, members[reliance[members].argsort(descending=True)], reliance)


def overlaps(detections: Tensor) -> Tensor:
    """From N × K × H × W: how often each component is detected where another peaks (K × K)."""
    maps = detections.flatten(2)
    peaks, places = maps.max(2)
    at_peaks = maps.mT[torch.arange(len(maps))[:, None], places]  # N × peaking × other
    present = peaks >= 0.5
    there = (at_peaks >= (ALSO_THERE * peaks[:, None]).clamp_min(0.5)) & present[:, :, None]
    shares = there.sum(0) / present.sum(0)[:, None].clamp_min(1)
    return (shares + shares.T) / 2


def _merge(network: CBC, members: Tensor, reliance: Tensor) -> None:
    """The first becomes their mean, and takes on the others' share of every class's reasoning."""
    reasoning, values, first = network.reasoning, network.components.values, members[0]
    values[first] = torch.tensordot(F.normalize(reliance[members], p=1, dim=0), values[members], 1)
    network.components.project_()
    positive, negative = reasoning.positive.clone(), reasoning.negative
    for weights in (positive, negative):
        weights[:, :, first] = weights[:, :, members].sum(2)
        weights[:, :, members[1:]] = 0
    # Only a class's proportions count, so scale it until r⁺ + r⁻ ≤ 1 holds again.
    largest = (positive + negative).amax(2, keepdim=True).clamp_min(1)
    reasoning.a.copy_(positive / largest)
    reasoning.b.copy_(negative / largest / (1 - reasoning.a).clamp_min(EPSILON))
    reasoning.allowed[:, first] = reasoning.allowed[:, members].any(1)
    reasoning.allowed[:, members[1:]] = False
    reasoning.project_()
