"""Finding the subject and its parts in a backbone's features, without annotation."""

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.backbones.parts import PartLocator
from partwise.core.estimators import cluster_centres
from partwise.core.examples import Examples

IMAGES = 96
CELLS_JUDGED = 256  # of each image
IMAGES_COMPARED = 12
COMMON_SHARE = 0.15  # of an image's cells, which are the first guess at its subject
ROUNDS = 5
SUBJECT_LOG_ODDS = 4.0  # of the subject's mean cell, and the reverse for the background's
CELLS_CLUSTERED = 48  # of each image, so that a close-up counts no more than a distant subject
MOST_CLASS_DIRECTIONS = 24
SHARPNESS = 10.0  # of the attention, per unit of cosine
STATISTICS_IMAGES = 500


@torch.no_grad()
def find_parts(examples: Examples, count: int) -> PartLocator:
    """A locator of `count` parts. They may be meaningless: `verify_parts` tests them."""
    sample = examples.sample_per_class(max(2, IMAGES // len(examples.classes()))).sample(IMAGES)
    features = sample.read()
    cells = features.flatten(2).mT
    locator = PartLocator(count, cells.shape[2])
    locator.subject_weight, locator.subject_bias = _subject(cells)
    if _hugs_the_edge(locator.subject(features).sigmoid()):
        locator.subject_weight, locator.subject_bias = (
            -locator.subject_weight,
            -locator.subject_bias,
        )
    on_subject = locator.subject(features).sigmoid().flatten(1)
    locator.part_weights, locator.part_biases = _parts(cells, on_subject, sample.labels, count)

    sample = examples.sample(STATISTICS_IMAGES)
    pooled, matches = sample.collect(16, lambda batch: locator.pool(batch.read())[1:])
    locator.usual_match = matches.median(0).values.clamp_min(1e-3)
    spreads = pooled.std(0, correction=0)
    locator.mean_look, locator.look_spread = pooled.mean(0), spreads + 0.01 * spreads.mean() + 1e-6
    return locator


def _subject(cells: Tensor) -> tuple[Tensor, Tensor]:
    """The weight and bias that tell the subject's cells (of N × L × D) from the background's.

    Backgrounds vary, so the subject is that for which other images of any class have a near match.
    Two-means clustering then finds how much of each image it fills.
    """
    images, length, _ = cells.shape
    units = F.normalize(cells, dim=2)
    judged = torch.rand(images, length).argsort(1)[:, :CELLS_JUDGED]
    matches = torch.empty(judged.shape)
    for image in range(images):
        others = (image + 1 + torch.randperm(images - 1)[:IMAGES_COMPARED]) % images
        matches[image] = (units[others] @ units[image, judged[image]].T).amax(1).mean(0)
    ranks = matches.argsort(1, descending=True).argsort(1) / matches.shape[1]
    cells = cells[torch.arange(images)[:, None], judged]
    inside, outside = ranks < COMMON_SHARE, ranks >= 0.5
    for _ in range(ROUNDS):
        subject, background = (_mean(cells, side) for side in (inside, outside))
        direction = subject - background
        weight = 2 * SUBJECT_LOG_ODDS * direction / direction.square().sum().clamp_min(1e-6)
        bias = -(subject + background) @ weight / 2
        inside = cells @ weight + bias > 0
        outside = ~inside
    return weight, bias


def _hugs_the_edge(on_subject: Tensor) -> bool:
    """A studio's backdrop recurs even more than the subject, and is then found in its place."""
    inner = on_subject[:, 1:-1, 1:-1]
    return bool(inner.mean() < on_subject.mean())


def _parts(cells: Tensor, on_subject: Tensor, labels: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The weights and biases of the centres that k-means finds among the subject's cells.

    The differences between classes are projected out first, or the clusters would be the classes.
    """
    means = torch.stack(
        [_mean(cells[labels == c], on_subject[labels == c]) for c in labels.unique()]
    )
    _, _, directions = torch.linalg.svd(means - means.mean(0), full_matrices=False)
    directions = directions[: min(len(means) - 1, MOST_CLASS_DIRECTIONS)]
    drawn = torch.multinomial(on_subject * (on_subject > 0.5) + 1e-9, CELLS_CLUSTERED, True)
    cells = cells[torch.arange(len(cells))[:, None], drawn].flatten(0, 1)
    middle = cells.mean(0)
    neutral = (cells - middle) - (cells - middle) @ directions.T @ directions
    centres = cluster_centres(F.normalize(neutral), count)
    weights = SHARPNESS * F.normalize(centres) / neutral.norm(dim=1).mean().clamp_min(1e-6)
    return weights, -weights @ middle


def _mean(cells: Tensor, weights: Tensor) -> Tensor:
    """Of N × L × D, under weights of N × L."""
    flat = weights.flatten().float()
    return flat @ cells.flatten(0, 1) / flat.sum().clamp_min(1e-6)
