"""From a backbone's cells to concepts that differ, and that together tell the class.

Factor analysis of the patterns' matches gives the concepts. Alone, they lose accuracy, since
classes also differ in ways in which no class varies. So their sum, which is what decides, is
replaced by a linear probe on all that is pooled, and each concept takes its share of the change.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.backbones.grid import Grid
from partwise.backbones.part_discovery import find_parts
from partwise.core.examples import Examples
from partwise.core.method import Task
from partwise.methods.icaps.nn.patterns import CellPooling, PatternClassifier
from partwise.methods.icaps.probes import class_means, within_classes
from partwise.methods.icaps.training.patterns import BATCH, find_patterns
from partwise.methods.icaps.training.ridge import best_probe

IMAGES, FEWEST_PER_CLASS = 5000, 5
PARTS = 12
LEAST_VARIANCE = 0.01  # of the patterns' matches, that a factor must hold
# A factor is relevant if the class explains this share of its variance, and more than by chance.
LEAST_BETWEEN, TIMES_CHANCE = 0.04, 4
COPY_CORRELATION = 0.35  # within the classes, and after half of it has been whitened away
VARIMAX_STEPS = 100
# Weights in the probe for the matches, the mean cell and the parts' looks. The first mix suits
# species, which differ subtly all over, and the last small marks.
MIXES = ((1, 1, 12), (3, 1, 1), (1, 0, 0))
# The most variance between classes for each unit within them. More would make the concepts copies.
MOST_SEPARATION = 0.5
LEAST_FROM_PATTERNS = 0.5  # of a concept's variance, or it has no place
LEAST_REACH = 0.5
TYPICAL_SCORE = 0.9  # of a class at its typical concepts, as the margin loss asks of a capsule


@torch.no_grad()
def fit_concepts(
    examples: Examples, clusters: np.ndarray, task: Task, most: int
) -> PatternClassifier:
    """A classifier with as many concepts as the images hold, up to `most`.

    `clusters` are indexed by rows, and join copies and photographs of one object.
    """
    classes = len(task.classes)
    examples = examples.sample_per_class(max(FEWEST_PER_CLASS, IMAGES // classes))
    pooling = CellPooling(find_patterns(examples), find_parts(examples, PARTS))
    (pooled,) = examples.collect(BATCH, lambda x: [pooling(x.read())], "Finding concepts")
    centred, labels, count = pooled - pooled.mean(0), examples.labels, len(pooling.patterns)

    loadings = find_factors(centred[:, :count], labels, most)
    factors = centred[:, :count] @ loadings
    targets = F.one_hot(labels, classes).float()
    own_clusters = torch.from_numpy(clusters[examples.rows])
    probe, left_out, _ = best_probe(centred, targets, own_clusters, pooling.sizes, MIXES)
    kept, shared = exchange(factors, centred @ probe, labels)
    mixing = probe @ shared
    mixing[:count] += loadings @ kept

    concepts = centred @ mixing
    scale = concepts.abs().max().clamp_min(1e-9)
    typical = _typical(concepts, factors @ kept + left_out @ shared, labels, classes) / scale
    from_patterns = F.cosine_similarity(concepts, factors, dim=0).square()

    grid = Grid.of_backbone(task.image_size, task.input_shape[1:])
    classifier = PatternClassifier(pooling, classes, len(mixing.T), grid)
    classifier.centre.copy_(pooled.mean(0))
    classifier.mixing.copy_(mixing / scale)
    classifier.typical.copy_(typical)
    classifier.sharpness.fill_(_sharpness(typical))
    marks = loadings.T.relu() @ pooling.patterns
    classifier.marks.copy_(marks * (from_patterns >= LEAST_FROM_PATTERNS)[:, None])
    return classifier


def find_factors(matches: Tensor, labels: Tensor, most: int) -> Tensor:
    """Weights (P × L) on centred `matches` (N × P), each for a group of patterns that go together.

    A factor is high where its patterns are found, and has a variance of 1 within the classes.
    """
    variances, axes = (part.flip(-1) for part in torch.linalg.eigh(matches.T @ matches))
    fewest = min(len(labels.unique()) - 1, most)  # to tell every class from every other
    count = int((variances > LEAST_VARIANCE * variances.sum()).sum().clamp(fewest, most))
    groups = axes[:, :count] @ varimax(axes[:, :count])
    within = within_classes(matches, labels)
    order, useful = _useful_first(matches @ _loosened(groups, within), labels)
    weights = _loosened(groups[:, order[: max(fewest, useful)]], within)
    spreads = (within @ weights).std(0).maximum(0.01 * (matches @ weights).std(0) + 1e-9)
    standardised: Tensor = weights * weights.pow(3).sum(0).sign() / spreads
    return standardised


def _loosened(weights: Tensor, within: Tensor) -> Tensor:
    """Half whitened: one cause, such as the subject's size, may raise all groups together."""
    factors = within @ weights
    variances, axes = torch.linalg.eigh(factors.T @ factors)
    floored = variances.clamp_min(0) + 1e-3 * variances.max() + 1e-12
    loosened: Tensor = weights @ (axes * floored**-0.25 @ axes.T)
    return loosened


