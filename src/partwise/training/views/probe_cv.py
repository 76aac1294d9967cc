"""Comparing descriptions of the same images by their out-of-fold log loss."""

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
FEWEST_JUDGED = 20
FOLDS = 10
PENALTIES = (0.1, 1.0)  # as shares of a descriptor's mean squared length
LEAST_GAIN = 0.01  # nats an image
# Not the run's: another seed must not cost another pass of the backbone.
SEED = 0


@dataclass(frozen=True)
class Score:
    """For each judged image."""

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
        judged = labels[probe.judged]
        return probe if len(judged) >= FEWEST_JUDGED and (judged != judged[0]).any() else None

    @property
    def judged(self) -> np.ndarray:
        return np.asarray(self.folds != ALWAYS_TRAIN)

    @property
    def error_of_guessing(self) -> float:
        _, counts = np.unique(self.labels[self.judged], axis=0, return_counts=True)
        return float(1 - counts.max() / self.judged.sum())

    def score(self, descriptors: Tensor) -> Score:
        """By ridge regression, whose folds cost one small solve each."""
        kernel = (descriptors @ descriptors.T).double()
        kernel /= kernel.diag().mean().clamp_min(1e-12)
        tried = (self._score(kernel + penalty * torch.eye(len(kernel))) for penalty in PENALTIES)
        return min(tried, key=lambda score: score.loss)

    def winner(self, scores: Sequence[Score]) -> int:
        """The first that the best does not clearly beat."""
        best = min(scores, key=lambda score: score.loss)
        return next(at for at, score in enumerate(scores) if not self.clearly_beats(best, score))

    def clearly_beats(self, one: Score, other: Score) -> bool:
        """By more than the difference's standard error, in which a cluster counts once."""
        gains = other.losses - one.losses
        _, clusters = np.unique(self.clusters[self.judged], return_inverse=True)
        standard_error = np.linalg.norm(np.bincount(clusters, gains - gains.mean())) / len(gains)
        return bool(gains.mean() > max(float(standard_error), LEAST_GAIN))

    def _score(self, kernel: Tensor) -> Score:
        given = torch.from_numpy(self.labels)
        targets = (given if given.ndim == 2 else F.one_hot(given)).double()
        scores = np.zeros(targets.shape)
        for fold in np.unique(self.folds[self.judged]):
            check = self.folds == fold
            mean = targets[~check].mean(0)
            weights = torch.linalg.solve(kernel[~check][:, ~check], targets[~check] - mean)
            scores[check] = (kernel[check][:, ~check] @ weights + mean).numpy()
        scores, labels = scores[self.judged], self.labels[self.judged]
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
