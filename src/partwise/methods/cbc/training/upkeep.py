"""Maintaining components during training: repelling, pruning, merging and centring them."""

import torch
import torch.nn.functional as F
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from torch import Tensor

from partwise.core.class_groups import group_of
from partwise.core.examples import Examples
from partwise.methods.cbc.nn.components import evaluating
from partwise.methods.cbc.nn.detection import EPSILON, SigmoidCosineDetection
from partwise.methods.cbc.nn.network import CBC
from partwise.methods.cbc.nn.subsets import narrowed

REPEL_ABOVE = 0.7  # a cosine
MOST_COMPARED = 512
CENTRING_IMAGES = 400
CENTRING_IMAGES_PER_CLASS = 8
MERGING_IMAGES = 24
OF_PEAK = 0.8  # A component counts as present where it reaches this much of its peak.


def repulsion(network: CBC) -> Tensor:
    """A penalty on pairs of similar components, which would give the same reason twice."""
    units = F.normalize(network.component_features().flatten(1))
    if len(units) <= MOST_COMPARED:
        return F.relu((units @ units.T).triu(1) - REPEL_ABOVE).square().sum() / len(units)
    # All pairs of thousands would cost more than the batch does. A sample has the same mean.
    sampled = torch.randperm(len(units))[:MOST_COMPARED].to(units.device)
    cosines = (units[sampled] @ units.T).scatter(1, sampled[:, None], 0)
    return F.relu(cosines - REPEL_ABOVE).square().sum() / (2 * MOST_COMPARED)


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
def centre_detection(network: CBC, examples: Examples) -> None:
    """Centre each sigmoid between the cosines of the class that relies on it and of the rest."""
    if not isinstance(network.detection, SigmoidCosineDetection):
        return
    reliance, owners = _owners(network)
    classes = len(network.reasoning.a)
    per_class = max(CENTRING_IMAGES_PER_CLASS, CENTRING_IMAGES // classes)
    sample = examples.sample_per_class(per_class)
    absent, present = reliance.new_empty(2, len(owners))
    groups = group_of(owners, classes)
    for group in groups.unique().tolist():
        owned = (groups == group).nonzero().flatten()
        images = sample.of_classes(group_of(torch.arange(classes), classes) == group) or sample
        with evaluating(network):
            cosines = best_similarities(narrowed(network, owned), images)
        in_owner = images.mask(classes).to(owners.device)[:, owners[owned]] & (reliance[owned] > 0)
        present[owned] = cosines.where(in_owner, torch.nan).nanmedian(0).values
        absent[owned] = cosines.where(~in_owner, torch.nan).nanmedian(0).values
    network.detection.centre_between_(absent, present)


def best_similarities(network: CBC, examples: Examples) -> Tensor:
    """Each image's highest similarity to each component: N × K."""
    components = network.component_features()

    def best(batch: Examples) -> list[Tensor]:
        features = network.features(batch.read().to(components.device))
        return [network.detection.similarity(features, components).amax((2, 3))]

    return examples.collect(32, best)[0]


@torch.no_grad()
def merge_duplicates(network: CBC, examples: Examples, overlap: float) -> None:
    """Merge a class's components that are found in each other's places at least this often."""
    reliance, owners = _owners(network)
    for label in owners.unique().tolist():
        owned = ((owners == label) & (reliance > 0)).nonzero().flatten()
        if len(owned) < 2 or not (sample := examples.of_class(label).sample(MERGING_IMAGES)):
            continue
        detections = narrowed(network, owned).detect(sample.read().to(owned.device))
        overlaps = _overlaps(detections).cpu().numpy()
        tree = linkage(squareform(1 - overlaps, checks=False).clip(0), "average")
        groups = torch.from_numpy(fcluster(tree, 1 - overlap, "distance")).to(owned.device)
        for group in groups.unique():
            if len(members := owned[groups == group]) > 1:
                _merge(network, members[reliance[members].argsort(descending=True)], reliance)
    network.components.project_()


def _overlaps(detections: Tensor) -> Tensor:
    """From N × K × H × W: how often each component is detected where another peaks (K × K)."""
    maps = detections.flatten(2)
    peaks, places = maps.max(2)
    at_peaks = maps.mT[torch.arange(len(maps))[:, None], places]  # N × peaking × other
    present = peaks >= 0.5
    there = (at_peaks >= (OF_PEAK * peaks[:, None]).clamp_min(0.5)) & present[:, :, None]
    shares = there.sum(0) / present.sum(0)[:, None].clamp_min(1)
    return (shares + shares.T) / 2


def _merge(network: CBC, members: Tensor, reliance: Tensor) -> None:
    """Make the first of `members` their weighted mean, and move the others' reasoning to it."""
    reasoning, values, first = network.reasoning, network.components.values, members[0]
    values[first] = torch.tensordot(F.normalize(reliance[members], p=1, dim=0), values[members], 1)
    users = reasoning.allowed[:, members].any(1).nonzero().flatten()
    positive = reasoning.a[users]
    negative = (1 - positive) * reasoning.b[users]
    for weights in (positive, negative):
        weights[:, :, first] = weights[:, :, members].sum(2)
        weights[:, :, members[1:]] = 0
    # Only a class's proportions count, so scale it until r⁺ + r⁻ ≤ 1 holds again.
    largest = (positive + negative).amax(2, keepdim=True).clamp_min(1)
    reasoning.a[users] = a = positive / largest
    reasoning.b[users] = (negative / largest / (1 - a).clamp_min(EPSILON)).clamp_max(1)
    reasoning.allowed[users, first] = True
    reasoning.allowed[:, members[1:]] = False


def _owners(network: CBC) -> torch.return_types.max:
    """For each component, the most weight that a class gives its presence, and that class."""
    return network.reasoning.weights()[0].sum((1, 3, 4)).max(0)
