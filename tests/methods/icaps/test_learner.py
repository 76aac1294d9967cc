"""The schedule that keeps E and G steady on large images."""

import numpy as np
import pytest
import torch
from torch import nn

from partwise.core.examples import Examples
from partwise.core.method import DataProfile, RecipeOptions, Task
from partwise.methods.icaps.recipes import defaults as recipes
from partwise.methods.icaps.training.learner import ICapsLearner

LABELS = torch.arange(12) % 2


def together(side, **settings):
    """The networks, their joint stage, and a batch for it."""
    torch.manual_seed(0)
    wishes = RecipeOptions(None, None, None, {"width": 2, **settings})
    recipe = recipes.choose(DataProfile(len(LABELS), 2, side, side, 1), wishes)
    learner = ICapsLearner(recipe, Task(("a", "b"), (side, side), (1, side, side), False))
    images = torch.rand(len(LABELS), 1, side, side)
    examples = Examples(images, images, nn.Identity(), np.arange(len(LABELS)), LABELS)
    return learner.network.icaps, learner.stages(examples)[-1], examples


@pytest.mark.parametrize(("side", "rate"), [(32, 0.002), (33, 0.00066)])
def test_only_large_images_slow_the_encoder_and_generator(side, rate):
    network, stage, _ = together(side)
    names = [name for name, _ in network.named_children() if name != "flow"]
    rates = dict(zip(names, (group["lr"] for group in stage.optimizer.param_groups), strict=True))
    assert rates["encoder"] == rates["generator"] == pytest.approx(rate)
    assert rates["change_detector"] == 0.002


@pytest.mark.parametrize(
    ("side", "elapsed", "matched"), [(32, 0.1, True), (33, 0.1, False), (33, 0.5, True)]
)
def test_matching_waits_on_large_images(side, elapsed, matched):
    def gradient(**settings):
        network, stage, batch = together(side, **settings)
        stage.turns[0](batch, elapsed)
        return network.encoder.trunk.linear.weight.grad

    assert torch.equal(gradient(), gradient(matching_weight=0)) is not matched
