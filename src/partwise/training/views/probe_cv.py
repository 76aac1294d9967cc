"""Comparing descriptors of the same images by the cross-validated log loss of a linear probe."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.examples import Examples
from partwise.core.seeding import seeded
from partwise.data.splits import ALWAYS_TRAIN, assign_folds
from partwise.decision.kinds import new_decision

MOST_IMAGES = 500
MOST_CLASSES = 50
FEWEST_VALIDATED = 20
FOLDS = 10
PENALTIES = (0.1, 1.0)  # as shares of a descriptor's mean squared length
LEAST_GAIN = 0.01  # nats per image
# Not the run's seed, so that runs with other seeds find the same sample in the feature cache.
SEED = 0


@dataclass(frozen=True)
class Score:
    """For each validated image: its log loss, and whether the probe was right."""

    losses: np.ndarray
    right: np.ndarray

    @property
    def loss(self) -> float:
        return float(self.losses.mean())

    @property
    def error(self) -> float:
        return float(1 - self.right.mean())


@dataclass(frozen=True)
class ProbeCV:
    """A sample of the training images, and its folds. No fold cuts through a cluster."""

    rows: np.ndarray
    labels: np.ndarray
    clusters: np.ndarray
    folds: np.ndarray

    @classmethod
    def on(cls, training: Examples, clusters: np.ndarray) -> Self | None:
        """None if the images are too few to tell anything."""
        if len(training) > MOST_IMAGES:
            with seeded(SEED, "race"):
                training = _sample(training)
        rows, labels = training.rows, training.labels.numpy()
        labels = labels if training.multi_label else np.unique(labels, return_inverse=True)[1]
        probe = cls(rows, labels, clusters[rows], assign_folds(labels, clusters[rows], FOLDS, SEED))
        validated = labels[probe.validated]
        return (
            probe
            if len(validated) >= FEWEST_VALIDATED and (validated != validated[0]).any()
            else None
        )

    @property
    def validated(self) -> np.ndarray:
        return np.asarray(self.folds != ALWAYS_TRAIN)

    @property
    def error_of_guessing(self) -> float:
        _, counts = np.unique(self.labels[self.validated], axis=0, return_counts=True)
        return float(1 - counts.max() / self.validated.sum())

    def score(self, descriptors: Tensor) -> Score:
        """Cross-validate kernel ridge regression, which costs one small solve per fold."""
        kernel = (descriptors @ descriptors.T).double()
        kernel /= kernel.diag().mean().clamp_min(1e-12)
        scores = (self._score(kernel + penalty * torch.eye(len(kernel))) for penalty in PENALTIES)
        return min(scores, key=lambda score: score.loss)

    def winner(self, scores: Sequence[Score]) -> int:
        """The index of the first score that the best does not clearly beat."""
        best = min(scores, key=lambda score: score.loss)
        return next(
            index for index, score in enumerate(scores) if not self.clearly_beats(best, score)
        )

    def clearly_beats(self, score: Score, other: Score) -> bool:
        """By more than the difference's standard error, in which a cluster counts once."""
        gains = other.losses - score.losses
        _, clusters = np.unique(self.clusters[self.validated], return_inverse=True)
        standard_error = np.linalg.norm(np.bincount(clusters, gains - gains.mean())) / len(gains)
        return bool(gains.mean() > max(float(standard_error), LEAST_GAIN))

    def _score(self, kernel: Tensor) -> Score:
        given = torch.from_numpy(self.labels)
        targets = (given if given.ndim == 2 else F.one_hot(given)).double()
        scores = np.zeros(targets.shape)
        for fold in np.unique(self.folds[self.validated]):
            held_out = self.folds == fold
            mean = targets[~held_out].mean(0)
            weights = torch.linalg.solve(kernel[~held_out][:, ~held_out], targets[~held_out] - mean)
            scores[held_out] = (kernel[held_out][:, ~held_out] @ weights + mean).numpy()
        scores, labels = scores[self.validated], self.labels[self.validated]
        classes = tuple(map(str, range(scores.shape[1])))
        decision = new_decision(classes, multi_label=labels.ndim == 2).calibrated(scores, labels)
        answers = decision.likeliest(decision.probabilities(scores))
        is_right = (answers == decision.as_answers(labels)).all(axis=1)
        return Score(decision.log_loss(scores, labels), is_right)


def _sample(training: Examples) -> Examples:
    classes = torch.tensor(training.classes())
    if training.multi_label:
        return training.sample_per_class(max(1, MOST_IMAGES // len(classes))).sample(MOST_IMAGES)
    classes = classes[torch.randperm(len(classes))[:MOST_CLASSES]]
    training = training[torch.isin(training.labels, classes)]
    return training.sample_per_class(MOST_IMAGES // len(classes))
