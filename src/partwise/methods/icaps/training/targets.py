"""The target direction of each image's c: its class's anchor, moved by the image's factors."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.core.examples import Examples
from partwise.core.method import Task
from partwise.methods.icaps.probes import information
from partwise.methods.icaps.training.factors import FactorFinder

IMAGES = 10_000
FACTORS_PER_CONCEPT, FEWEST_FACTORS = 2, 16
LEAST_RELEVANCE = 0.08  # of the best factor's mutual information with the label
CLEARANCE = 0.45  # A target stops this share of the way short of the border with another class.
REPULSION_STEPS, REPULSION_RATE, REPULSION_POWER = 100, 0.06, 8


class ConceptTargets(nn.Module):
    """Inputs and labels to unit vectors (N × L), each of whose elements follows one factor.

    `spread` is a concept's standard deviation within a class, as a share of the distance between
    the two closest classes. Concepts for which no factor is left tell only the class.
    """

    selection: Tensor
    centres: Tensor
    anchors: Tensor

    def __init__(self, task: Task, concepts: int, spread: float) -> None:
        super().__init__()
        self.spread = spread
        self.finder = FactorFinder(task, max(FEWEST_FACTORS, FACTORS_PER_CONCEPT * concepts))
        self.register_buffer("selection", torch.zeros(self.finder.count, concepts))
        self.register_buffer("centres", torch.zeros(len(task.classes), concepts))
        self.register_buffer("anchors", torch.zeros(len(task.classes), concepts))

    @torch.no_grad()
    def forward(self, inputs: Tensor, labels: Tensor) -> Tensor:
        moves = self.finder(inputs) @ self.selection - self.centres[labels]
        return moved_within_class(self.anchors, labels, moves)

    def fit_(self, examples: Examples) -> None:
        sample, (classes, concepts) = examples.sample(IMAGES), self.anchors.shape
        factors, members = self.finder.fit_(sample), sample.mask(classes).float()
        centres = members.T @ factors / members.sum(0).clamp_min(1)[:, None]
        chosen = relevant_factors(factors, sample.labels)[:concepts]

        starts = torch.randn(classes, concepts)
        starts[:, : len(chosen)] = centres[:, chosen]
        self.anchors.copy_(spread_apart(starts))
        deviations = (factors - centres[sample.labels]).std(0)[chosen].clamp_min(0.1)
        scales = self.spread * torch.pdist(self.anchors).min() / deviations
        self.selection[chosen, torch.arange(len(chosen))] = scales
        self.centres.copy_(centres @ self.selection)


def relevant_factors(factors: Tensor, labels: Tensor) -> Tensor:
    """The columns that have mutual information with the label, in descending order of it."""
    by_chance = max(information(factors, labels[torch.randperm(len(labels))]))
    nats, order = (torch.tensor(information(factors, labels)) - by_chance).sort(descending=True)
    return order[nats > LEAST_RELEVANCE * nats[0].clamp_min(0)]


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
