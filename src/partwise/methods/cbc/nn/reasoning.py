"""Reasoning: which components must a class show, which must it lack, and which don't matter?"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.methods.cbc.nn.detection import EPSILON


class Reasoning(nn.Module):
    """Eq. 1: detections (N × K, or N × K × H × W) to class hypothesis probabilities p (N × C).

    The parameters `a` and `b` (C × stacks × K × h × w) encode the reasoning as in Sec. D. Call
    `project_` after each optimiser step, and give them no weight decay: an all-indefinite class
    is 0/0.

    Args:
        classes: Their number, C.
        components: Their number, K.
        size: (1, 1) is plain reasoning. (H, W) is spatial reasoning: Eq. 1 at each position,
            averaged with the pixel probabilities α. A smaller stack slides over the detections
            and its best match counts, which is the partial spatial reasoning of Sec. C.
        stacks: With several, each class's best stack counts (multiple reasoning).
        pixel_probabilities: Train α, which is otherwise uniform.
        priors: Train the component priors P(k), which are otherwise uniform.
    """

    allowed: Tensor

    def __init__(
        self,
        classes: int,
        components: int,
        *,
        size: tuple[int, int] = (1, 1),
        stacks: int = 1,
        pixel_probabilities: bool = False,
        priors: bool = False,
    ) -> None:
        super().__init__()
        shape = (classes, stacks, components, *size)
        self.a = nn.Parameter(torch.rand(shape))
        self.b = nn.Parameter(torch.rand(shape))
        self.pixel_logits = nn.Parameter(torch.zeros(classes, stacks, *size), pixel_probabilities)
        self.prior_logits = nn.Parameter(torch.zeros(components), priors)
        self.register_buffer("allowed", torch.ones(classes, components, dtype=torch.bool))

    @property
    def positive(self) -> Tensor:
        """r⁺: the component is important and must be detected."""
        return self.a

    @property
    def negative(self) -> Tensor:
        """r⁻: the component is important and must not be detected."""
        return (1 - self.a) * self.b

    @property
    def indefinite(self) -> Tensor:
        """r⁰: the component is not important."""
        return (1 - self.a) * (1 - self.b)

    @property
    def pixel_probabilities(self) -> Tensor:
        """α: C × stacks × h × w, each map summing to 1."""
        return self.pixel_logits.flatten(2).softmax(2).view_as(self.pixel_logits)

    @property
    def priors(self) -> Tensor:
        """P(k), summing to 1."""
        return self.prior_logits.softmax(0)

    def effective(self) -> tuple[Tensor, Tensor]:
        """r̄⁺ and r̄⁻ of Eq. 1, which together sum to 1 over the components at each position."""
        # Scaled to a mean of 1, so that uniform priors leave ε with its usual weight.
        priors = (self.priors * len(self.prior_logits))[:, None, None]
        positive, negative = self.positive * priors, self.negative * priors
        total = (positive + negative).sum(2, keepdim=True) + EPSILON
        return positive / total, negative / total

    def weights(self) -> tuple[Tensor, Tensor]:
        """α·r̄⁺ and α·r̄⁻: what a detection and a non-detection each add to p."""
        alpha = self.pixel_probabilities[:, :, None]
        positive, negative = self.effective()
        return alpha * positive, alpha * negative

    def forward(self, detections: Tensor) -> Tensor:
        return agreement(detections, *self.weights()).amax((2, 3, 4))

    @torch.no_grad()
    def project_(self) -> None:
        """Clip a and b to [0, 1]. Clamping in the forward pass would freeze them at the bounds."""
        allowed = self.allowed[:, None, :, None, None]
        self.a.clamp_(0, 1).mul_(allowed)
        self.b.clamp_(0, 1).mul_(allowed)

    @torch.no_grad()
    def restrict_(self, allowed: Tensor) -> None:
        """Make the reasoning indefinite, for good, wherever `allowed` (C × K, or K) is false."""
        self.allowed &= allowed
        self.project_()

    def importance(self) -> Tensor:
        """Each component's share of a class's reasoning, in the stack that uses it most: C × K."""
        positive, negative = self.weights()
        return (positive + negative).sum((3, 4)).amax(1)


def agreement(detections: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """Σ positive·d + negative·(1 − d), as one convolution: N × C × stacks × H′ × W′."""
    if detections.ndim == 2:
        detections = detections[:, :, None, None]
    kernel, bias = (positive - negative).flatten(0, 1), negative.sum((2, 3, 4)).flatten()
    if detections.shape[2:] == kernel.shape[2:]:
        maps = F.linear(detections.flatten(1), kernel.flatten(1), bias)[:, :, None, None]
    else:
        maps = F.conv2d(detections, kernel, bias)
    return maps.view(-1, *positive.shape[:2], *maps.shape[2:])


class ClassProbabilities(nn.Module):
    """Eq. 5: from p (N × C) to probabilities that sum to 1, weighted by any `class_priors` (C)."""

    class_priors: Tensor | None

    def __init__(self, class_priors: Tensor | None = None) -> None:
        super().__init__()
        self.register_buffer("class_priors", class_priors)

    def forward(self, hypotheses: Tensor) -> Tensor:
        # The floor shares out an all-zero row by the priors instead of dividing 0 by 0.
        joint = hypotheses.clamp_min(EPSILON)
        if self.class_priors is not None:
            joint = joint * self.class_priors
        return joint / joint.sum(1, keepdim=True)
