"""The CBC authors' trained MNIST models, converted to .npz, as partwise's layers."""

import numpy as np
import torch
from torch import nn

from partwise import cbc


@torch.no_grad()
def open_golden(path):
    """The network, and the arrays beside it."""
    arrays = {k: torch.from_numpy(v) for k, v in np.load(path).items()}
    patches = "pixel_probabilities" in arrays
    extractor = cbc.ConvExtractor(1, cbc.TWO_LAYER if patches else cbc.FOUR_LAYER)
    convolutions = [layer for layer in extractor if isinstance(layer, nn.Conv2d)]
    for number, layer in enumerate(convolutions, 1):
        layer.weight.copy_(arrays[f"conv{number}_weight"])
        layer.bias.copy_(arrays[f"conv{number}_bias"])

    components = cbc.Components(arrays["components"])
    spatial = {"size": (7, 7), "stacks": 2} if patches else {}
    reasoning = cbc.Reasoning(10, len(components), **spatial)
    positive, negative = (arrays[key].view_as(reasoning.a) for key in ("r_pos", "r_neg"))
    reasoning.a.copy_(positive)
    reasoning.b.copy_(torch.where(positive < 1, negative / (1 - positive), 0))
    if patches:
        reasoning.pixel_logits.copy_(arrays["pixel_probabilities"].log())
    detection, pooling = cbc.CosineDetection(), 3 if patches else 1
    network = cbc.CBC(extractor, components, detection, reasoning, pooling=pooling)
    return network.eval().requires_grad_(False), arrays
