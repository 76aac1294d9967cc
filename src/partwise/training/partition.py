"""Which images train the final model, and which calibrate it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from partwise.backbones.preparation import PreparedData
from partwise.core.examples import Examples, joined
from partwise.core.method import Recipe
from partwise.data.splits import ALWAYS_TRAIN, assign_folds, hold_out, strata


@dataclass(frozen=True)
class Fold:
    train: Examples
    validation: Examples


@dataclass(frozen=True)
class Partition:
    """The final model's examples, and the folds that calibrate it.

    If `cross_validated`, each fold has a model of its own. Otherwise there is at most one fold,
    whose validation images are held out of the final model.
    """

    training: Examples
    folds: Sequence[Fold]
    cross_validated: bool
    test: Examples

    @property
    def validation(self) -> Examples | None:
        """All folds' validation images. None if the images are too few to hold any out."""
        return joined([fold.validation for fold in self.folds]) if self.folds else None

    @property
    def scored_on(self) -> str:
        return "test" if self.test else "validation"

    @property
    def learned_rows(self) -> np.ndarray:
        """All but the test images'."""
        return np.unique(joined([self.training, *(fold.validation for fold in self.folds)]).rows)

    def reading(self, everything: Examples) -> "Partition":
        """The same split, with its inputs read from `everything`."""

        def read(examples: Examples) -> Examples:
            return everything[examples.rows]

        folds = [Fold(read(fold.train), read(fold.validation)) for fold in self.folds]
        return Partition(read(self.training), folds, self.cross_validated, read(self.test))


def partition(data: PreparedData, recipe: Recipe, seed: int) -> Partition:
    training, validation, test = map(data.split, ("train", "validation", "test"))
    whole = Partition(training, [], False, test)
    if validation:
        return replace(whole, folds=[Fold(training, validation)])
    labels, clusters = training.labels.numpy(), data.survey.clusters[training.rows]
    if recipe.folds > 1:
        fold_of = assign_folds(labels, clusters, recipe.folds, seed)
        masks = [fold_of == fold for fold in range(recipe.folds) if fold in fold_of]
        folds = [Fold(training[~mask], training[mask]) for mask in masks]
        return replace(whole, folds=folds, cross_validated=bool(folds))
    held = hold_out(labels, clusters, recipe.validation_share, seed)
    if not held.any():
        # Classes of a few images round down to nothing; one fold of them is better than none.
        held = assign_folds(labels, clusters, 4, seed) == 0
    if not held.any():
        return whole
    return replace(whole, training=training[~held], folds=[Fold(training[~held], training[held])])


def restored_partition(
    data: PreparedData, fresh: Partition, validated: Sequence[np.ndarray], is_new: np.ndarray
) -> Partition | None:
    """The parent model's folds, so that none is validated on an image that it has trained on.

    A new image joins the fold of an old copy or group-mate, or else goes where `fresh` puts it.
    None if a fold would have no image left.

    Args:
        validated: For each of the parent's folds, the rows that it was validated on.
        is_new: For each row, whether the parent never saw it.
    """
    training, clusters = data.training, data.survey.clusters
    fold_of, new = np.full(len(clusters), ALWAYS_TRAIN), is_new[training.rows]
    fresh_rows = [fold.validation.rows for fold in fresh.folds]
    for each_fold, chosen in ((fresh_rows, is_new), (validated, ~is_new)):
        for fold, rows in enumerate(each_fold):
            fold_of[rows[chosen[rows]]] = fold
    of_cluster = np.full(clusters.max() + 1, ALWAYS_TRAIN)
    for rows in (training.rows[new], training.rows[~new]):
        of_cluster[clusters[rows]] = fold_of[rows]
    fold_of, clusters = fold_of[training.rows], clusters[training.rows]
    fold_of, classes = np.where(new, of_cluster[clusters], fold_of), strata(training.labels.numpy())
    for label in np.unique(classes):
        if np.ptp(fold_of[classes == label]) == 0:  # Holding those out would leave it untrained.
            fold_of[np.isin(clusters, clusters[classes == label])] = ALWAYS_TRAIN
    folds = [Fold(training[fold_of != n], training[fold_of == n]) for n in range(len(validated))]
    if not (folds and all(fold.validation for fold in folds)):
        return None
    final = training if fresh.cross_validated else folds[0].train
    return replace(fresh, training=final, folds=folds)
