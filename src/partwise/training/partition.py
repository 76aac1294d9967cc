"""Which images train the final model, and which calibrate it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from partwise.backbones.preparation import PreparedData
from partwise.core.examples import Examples
from partwise.core.method import Recipe
from partwise.data.splits import assign_folds, hold_out


@dataclass(frozen=True)
class Fold:
    """Examples to fit on, and others that then show how that fit does on unseen images."""

    fit: Examples
    check: Examples


@dataclass(frozen=True)
class Partition:
    """The final model's examples, and the trials that calibrate it.

    With folds, each trial has a model of its own. Without, the one trial is the final model's.
    """

    training: Examples
    trials: Sequence[Fold]
    uses_folds: bool
    test: Examples

    def reading(self, everything: Examples) -> "Partition":
        """The same images, as `everything` reads them."""
        trials = [Fold(everything[one.fit.rows], everything[one.check.rows]) for one in self.trials]
        training, test = everything[self.training.rows], everything[self.test.rows]
        return Partition(training, trials, self.uses_folds, test)


def partition(data: PreparedData, recipe: Recipe, seed: int) -> Partition:
    training, validation, test = map(data.split, ("train", "validation", "test"))
    whole = Partition(training, [], False, test)
    if validation:
        return replace(whole, trials=[Fold(training, validation)])

    labels, clusters = training.labels.numpy(), data.survey.clusters[training.rows]
    if recipe.folds > 1:
        folds = assign_folds(labels, clusters, recipe.folds, seed)
        masks = [folds == fold for fold in range(recipe.folds) if fold in folds]
        trials = [Fold(training[~mask], training[mask]) for mask in masks]
        return replace(whole, trials=trials, uses_folds=bool(trials))

    held = hold_out(labels, clusters, recipe.validation_share, seed)
    if not held.any():
        # Classes of a few images round down to nothing; one fold of them is better than none.
        held = assign_folds(labels, clusters, 4, seed) == 0
    if not held.any():
        return whole
    return replace(whole, training=training[~held], trials=[Fold(training[~held], training[held])])
