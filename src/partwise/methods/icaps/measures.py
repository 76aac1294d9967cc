"""How well a model separates class from style: Sec. 4's experiments, as numbers."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.examples import Examples
from partwise.methods.icaps import probes, properties
from partwise.methods.icaps.nn.classifiers import PlainCNN
from partwise.methods.icaps.nn.network import Codes, ConceptNetwork, ICaps
from partwise.methods.icaps.nn.objective import partners
from partwise.methods.icaps.pictures import traverse
from partwise.methods.icaps.probes import (
    ColumnFit,
    Columns,
    Probes,
    correlation,
    distinctness,
    fit_columns,
    within_classes,
)
from partwise.methods.icaps.statistics import CodeStatistics, detail_kept, draw_all, reduced_all

DRAWN_IMAGES = 2000
TRAVERSED_IMAGES = 50
STRAY = 0.25
FEATURE_NETWORK = "the plain CNN's last convolution, averaged over positions"


@dataclass(frozen=True, kw_only=True)
class Disentanglement(Probes):
    """Figures on unseen images. Those with a default need a generator.

    A swap is drawn from an image's c and another class's r. The judge is a plain CNN that was
    trained on real images.

    Attributes:
        least_concept_information: The least mutual information of a concept with the label.
        most_residual_information: The most of any element of r. Both are in nats.
        concept_correlation: The mean absolute correlation of two concepts.
        variance_within_classes: The share of c's variance that the class means leave over.
        live_dimensions: The directions in which r varies.
        detail: The share of the variance of the images' edges that reconstructions explain.
        swap_accuracy: The share of swaps to which the judge gives c's class.
        slant_correlation: Within classes, between a swap's slant and that of its r's donor.
        ink_correlation: Likewise, for brightness.
        overlap: The mean absolute cosine between the image changes that two concepts cause.
        watermarked: The share of traversal images with a pixel far outside real images' range.
        frechet_swaps: The Fréchet distance from real images in the judge's features, like the other
            two. It can't be compared with published FID, which uses Inception.
    """

    least_concept_information: float
    most_residual_information: float | None = None
    concepts: int
    concept_correlation: float
    highest_correlation: float
    variance_within_classes: float
    live_dimensions: int | None = None
    squared_error: float | None = None
    detail: float | None = None
    swap_accuracy: float | None = None
    slant_correlation: float | None = None
    ink_correlation: float | None = None
    overlap: float | None = None
    watermarked: float | None = None
    frechet_reconstructions: float | None = None
    frechet_swaps: float | None = None
    frechet_samples: float | None = None
    columns: tuple[ColumnFit, ...]


@torch.no_grad()
def measure(
    network: ConceptNetwork,
    statistics: CodeStatistics,
    judge: PlainCNN | None,
    training: Examples,
    unseen: Examples,
    columns: Columns,
) -> Disentanglement:
    """`judge` was trained on real images, apart from `network`. Only drawings need it."""
    checked, codes, accuracies = probes.probe_network(network, training, unseen)
    distinct = distinctness(codes.concepts, checked.labels)
    found = Disentanglement(
        **vars(accuracies),
        least_concept_information=min(probes.information(codes.concepts, checked.labels)),
        concepts=network.concepts,
        concept_correlation=distinct.mean_correlation,
        highest_correlation=float(distinct.correlations.max()),
        variance_within_classes=distinct.within_overall,
        columns=tuple(fit_columns(codes, checked, columns)),
    )
    if judge is None or not isinstance(network, ICaps):
        return found
    return _with_drawings(found, network, statistics, judge, checked, codes)


def _with_drawings(
    found: Disentanglement,
    network: ICaps,
    statistics: CodeStatistics,
    judge: PlainCNN,
    checked: Examples,
    codes: Codes,
) -> Disentanglement:
    images, labels = reduced_all(network, checked[:DRAWN_IMAGES]), checked.labels[:DRAWN_IMAGES]
    concepts, residuals = (code[:DRAWN_IMAGES] for code in codes)
    others = partners(labels)
    rebuilt = draw_all(network, Codes(concepts, residuals))
    swapped = draw_all(network, Codes(concepts, residuals[others]))
    sampled = draw_all(network, statistics.sample(labels))
    start = Codes(concepts[:TRAVERSED_IMAGES], residuals[:TRAVERSED_IMAGES])
    traversed = traverse(network, start, statistics.ranges)

    def follows_residual(measured: properties.Property) -> float:
        # Within classes only, as the part of a property that goes with the class belongs in c.
        drawn = within_classes(measured(swapped), labels)
        return correlation(drawn, within_classes(measured(images), labels)[others])

    def embedded(pictures: Tensor) -> np.ndarray:
        return torch.cat([judge.body(part).mean((2, 3)) for part in pictures.split(128)]).numpy()

    real = embedded(images)
    verdicts = torch.cat([judge(part).argmax(1) for part in swapped.split(128)])
    return replace(
        found,
        most_residual_information=max(probes.information(codes.residuals, checked.labels)),
        live_dimensions=probes.live_dimensions(codes.residuals),
        squared_error=float(F.mse_loss(rebuilt, images)),
        detail=detail_kept(rebuilt, images),
        swap_accuracy=float((verdicts == labels).float().mean()),
        slant_correlation=follows_residual(properties.slant),
        ink_correlation=follows_residual(properties.brightness),
        overlap=overlap(traversed[:, :, -1] - traversed[:, :, 0]),
        watermarked=watermarked(traversed.flatten(0, 2), images),
        frechet_reconstructions=frechet_distance(real, embedded(rebuilt)),
        frechet_swaps=frechet_distance(real, embedded(swapped)),
        frechet_samples=frechet_distance(real, embedded(sampled)),
    )


def overlap(changes: Tensor) -> float:
    """The mean |cosine| between the image changes (N × L × …) that two concepts cause."""
    directions = F.normalize(changes.flatten(2), dim=2)
    first, second = torch.triu_indices(changes.shape[1], changes.shape[1], 1)
    cosines = (directions @ directions.mT)[:, first, second].abs()
    return float(cosines.sum() / max(1, cosines.numel()))


def watermarked(drawn: Tensor, real: Tensor) -> float:
    """The share of images with a pixel well outside the range that real images have there."""
    stray = (drawn > real.amax(0) + STRAY) | (drawn < real.amin(0) - STRAY)
    return float(stray.flatten(1).any(1).float().mean())


def frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The squared Fréchet distance between Gaussians fitted to two sets of features (N × D)."""
    a, b = (np.atleast_2d(np.cov(side, rowvar=False, bias=True)) for side in (first, second))
    shared = np.sqrt(np.linalg.eigvals(a @ b).real.clip(0)).sum()
    shift = np.square(first.mean(0) - second.mean(0)).sum()
    return float(shift + np.trace(a + b) - 2 * shared)
