"""Training a sample of the classes in each step, as in a sampled softmax. Not in the paper.

Both the images and the components grow with the classes, so comparing all with all would grow with
their square. A step instead takes its batch's classes and some rivals, with their main components.
Each of these classes reasons over all of those, so it can still find a part that it shares with
another. Keeping a class to its own components halved the accuracy where classes share parts.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from partwise.methods.cbc.nn.network import CBC
from partwise.methods.cbc.nn.subsets import narrowed
from partwise.methods.cbc.recipes.settings import CBCRecipe

BORROWED = 4  # main components that a class may have besides its own


def sampled_network(network: CBC, labels: Tensor, recipe: CBCRecipe) -> tuple[CBC, Tensor]:
    """A view of these labels' classes and random others, and those classes in their order."""
    reasoning, (every, components) = network.reasoning, network.reasoning.allowed.shape
    count = max(recipe.classes_per_step or every, len(labels.unique()) + 1)
    classes = torch.rand(every).index_fill_(0, labels, -1).argsort()[:count].sort().values
    classes = classes.to(reasoning.a.device)
    a, b = reasoning.a.index_select(0, classes), reasoning.b.index_select(0, classes)

    most = max(recipe.max_per_class or 0, math.ceil(components / every) + BORROWED)
    main = (a + (1 - a) * b).detach().sum((1, 3, 4)).topk(min(most, components))
    positions = main.indices[main.values > 0].unique()
    replaced = {
        "reasoning.a": a.index_select(2, positions),
        "reasoning.b": b.index_select(2, positions),
        "reasoning.allowed": reasoning.allowed[classes[:, None], positions],
        "reasoning.pixel_logits": reasoning.pixel_logits[classes],
    }
    return narrowed(network, positions, replaced), classes


def for_a_sample(recipe: CBCRecipe, sampled: int, classes: int) -> CBCRecipe:
    """In the smooth loss, each sampled rival also stands for some that were left out."""
    handicap = recipe.temperature * math.log((classes - 1) / (sampled - 1))
    return replace(recipe, smooth_margin=recipe.smooth_margin + handicap)
