"""Trials that stay honest: no model is checked on an image that it went on from having seen."""

import numpy as np

from partwise.backbones.preparation import PreparedData
from partwise.data.splits import ALWAYS_TRAIN
from partwise.training.history import History
from partwise.training.partition import Fold, Partition


def continued_partition(
    data: PreparedData, fresh: Partition, history: History, is_new: np.ndarray
) -> Partition:
    """An old image stays in its trial, with its copies and group. New ones go as in `fresh`."""
    training, clusters = data.training, data.survey.clusters
    trial_of = np.full(len(clusters), ALWAYS_TRAIN)
    for checks, chosen in (
        ([trial.check.rows for trial in fresh.trials], is_new),
        (history.checks, ~is_new),
    ):
        for trial, rows in enumerate(checks):
            trial_of[rows[chosen[rows]]] = trial

    of_cluster = np.full(clusters.max() + 1, ALWAYS_TRAIN)
    for rows in (training.rows[is_new[training.rows]], training.rows[~is_new[training.rows]]):
        of_cluster[clusters[rows]] = trial_of[rows]
    own, labels = of_cluster[clusters[training.rows]], training.labels.numpy()
    for label in np.unique(labels):
        if np.ptp(own[labels == label]) == 0:  # Holding those out would leave it untrained.
            own[np.isin(clusters[training.rows], clusters[training.rows[labels == label]])] = (
                ALWAYS_TRAIN
            )

    trials = [Fold(training[own != n], training[own == n]) for n in range(len(history.checks))]
    if not all(trial.check for trial in trials):
        return fresh
    return Partition(
        training if fresh.uses_folds else trials[0].fit, trials, fresh.uses_folds, fresh.test
    )