def _useful_first(factors: Tensor, labels: Tensor) -> tuple[list[int], int]:
    """The columns in order, and how many go with the class without copying an earlier one."""
    within = within_classes(factors, labels)
    between = 1 - within.var(0) / (factors.var(0) + 1e-12)
    least = max(LEAST_BETWEEN, TIMES_CHANCE * (len(labels.unique()) - 1) / len(labels))
    directions = F.normalize(within, dim=0)
    is_copy = (directions.T @ directions).abs() > COPY_CORRELATION
    useful: list[int] = []
    others: list[int] = []
    for factor in between.argsort(descending=True).tolist():
        is_useful = between[factor] > least and not is_copy[factor, useful].any()
        (useful if is_useful else others).append(factor)
    return useful + others, len(useful)


def varimax(loadings: Tensor) -> Tensor:
    """The rotation that leaves each column of `loadings` with few large entries."""
    rotation = torch.eye(loadings.shape[1])
    for _ in range(VARIMAX_STEPS):
        rotated = loadings @ rotation
        rotation = _nearest_rotation(loadings.T @ (rotated**3 - rotated * rotated.square().mean(0)))
    return rotation


def exchange(factors: Tensor, scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Matrices A and B, so that the nearest class mean in factors·A + scores·B follows the scores.

    Only the directions in which the class means of the `factors` (N × L) differ can sway that
    choice. A removes them, and B puts a probe's `scores` (N × C) in their place.
    """
    present, count = labels.unique(), factors.shape[1]
    rank = min(len(present) - 1, count)
    factor_means, score_means = (class_means(x, labels)[present] for x in (factors, scores))
    deciding, telling = (
        torch.linalg.svd(means - means.mean(0), full_matrices=False).Vh[:rank].T
        for means in (factor_means, score_means)
    )
    old, new = factors @ deciding, scores @ telling
    size = min(float(old.var(0).sum()), max(rank, MOST_SEPARATION * count))
    scale = math.sqrt(size / max(float(new.var(0).sum()), 1e-12))
    rotation = _nearest_rotation(
        (score_means @ telling).T @ (factor_means - factor_means.mean(0)) @ deciding
    )
    return torch.eye(count) - deciding @ deciding.T, scale * telling @ rotation @ deciding.T


def _typical(concepts: Tensor, left_out: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Each class's mean, drawn in towards 0 as far as its images are when the probe omits them.

    A probe parts its own training images too well, which would move the border towards a rare
    class. The left-out means can't serve as they are: that of a lone image lies in another class.
    """
    seen, unseen = (class_means(values, labels, classes) for values in (concepts, left_out))
    reach = (seen * unseen).sum(1) / seen.square().sum(1).clamp_min(1e-12)
    return seen * reach.clamp(LEAST_REACH, 1)[:, None]


def _sharpness(typical: Tensor) -> float:
    distances = torch.cdist(typical, typical).square().fill_diagonal_(torch.inf)
    log_odds = math.log(TYPICAL_SCORE / (1 - TYPICAL_SCORE) * (len(typical) - 1))
    return 2 * log_odds / max(float(distances.amin(1).median()), 1e-6)


def _nearest_rotation(matrix: Tensor) -> Tensor:
    left, _, right = torch.linalg.svd(matrix)
    rotation: Tensor = left @ right
    return rotation
