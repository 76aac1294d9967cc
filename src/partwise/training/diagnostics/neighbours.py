"""What the most similar images are labelled, where a model has no out-of-fold prediction."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.examples import Examples
from partwise.store.bundle import ModelBundle

MOST_VOTERS = 5000
FEWEST_PER_CLASS = 10
NEAREST = 3  # of each class, so that one wrong label doesn't speak for it
LEAST_AGREEMENT = 0.5
TEMPERATURES = torch.logspace(-2.5, 0, 16)
BATCH = 512


@torch.no_grad()
def neighbours_chances(
    bundle: ModelBundle, examples: Examples, everyone: Examples, clusters: np.ndarray
) -> np.ndarray:
    """N × C. An image's copies and group have no say.

    A row is NaN if neighbours can't tell its class apart, as with a small defect on a large part.
    """
    engine, classes = bundle.engine, len(bundle.config.classes)
    voters = everyone.sample_per_class(max(FEWEST_PER_CLASS, MOST_VOTERS // classes))
    embeddings = engine.embeddings(voters)
    centre = embeddings.mean(0)
    units, members = F.normalize(embeddings - centre), voters.mask(classes)
    if voters.multi_label:  # Each label is a vote between the images without it and those with it.
        members = torch.stack([~members, members], 2).flatten(1)

    def closeness(batch: Examples) -> list[Tensor]:
        cosines = F.normalize(engine.embeddings(batch) - centre) @ units.T
        cosines[torch.from_numpy(clusters[batch.rows, None] == clusters[voters.rows])] = -torch.inf
        by_class = (cosines[:, member] for member in members.T)
        nearest = (side.topk(min(NEAREST, side.shape[1])).values for side in by_class)
        means = [top.where(top.isfinite(), torch.nan).nanmean(1) for top in nearest]
        return [torch.stack(means, 1).nan_to_num(-1)]

    (among_voters,) = voters.collect(BATCH, closeness)
    (scores,) = examples.collect(BATCH, closeness, "Comparing neighbours")
    if not voters.multi_label:
        return _vote(among_voters, voters.labels, scores, examples.labels)
    columns = (
        among_voters.split(2, 1),
        voters.labels.long().T,
        scores.split(2, 1),
        examples.labels.long().T,
    )
    chances = np.column_stack([_vote(*label)[:, 1] for label in zip(*columns, strict=True)])
    # A label that can't be judged is taken as right, as long as another of the image's can be.
    trusted = np.isnan(chances) & ~np.isnan(chances).all(axis=1, keepdims=True)
    return np.where(trusted, examples.labels.numpy(), chances)


def _vote(among_voters: Tensor, voters: Tensor, scores: Tensor, labels: Tensor) -> np.ndarray:
    """Probabilities from each class's closeness, at the temperature that suits the voters."""
    classes = scores.shape[1]
    agreed = voters[among_voters.argmax(1) == voters].bincount(minlength=classes)
    is_told_apart = agreed > LEAST_AGREEMENT * voters.bincount(minlength=classes)

    def judged(closeness: Tensor, given: Tensor) -> Tensor:
        return is_told_apart[given] & (closeness.gather(1, given[:, None])[:, 0] > -1)

    used = judged(among_voters, voters)
    temperature = min(
        TEMPERATURES, key=lambda tried: F.cross_entropy(among_voters[used] / tried, voters[used])
    )
    return np.where(judged(scores, labels)[:, None], (scores / temperature).softmax(1), np.nan)
