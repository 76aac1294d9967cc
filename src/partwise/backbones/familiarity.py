"""How much an image resembles the training images: its cosine to the nearest of a sample."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

# A sample, so that neither a model's size nor a prediction's cost grows with the training set.
MOST_REFERENCES = 2048
FEWEST_PER_CLASS = 4


def references_per_class(classes: int) -> int:
    return max(FEWEST_PER_CLASS, MOST_REFERENCES // classes)


def as_references(embeddings: Tensor) -> Tensor:
    return F.normalize(embeddings.float()).half().contiguous()


def familiarity(embeddings: Tensor, references: Tensor) -> Tensor:
    return (F.normalize(embeddings) @ references.to(embeddings.dtype).T).amax(1)


def unseen_familiarity(
    embeddings: Tensor, clusters: np.ndarray, references: Tensor, reference_clusters: np.ndarray
) -> Tensor:
    """Leave-one-cluster-out familiarity: an image's copies and group are no references for it."""
    related = torch.from_numpy(clusters[:, None] == reference_clusters)
    return (F.normalize(embeddings) @ references.float().T).masked_fill(related, -1).amax(1)
