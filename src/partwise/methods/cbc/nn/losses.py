"""Losses on hypothesis probabilities p (N × C) and class indices (N)."""

from abc import ABC, abstractmethod

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def signed_gap(hypotheses: Tensor, labels: Tensor) -> Tensor:
    """The argument of Eq. 2: the best wrong class's probability minus the right class's."""
    right = hypotheses.gather(1, labels[:, None]).squeeze(1)
    return hypotheses.scatter(1, labels[:, None], -torch.inf).amax(1) - right


class Loss(nn.Module, ABC):
    """The mean of a loss per image, weighted by the image's class if `class_weights` is given."""

    class_weights: Tensor | None

    def __init__(self, *, class_weights: Tensor | None = None) -> None:
        super().__init__()
        self.register_buffer("class_weights", class_weights)

    @abstractmethod
    def per_image(self, hypotheses: Tensor, labels: Tensor) -> Tensor: ...

    def forward(self, hypotheses: Tensor, labels: Tensor) -> Tensor:
        losses = self.per_image(hypotheses, labels)
        if self.class_weights is None:
            return losses.mean()
        weights = self.weights(self.class_weights, labels)
        return (losses * weights).sum() / weights.sum()

    def weights(self, class_weights: Tensor, labels: Tensor) -> Tensor:
        return class_weights[labels]


class YesOrNoLoss(Loss):
    """A multi-label loss (labels are a mask, N × C): `loss` on each label's pair (1 − p, p).

    Not in the paper. `class_weights` are 2 × C: for images without each label, and with it.
    """

    def __init__(self, loss: Loss) -> None:
        super().__init__(class_weights=loss.class_weights)
        self.loss = loss

    def per_image(self, hypotheses: Tensor, labels: Tensor) -> Tensor:
        pairs = torch.stack([1 - hypotheses, hypotheses], 2).flatten(0, 1)
        return self.loss.per_image(pairs, labels.flatten().long()).view_as(hypotheses)

    def weights(self, class_weights: Tensor, labels: Tensor) -> Tensor:
        return class_weights.gather(0, labels.long())


class MarginLoss(Loss):
    """Eq. 2 with φ(x) = ReLU(x + `margin`), the paper's standard. `class_weights` are C long."""

    def __init__(self, margin: float = 0.3, *, class_weights: Tensor | None = None) -> None:
        super().__init__(class_weights=class_weights)
        self.margin = margin

    def per_image(self, hypotheses: Tensor, labels: Tensor) -> Tensor:
        return F.relu(signed_gap(hypotheses, labels) + self.margin)


class EluLoss(Loss):
    """Eq. 2 with φ = ELU (Sec. E.2.2)."""

    def per_image(self, hypotheses: Tensor, labels: Tensor) -> Tensor:
        return F.elu(signed_gap(hypotheses, labels))


class SquaredErrorLoss(Loss):
    """The mean squared error against a one-hot label, the warm-up of Sec. E.4."""

    def per_image(self, hypotheses: Tensor, labels: Tensor) -> Tensor:
        return (hypotheses - F.one_hot(labels, hypotheses.shape[1])).square().mean(1)


class SmoothLoss(Loss):
    """Cross-entropy on p/`temperature`, with `margin` taken off the right class's p.

    Not in the paper: a soft Eq. 2 that trains against all other classes at once.
    """

    def __init__(
        self, temperature: float = 0.05, margin: float = 0.0, *, class_weights: Tensor | None = None
    ) -> None:
        super().__init__(class_weights=class_weights)
        self.temperature = temperature
        self.margin = margin

    def per_image(self, hypotheses: Tensor, labels: Tensor) -> Tensor:
        handicapped = hypotheses - self.margin * F.one_hot(labels, hypotheses.shape[1])
        return F.cross_entropy(handicapped / self.temperature, labels, reduction="none")
