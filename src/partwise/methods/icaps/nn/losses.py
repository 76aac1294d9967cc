"""The paper's losses, unweighted. Each is a mean over the batch.

L_C_G (Eq. 4) and L_CR (Eq. 9) are plain cross-entropies, so they have no function here.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.methods.icaps.nn.capsules import length

PRESENT, ABSENT = 0.9, 0.1  # m⁺ and m⁻


def margin_loss(lengths: Tensor, labels: Tensor, class_weights: Tensor | None = None) -> Tensor:
    """L_M (Eq. 1): the right class's capsule must be long, and the others short.

    Args:
        lengths: The class capsules' lengths, N × C.
        labels: The right classes' indices, N.
        class_weights: A weight for each class, C.
    """
    right = F.one_hot(labels, lengths.shape[1]).bool()
    misses = torch.where(right, F.relu(PRESENT - lengths) ** 2, F.relu(lengths - ABSENT) ** 2 / 2)
    if class_weights is None:
        return misses.sum(1).mean()
    weights = class_weights[labels]
    return (misses.sum(1) * weights).sum() / weights.sum()


def reconstruction_loss(drawn: Tensor, images: Tensor) -> Tensor:
    """L_recon (Eq. 2): the squared error, summed over an image.

    Args:
        drawn: G's drawings of the images.
        images: The real images.
    """
    return F.mse_loss(drawn, images, reduction="sum") / len(images)


def kl_loss(mean: Tensor, log_variance: Tensor) -> Tensor:
    """L_KL: the divergence of r's posterior from a standard normal, summed over r.

    Args:
        mean: The mean of r's posterior, N × R.
        log_variance: Its log-variance, N × R.
    """
    return (mean**2 + log_variance.exp() - log_variance - 1).sum(1).mean() / 2


def concept_loss(concepts: Tensor, labels: Tensor) -> Tensor:
    """L_concept (Eq. 8): minus the smallest element-wise distance between two classes' mean c.

    It is averaged over the batch's pairs of classes.

    Args:
        concepts: c, N × L.
        labels: The right classes' indices, N.
    """
    distances = _class_differences(concepts, labels).abs().amin(1)
    return -distances.sum() / max(1, len(distances))


def class_similarity_loss(logits: Tensor, swapped_logits: Tensor) -> Tensor:
    """L_CS (Eq. 5): C_G's `logits` must not change when an image is redrawn with another r.

    Args:
        logits: C_G's output for the images, N × C.
        swapped_logits: Its output for them when drawn with another r.
    """
    return F.mse_loss(logits, swapped_logits)


def residual_similarity_loss(mean: Tensor, swapped_mean: Tensor) -> Tensor:
    """L_RS (Eq. 6): an image drawn with some r must encode to that r again.

    Args:
        mean: The mean of r's posterior, N × R.
        swapped_mean: E's mean for the images that were drawn with that r.
    """
    return (mean - swapped_mean).square().sum(1).mean()


def generator_loss(fake_realness: Tensor) -> Tensor:
    """L_G (Eq. 10).

    Args:
        fake_realness: D_G's output for drawn images, N.
    """
    return -fake_realness.mean()


def critic_loss(fake_realness: Tensor, real_realness: Tensor) -> Tensor:
    """L_D_G (Eq. 10).

    Args:
        fake_realness: D_G's output for drawn images, N.
        real_realness: Its output for real images, N.
    """
    return fake_realness.mean() - real_realness.mean()


def lipschitz_penalty(realness: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor) -> Tensor:
    """L_LGP (Eq. 11): D_G's slope above 1, between real and drawn images.

    Args:
        realness: D_G.
        real: Real images.
        fake: As many drawn images.
    """
    mix = torch.rand(len(real), 1, 1, 1).to(real)
    between = real.detach().lerp(fake.detach(), mix).requires_grad_()
    (slopes,) = torch.autograd.grad(realness(between).sum(), between, create_graph=True)
    return F.relu(length(slopes.flatten(1)) - 1).square().mean()


def separation_loss(concepts: Tensor, labels: Tensor, distance: float) -> Tensor:
    """A hinge on classes whose mean c lie closer than `distance`, per class in the batch.

    Not in the paper. L_M fixes only lengths, so two classes may point the same way, and G, which
    sees c alone, then can't tell which to draw.

    Args:
        concepts: c, N × L.
        labels: The right classes' indices, N.
        distance: How far apart the means should be.
    """
    shortfalls: Tensor = F.relu(distance - length(_class_differences(concepts, labels)))
    classes: int = len(labels.unique())
    return shortfalls.square().sum() / classes


def factor_loss(concepts: Tensor, targets: Tensor) -> Tensor:
    """The squared distance from c to a vector as long that points along `targets` (N × L).

    Not in the paper, whose losses are content with a c that is only a code for the label.

    Args:
        concepts: c, N × L.
        targets: The direction that each c should have, N × L.
    """
    return (concepts - length(concepts.detach(), keepdim=True) * targets).square().sum(1).mean()


def _class_differences(concepts: Tensor, labels: Tensor) -> Tensor:
    """The difference of the mean c, for each pair of classes in the batch: pairs × L."""
    members = (labels.unique()[:, None] == labels).to(concepts.dtype)
    means = members @ concepts / members.sum(1, keepdim=True)
    first, second = torch.triu_indices(len(means), len(means), 1, device=means.device)
    return torch.sub(means[first], means[second])
