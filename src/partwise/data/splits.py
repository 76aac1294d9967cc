"""Stratified splits that never cut through a cluster of related images.

scikit-learn's StratifiedGroupKFold tries every fold for every group in Python, which takes
minutes when most of 600,000 images are a group of their own.
"""

from dataclasses import dataclass

import numpy as np

ALWAYS_TRAIN = -1


def strata(labels: np.ndarray) -> np.ndarray:
    """Each image's class or, if multi-label, its rarest label. Unlabelled ones share a stratum."""
    if labels.ndim == 1:
        return labels
    counts = np.where(labels, labels.sum(axis=0), np.inf)
    return np.asarray(np.where(labels.any(axis=1), counts.argmin(axis=1), labels.shape[1]))


def hold_out(labels: np.ndarray, clusters: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Mark about `share` of each class, always leaving it at least one training image."""
    if not len(labels):
        return np.zeros(0, bool)
    units = _Clusters.of(labels, clusters)
    wanted = share * np.bincount(units.stratum, units.size)[units.stratum]
    # An oversized cluster goes last, so that it doesn't keep the smaller ones out.
    order = units.shuffled(seed, then_by=units.size >= 2 * wanted)
    sizes, stratum = units.size[order], units.stratum[order]
    before = sizes.cumsum() - sizes
    before -= before[np.searchsorted(stratum, stratum)]
    held = np.zeros(len(order), bool)
    held[order] = before + sizes / 2 < wanted[order]
    held[units.one_of_each(~units.any_per_class(~held))] = False
    return np.asarray(held[units.of_image])


def assign_folds(labels: np.ndarray, clusters: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """A fold for each image, or -1 where holding it out would leave its class untrained."""
    if not len(labels):
        return np.zeros(0, np.int64)
    units = _Clusters.of(labels, clusters)
    # Round-robin over all classes, with the largest clusters first, keeps the folds even.
    order = units.shuffled(seed, then_by=-units.size)
    fold = np.empty(len(order), np.int64)
    fold[order] = np.arange(len(order)) % folds
    lost = [~units.any_per_class(fold != held_out) for held_out in range(folds)]
    fold[units.one_of_each(np.any(lost, axis=0))] = ALWAYS_TRAIN
    return np.asarray(fold[units.of_image])


@dataclass(frozen=True)
class _Clusters:
    """Labels and clusters, renumbered from 0."""

    labels: np.ndarray
    of_image: np.ndarray
    size: np.ndarray
    stratum: np.ndarray
    """Each cluster counts towards its rarest class, which has the least to spare."""

    @classmethod
    def of(cls, labels: np.ndarray, clusters: np.ndarray) -> "_Clusters":
        _, labels, class_size = np.unique(strata(labels), return_inverse=True, return_counts=True)
        _, of_image, size = np.unique(clusters, return_inverse=True, return_counts=True)
        rarity = class_size.argsort(kind="stable").argsort()
        stratum = np.full(len(size), len(rarity))
        np.minimum.at(stratum, of_image, rarity[labels])
        return cls(labels, of_image, size, stratum)

    def shuffled(self, seed: int, then_by: np.ndarray) -> np.ndarray:
        """The clusters ordered by stratum, then by a key, and then at random."""
        tie_break = np.random.default_rng(seed).random(len(self.size))
        return np.lexsort((tie_break, then_by, self.stratum))

    def any_per_class(self, chosen: np.ndarray) -> np.ndarray:
        """Whether each class has an image in one of the chosen clusters."""
        return np.bincount(self.labels, chosen[self.of_image]) > 0

    def one_of_each(self, classes: np.ndarray) -> np.ndarray:
        """A cluster for each class in the mask."""
        _, first_image = np.unique(self.labels, return_index=True)
        return np.asarray(self.of_image[first_image[classes]])
