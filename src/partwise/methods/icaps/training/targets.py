"""The target direction of each image's c: its class's anchor, moved by the image's factors."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.core.examples import Examples
from partwise.core.method import Task
from partwise.methods.icaps.probes import class_means, information
from partwise.methods.icaps.training.factors import FactorFinder

IMAGES = 10_000
FACTORS_PER_CONCEPT, FEWEST_FACTORS = 2, 16
LEAST_RELEVANCE = 0.08  # of the best factor's mutual information with the label
MOST_WIDENING = 1.5
CLEARANCE = 0.45  # A target stops this share of the way short of the border with another class.
REPULSION_STEPS, REPULSION_RATE, REPULSION_POWER = 100, 0.06, 8


class ConceptTargets(nn.Module):
    """Images and labels to unit vectors (N × L), each of whose elements follows one factor."""

    selection: Tensor
    centres: Tensor
    anchors: Tensor

    def __init__(
        self, finder: FactorFinder, selection: Tensor, centres: Tensor, anchors: Tensor
    ) -> None:
        super().__init__()
        self.finder, self.concepts = finder, anchors.shape[1]
        self.register_buffer("selection", selection)
        self.register_buffer("centres", centres)
        self.register_buffer("anchors", anchors)

    @torch.no_grad()
    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        moves = self.finder(images) @ self.selection - self.centres[labels]
        return moved_within_class(self.anchors, labels, moves)


def fit_targets(examples: Examples, task: Task, most: int, spread: float) -> ConceptTargets:
    """With a concept for each relevant factor, up to `most`.

    `spread` is a concept's standard deviation within a class, as a share of the distance between
    the two closest classes.
    """
    sample, classes = examples.sample(IMAGES), len(task.classes)
    finder = FactorFinder(task.input_shape, max(FEWEST_FACTORS, FACTORS_PER_CONCEPT * most))
    factors = finder.fit_(sample)
    centres = class_means(factors, sample.labels, classes)
    order, relevant = relevant_factors(factors, sample.labels)
    # Each class needs a direction of its own, and a capsule of one element has only its length.
    fewest = max(2, math.ceil(math.log2(classes)))
    chosen = order[: min(most, max(relevant, fewest))]

    anchors = spread_apart(centres[:, chosen])
    deviations = (factors - centres[sample.labels]).std(0)[chosen].clamp_min(0.1)
    spread *= min(most / len(chosen), MOST_WIDENING)  # Unused concepts leave room to the others.
    scales = spread * torch.pdist(anchors).min() / deviations
    selection = torch.eye(finder.count)[:, chosen] * scales
    return ConceptTargets(finder, selection, centres @ selection, anchors)


def relevant_factors(factors: Tensor, labels: Tensor) -> tuple[Tensor, int]:
    """The columns in descending order of their information on the label, and how many have any."""
    by_chance = max(information(factors, labels[torch.randperm(len(labels))]))
    nats, order = (torch.tensor(information(factors, labels)) - by_chance).sort(descending=True)
    return order, int((nats > LEAST_RELEVANCE * nats[0].clamp_min(0)).sum())


def spread_apart(starts: Tensor) -> Tensor:
    """Unit vectors (C × L) that repel each other, from `starts` with standardised columns."""
    starts = starts + 1e-3 * torch.randn(starts.shape)  # Equal points can't repel each other.
    points = F.normalize(F.normalize(starts - starts.mean(0), dim=0)).requires_grad_()
    optimizer = torch.optim.SGD([points])
    for rate in torch.linspace(REPULSION_RATE * len(points), 0, REPULSION_STEPS).tolist():
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        energy = (-REPULSION_POWER * torch.pdist(F.normalize(points))).logsumexp(0)
        (energy / REPULSION_POWER).backward()
        optimizer.step()
    return F.normalize(points.detach())


def moved_within_class(anchors: Tensor, labels: Tensor, moves: Tensor) -> Tensor:
    """Each label's anchor plus its move, shortened where it would come near another class.

    G sees c without its label, so no two classes may share a value of c.
    """
    starts = anchors[labels]
    room = (1 - starts @ anchors.T).clamp_min(1e-3)
    used = (moves @ anchors.T - (moves * starts).sum(1, keepdim=True)) / room
    return F.normalize(starts + moves / (used.amax(1, keepdim=True) / (1 - CLEARANCE)).clamp_min(1))
