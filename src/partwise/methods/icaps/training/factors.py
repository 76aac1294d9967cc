"""The independent ways in which small images vary, found without their labels.

Not in the paper. Labels alone can't separate the factors behind a class, since the factors' sum
predicts the label as well as they do. So a small β-VAE finds the factors first, and `targets`
gives c those that differ between classes.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.core.examples import Examples
from partwise.methods.icaps.nn.classifiers import ImageShape
from partwise.methods.icaps.nn.losses import kl_loss

SIDE = 32  # Larger images are reduced to it.
AXES = 64  # The VAE works on this many principal components, which is far faster than on pixels.
HIDDEN = 128
BATCH = 128
PASSES, MOST_STEPS = 64, 2500
RATE = 0.004
# β falls, so that the strongest factors come first and each gets an element to itself.
FIRST_BETA, LAST_BETA, FALLING = 0.03, 0.002, 0.7
LIVE_VARIANCE = 0.2
PROBED_IMAGES, NUDGE = 64, 0.3
ROTATION_STEPS, ROTATION_RATE, INDEPENDENCE = 70, 0.04, 5.0


class FactorFinder(nn.Module):
    """Images to standardised, uncorrelated factors (N × `count`). Unused columns are 0."""

    centre: Tensor
    axes: Tensor
    unmixing: Tensor

    def __init__(self, image_shape: ImageShape, count: int) -> None:
        super().__init__()
        self.count = count
        values = self._descriptors(torch.zeros(1, *image_shape)).shape[1]
        self.register_buffer("centre", torch.zeros(values))
        self.register_buffer("axes", torch.zeros(values, AXES))
        self.register_buffer("unmixing", torch.zeros(count, count))
        self.encoder = _perceptron(AXES, 2 * count)

    def forward(self, inputs: Tensor) -> Tensor:
        return self._factors((self._descriptors(inputs) - self.centre) @ self.axes)

    def fit_(self, examples: Examples) -> Tensor:
        """Returns the examples' factors."""
        (values,) = examples.collect(BATCH, lambda batch: [self._descriptors(batch.read())])
        self.centre.copy_(values.mean(0))
        _, spreads, axes = torch.svd_lowrank(values.sub_(self.centre), min(AXES, *values.shape))
        scale = math.sqrt(len(values) * AXES) / 2 / spreads.norm().clamp_min(1e-9)
        self.axes[:, : len(spreads)] = axes * scale
        points = values @ self.axes
        decoder = self._train(points)

        means = self.encoder(points)[:, : self.count]
        live = means.var(0) > LIVE_VARIANCE
        if found := int(live.sum()):
            variances, basis = torch.linalg.eigh(means[:, live].T.cov().view(found, found))
            spreads = variances.clamp_min(LIVE_VARIANCE / 10).sqrt()
            whitening, nudges = (
                torch.eye(self.count)[:, live] @ (basis * scales) @ basis.T
                for scales in (1 / spreads, NUDGE * spreads)
            )
            probed = means[:PROBED_IMAGES, None]
            changes = (decoder(probed + nudges.T) - decoder(probed - nudges.T)) @ self.axes.T
            white = (means - means.mean(0)) @ whitening
            self.unmixing[:, :found] = whitening @ simplest_rotation(white, changes)
        return self._factors(points)

    def _descriptors(self, inputs: Tensor) -> Tensor:
        window = math.ceil(max(inputs.shape[2:]) / SIDE)
        return F.avg_pool2d(inputs, window, ceil_mode=True).flatten(1)

    def _factors(self, points: Tensor) -> Tensor:
        factors: Tensor = self.encoder(points)[:, : self.count] @ self.unmixing
        return factors

    def _train(self, points: Tensor) -> nn.Module:
        """Returns the decoder."""
        decoder = _perceptron(self.count, AXES)
        both = nn.ModuleList([self.encoder, decoder])
        optimizer = torch.optim.Adam(both.parameters(), RATE, betas=(0.9, 0.99), fused=True)
        steps = min(MOST_STEPS, math.ceil(PASSES * len(points) / BATCH))
        for elapsed in (step / steps for step in range(steps)):
            optimizer.param_groups[0]["lr"] = RATE * min(1, 3 * (1 - elapsed))
            beta = FIRST_BETA * (LAST_BETA / FIRST_BETA) ** min(1, elapsed / FALLING)
            batch = points[torch.randint(len(points), (BATCH,))]
            mean, log_variance = self.encoder(batch).chunk(2, 1)
            drawn = decoder(mean + (log_variance / 2).exp() * torch.randn(mean.shape))
            unexplained = 4 * F.mse_loss(drawn, batch)  # The points have a variance of ¼.
            optimizer.zero_grad()
            (unexplained + beta * kl_loss(mean, log_variance)).backward()
            optimizer.step()
        both.zero_grad()
        both.requires_grad_(False)
        return decoder


def simplest_rotation(factors: Tensor, changes: Tensor) -> Tensor:
    """The rotation (K × K) that makes the factors independent, and their effects sparse.

    A VAE leaves factors of equal strength mixed. `factors` are white (N × K), and `changes` are
    what each does to some images (M × K × values).
    """
    changes = changes.mT.flatten(0, 1)
    changes = changes / changes.norm(dim=1).mean()
    identity = torch.eye(factors.shape[1])
    angles = torch.zeros_like(identity, requires_grad=True)
    optimizer = torch.optim.Adam([angles], ROTATION_RATE)
    for _ in range(ROTATION_STEPS):
        rotation = torch.matrix_exp(angles - angles.T)
        sizes = (factors @ rotation).square()
        sizes = F.normalize(sizes - sizes.mean(0), dim=0)
        dependence = (sizes.T @ sizes - identity).square().sum(1).mean()
        optimizer.zero_grad()
        ((changes @ rotation).abs().sum(1).mean() + INDEPENDENCE * dependence).backward()
        optimizer.step()
    return torch.matrix_exp(angles - angles.T).detach()


def _perceptron(inputs: int, outputs: int) -> nn.Module:
    hidden = (nn.Linear(inputs, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, HIDDEN), nn.SiLU())
    return nn.Sequential(*hidden, nn.Linear(HIDDEN, outputs))
