"""Taking out of r what it still says about c, and so about the label.

Not in the paper. Its losses, and `matching`, leave each class a fine pattern in μ from which a
neural network reads the label. A normalising flow that is given c smooths that pattern away. It is
invertible, so G is handed back the μ that it was trained on, and a reconstruction doesn't change.
"""

from typing import Any

import torch
from torch import Tensor, nn

from partwise.methods.icaps.nn.auxiliaries import CONCEPT_SCALE

COUPLINGS, HIDDEN = 6, 64
BATCH, PASSES, MOST_STEPS, RATE = 256, 32, 1500, 0.005
# Without a cost for moving μ, each class would lay out styles in its own way, and swaps lose them.
TRANSPORT_COST = 2.0
RIDGE = 1e-4


class ResidualFlow(nn.Module):
    """E's μ to an r with the same mean and covariance, and one distribution for every c.

    It is the identity until it is fitted.
    """

    mean: Tensor
    root: Tensor  # of μ's covariance

    def __init__(self, residuals: int, concepts: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(residuals))
        self.register_buffer("root", torch.eye(residuals))
        # Each pair of couplings halves the elements by another bit of their index.
        bits, elements = max(1, (residuals - 1).bit_length()), torch.arange(residuals)
        halves = (((elements >> (at // 2 % bits)) + at) % 2 for at in range(COUPLINGS))
        self.couplings = nn.ModuleList(_Coupling(kept.float(), concepts) for kept in halves)

    def forward(self, means: Tensor, concepts: Tensor) -> Tensor:
        return self._flow(self._whitened(means), concepts)[0] @ self.root + self.mean

    def inverse(self, residuals: Tensor, concepts: Tensor) -> Tensor:
        values = self._whitened(residuals)
        for coupling in reversed(self.couplings):
            log_scale, shift = coupling(values, concepts)
            values = (values - shift) / log_scale.exp()
        return values @ self.root + self.mean

    @torch.enable_grad()
    def fit_(self, means: Tensor, concepts: Tensor) -> None:
        """Maximise the likelihood of the whitened flow under a standard normal."""
        centred = means - means.mean(0)
        variances, axes = torch.linalg.eigh(centred.T @ centred / len(means))
        variances = variances.clamp_min(0) + RIDGE
        self.mean.copy_(means.mean(0))
        self.root.copy_(axes * variances.sqrt() @ axes.T)
        # The strongest directions hold the style that shows, so they cost the most to move.
        white, costs = self._whitened(means), axes * (variances / variances.mean()) @ axes.T

        optimizer = torch.optim.Adam(self.parameters(), RATE, fused=True)
        steps = min(MOST_STEPS, PASSES * len(means) // BATCH)
        for step in range(steps):
            optimizer.param_groups[0]["lr"] = RATE * min(1, 2 * (1 - step / steps))
            rows = torch.randint(len(means), (BATCH,))
            moved, log_determinant = self._flow(white[rows], concepts[rows])
            transport = ((moved - white[rows]) @ costs).square().sum(1)
            energy = (moved.square().sum(1) + TRANSPORT_COST * transport) / 2
            optimizer.zero_grad()
            (energy - log_determinant).mean().backward()
            optimizer.step()
        self.zero_grad()

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """Networks that were saved without a flow leave it as it is."""
        if not any(name.startswith(prefix) for name in state):
            state |= self.state_dict(prefix=prefix)
        super()._load_from_state_dict(state, prefix, *rest)

    def _whitened(self, values: Tensor) -> Tensor:
        return (values - self.mean) @ self.root.inverse()

    def _flow(self, values: Tensor, concepts: Tensor) -> tuple[Tensor, Tensor]:
        """With the logarithm of the Jacobian's determinant."""
        log_determinant = values.new_zeros(len(values))
        for coupling in self.couplings:
            log_scale, shift = coupling(values, concepts)
            values = values * log_scale.exp() + shift
            log_determinant = log_determinant + log_scale.sum(1)
        return values, log_determinant


class _Coupling(nn.Module):
    """From c and the `kept` elements, a log scale and a shift for the others."""

    kept: Tensor

    def __init__(self, kept: Tensor, concepts: int) -> None:
        super().__init__()
        self.register_buffer("kept", kept, persistent=False)
        first, last = nn.Linear(len(kept) + concepts, HIDDEN), nn.Linear(HIDDEN, 2 * len(kept))
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        self.layers = nn.Sequential(first, nn.SiLU(), nn.Linear(HIDDEN, HIDDEN), nn.SiLU(), last)

    def forward(self, values: Tensor, concepts: Tensor) -> tuple[Tensor, Tensor]:
        given = torch.cat([values * self.kept, CONCEPT_SCALE * concepts], 1)
        log_scale, shift = self.layers(given).chunk(2, 1)
        return log_scale.tanh() * (1 - self.kept), shift * (1 - self.kept)
