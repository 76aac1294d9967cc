"""The paper's losses, unweighted. Each is a mean over the batch.

They share these arguments: `concepts` is c (N × L), `labels` are class indices (N), `mean` and
`log_variance` describe r's posterior (N × R), and a `realness` is D_G's output (N).
L_C_G (Eq. 4) and L_CR (Eq. 9) are plain cross-entropies, so they have no function here.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.methods.icaps.nn.capsules import length

PRESENT, ABSENT = 0.9, 0.1  # m⁺ and m⁻


def margin_loss(lengths: Tensor, labels: Tensor, class_weights: Tensor | None = None) -> Tensor:
    """L_M (Eq. 1), on the capsules' `lengths` (N × C), weighted by any `class_weights` (C)."""
    right = F.one_hot(labels, lengths.shape[1]).bool()
    misses = torch.where(right, F.relu(PRESENT - lengths) ** 2, F.relu(lengths - ABSENT) ** 2 / 2)
    if class_weights is None:
        return misses.sum(1).mean()
    weights = class_weights[labels]
    return (misses.sum(1) * weights).sum() / weights.sum()


def reconstruction_loss(drawn: Tensor, images: Tensor) -> Tensor:
    """L_recon (Eq. 2): the squared error of `drawn` against `images`, summed over an image."""
    return F.mse_loss(drawn, images, reduction="sum") / len(images)


def kl_loss(mean: Tensor, log_variance: Tensor) -> Tensor:
    """L_KL: the divergence of r's posterior from a standard normal, summed over r."""
    return (mean**2 + log_variance.exp() - log_variance - 1).sum(1).mean() / 2


def concept_loss(concepts: Tensor, labels: Tensor) -> Tensor:
    """L_concept (Eq. 8): minus the smallest element-wise distance between two classes' mean c,
    averaged over the batch's pairs of classes."""
    distances = _class_differences(concepts, labels).abs().amin(1)
    return -distances.sum() / max(1, len(distances))


def class_similarity_loss(logits: Tensor, swapped_logits: Tensor) -> Tensor:
    """L_CS (Eq. 5): C_G's `logits` must not change when an image is redrawn with another r."""
    return F.mse_loss(logits, swapped_logits)


def residual_similarity_loss(mean: Tensor, swapped_mean: Tensor) -> Tensor:
    """L_RS (Eq. 6): an image drawn with some r must encode to that r again."""
    return (mean - swapped_mean).square().sum(1).mean()


def generator_loss(fake_realness: Tensor) -> Tensor:
    """L_G (Eq. 10)."""
    return -fake_realness.mean()


def critic_loss(fake_realness: Tensor, real_realness: Tensor) -> Tensor:
    """L_D_G (Eq. 10)."""
    return fake_realness.mean() - real_realness.mean()


def lipschitz_penalty(realness: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor) -> Tensor:
    """L_LGP (Eq. 11): the slope above 1 of D_G (`realness`), between `real` and `fake` images."""
    mix = torch.rand(len(real), 1, 1, 1).to(real)
    between = real.detach().lerp(fake.detach(), mix).requires_grad_()
    (slopes,) = torch.autograd.grad(realness(between).sum(), between, create_graph=True)
    return F.relu(length(slopes.flatten(1)) - 1).square().mean()


def separation_loss(concepts: Tensor, labels: Tensor, distance: float) -> Tensor:
    """A hinge on classes whose mean c lie closer than `distance`, per class in the batch.

    Not in the paper. L_M fixes only lengths, so two classes may point the same way, and G, which
    sees c alone, then can't tell which to draw.
    """
    shortfalls: Tensor = F.relu(distance - length(_class_differences(concepts, labels)))
    classes: int = len(labels.unique())
    return shortfalls.square().sum() / classes


def factor_loss(concepts: Tensor, targets: Tensor) -> Tensor:
    """The squared distance from c to a vector as long that points along `targets` (N × L).

    Not in the paper, whose losses are content with a c that is only a code for the label.
    """
    return (concepts - length(concepts.detach(), keepdim=True) * targets).square().sum(1).mean()


def _class_differences(concepts: Tensor, labels: Tensor) -> Tensor:
    """The difference of the mean c, for each pair of classes in the batch: pairs × L."""
    members = (labels.unique()[:, None] == labels).to(concepts.dtype)
    means = members @ concepts / members.sum(1, keepdim=True)
    first, second = torch.triu_indices(len(means), len(means), 1, device=means.device)
    return torch.sub(means[first], means[second])
