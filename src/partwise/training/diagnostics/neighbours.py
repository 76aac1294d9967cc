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
    units = F.normalize(embeddings - centre)

    def closeness(batch: Examples) -> list[Tensor]:
        cosines = F.normalize(engine.embeddings(batch) - centre) @ units.T
        cosines[torch.from_numpy(clusters[batch.rows, None] == clusters[voters.rows])] = -torch.inf
        own = (cosines[:, voters.labels == label] for label in range(classes))
        nearest = (one.topk(min(NEAREST, one.shape[1])).values for one in own)
        means = [one.where(one.isfinite(), torch.nan).nanmean(1) for one in nearest]
        return [torch.stack(means, 1).nan_to_num(-1)]

    (among_voters,) = voters.collect(BATCH, closeness)
    agreed = voters.labels[among_voters.argmax(1) == voters.labels].bincount(minlength=classes)
    is_told_apart = agreed > LEAST_AGREEMENT * voters.labels.bincount(minlength=classes)
    used = is_told_apart[voters.labels] & (
        among_voters.gather(1, voters.labels[:, None])[:, 0] > -1
    )
    temperature = min(
        TEMPERATURES, key=lambda one: F.cross_entropy(among_voters[used] / one, voters.labels[used])
    )

    (scores,) = examples.collect(BATCH, closeness, "Comparing neighbours")
    judged = is_told_apart[examples.labels] & (
        scores.gather(1, examples.labels[:, None])[:, 0] > -1
    )
    return np.where(judged[:, None], (scores / temperature).softmax(1), np.nan)
