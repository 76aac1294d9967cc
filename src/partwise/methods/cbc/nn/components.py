"""The components κ, and their path through a Siamese extractor."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch
from torch import Tensor, nn

from partwise.methods.cbc.nn.detection import unit

Space = Literal["input", "feature"]


class Components(nn.Module):
    """K components, full-size or patches according to their size.

    Args:
        initial: Their first values, K × channels × h × w.
        space: In "input" space they are pictures in [0, 1], and pass through the extractor like
            any image. In "feature" space they are compared with its output directly.
        trainable: Whether they get gradients.
        gradient_stop: Keep their path through the extractor from training it (Sec. D).
        unit_norm: Keep feature-space components at a norm of 1. A cosine's gradient fades
            as they grow.
    """

    def __init__(
        self,
        initial: Tensor,
        *,
        space: Space = "input",
        trainable: bool = True,
        gradient_stop: bool = True,
        unit_norm: bool = False,
    ) -> None:
        super().__init__()
        if initial.ndim != 4:
            shape = tuple(initial.shape)
            raise ValueError(f"components must be K × channels × height × width, not {shape}")
        self.values = nn.Parameter(initial.detach().clone(), trainable)
        self.space = space
        self.gradient_stop = gradient_stop
        self.unit_norm = unit_norm

    def __len__(self) -> int:
        return len(self.values)

    def forward(self, extractor: nn.Module) -> Tensor:
        """The components' features, K × D × h′ × w′.

        The gradient stop of Sec. D holds the extractor's weights constant on this path. The
        gradient still passes through the extractor to the components' pixels.
        """
        if self.space == "feature":
            return self.values
        stopped = extractor.named_parameters() if self.gradient_stop else ()
        constants = {name: parameter.detach() for name, parameter in stopped}
        # Components are not data, so they must stay out of batch norm's running statistics.
        with evaluating(extractor):
            features: Tensor = torch.func.functional_call(extractor, constants, self.values)
        return features

    @torch.no_grad()
    def project_(self) -> None:
        """Clip input-space components to [0, 1], or rescale those of unit norm."""
        if self.space == "input":
            self.values.clamp_(0, 1)
        elif self.unit_norm:
            self.values.copy_(unit(self.values))


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Switch a module to evaluation mode, then hand each of its layers back as it was."""
    modes = [(layer, layer.training) for layer in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for layer, training in modes:
            layer.training = training
