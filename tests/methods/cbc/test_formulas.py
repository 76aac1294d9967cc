"""Each layer against its formula, written out naively."""

import math
from itertools import product

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from partwise import cbc
from partwise.methods.cbc.nn import extractors


def cosine(u, v):
    return max(0, float(u @ v / (u.norm() * v.norm())))


@pytest.mark.parametrize("size", [(1, 1), (2, 3), (4, 5)])
@pytest.mark.parametrize(
    ("layer", "formula"),
    [
        (cbc.CosineDetection(), cosine),
        (cbc.CosineDetection(squared=True), lambda u, v: cosine(u, v) ** 2),
        (cbc.DistanceDetection(3, sigma=40), lambda u, v: math.exp(-(u.dist(v) ** 2) / 40)),
        (cbc.DistanceDetection(3, squared=False, sigma=5), lambda u, v: math.exp(-u.dist(v) / 5)),
    ],
)
def test_detection(layer, formula, size):
    features, components = torch.randn(2, 3, 4, 5), torch.randn(3, 3, *size)
    expected = torch.empty(2, 3, 5 - size[0], 6 - size[1])
    for n, k, y, x in product(*map(range, expected.shape)):
        window = features[n, :, y : y + size[0], x : x + size[1]]
        expected[n, k, y, x] = formula(window.flatten(), components[k].flatten())
    assert_close(layer(features, components), expected)
    assert_close(layer.strongest(features, components), expected.amax((2, 3), keepdim=True))


@pytest.mark.parametrize(
    "layer",
    [cbc.CosineDetection(), cbc.SigmoidCosineDetection(4), cbc.DistanceDetection(4, sigma=10)],
)
def test_a_component_detects_itself_with_probability_one(layer):
    components = torch.randn(4, 3, 2, 2)
    assert_close(layer(components, components)[..., 0, 0].diagonal(), torch.ones(4))


def test_the_backward_pass_through_best_patches_equals_autograd():
    features, components = torch.randn(5, 6, 3, 4), torch.randn(7, 6, 1, 1, requires_grad=True)
    layer, weights = cbc.CosineDetection(), torch.randn(5, 7)
    fast = layer.strongest(features, components).flatten(1)
    plain = layer(features, components).amax((2, 3))
    assert_close(*(torch.autograd.grad((d * weights).sum(), components) for d in (fast, plain)))


@pytest.mark.parametrize(
    ("detections", "size"), [((1, 1), (1, 1)), ((3, 2), (3, 2)), ((4, 5), (2, 3)), ((3, 3), (1, 1))]
)
@pytest.mark.parametrize("stacks", [1, 3])
@torch.no_grad()
def test_reasoning(detections, size, stacks):
    layer = cbc.Reasoning(2, 4, size=size, stacks=stacks, pixel_probabilities=True, priors=True)
    layer.pixel_logits.normal_()
    layer.prior_logits.normal_()
    d = torch.rand(4, *detections)
    prior = layer.prior_logits.exp() / layer.prior_logits.exp().sum()

    def placed(c, m, top, left):
        alpha = layer.pixel_logits[c, m].exp() / layer.pixel_logits[c, m].exp().sum()
        total = 0
        for i, j in product(*map(range, size)):
            a, b, here = layer.a[c, m, :, i, j], layer.b[c, m, :, i, j], d[:, top + i, left + j]
            positive, negative = a * prior, (1 - a) * b * prior
            agreeing = positive @ here + negative @ (1 - here)
            total += alpha[i, j] * agreeing / (positive + negative).sum()
        return total

    slides = [range(outer - inner + 1) for outer, inner in zip(detections, size, strict=True)]
    expected = [max(placed(c, *at) for at in product(range(stacks), *slides)) for c in range(2)]
    assert_close(layer(d[None])[0], torch.stack(expected))
    assert_close(layer.positive + layer.negative + layer.indefinite, torch.ones_like(layer.a))


def test_class_probabilities_follow_eq_5():
    hypotheses = torch.tensor([[0.9, 0.3], [0.0, 0.0]])
    assert_close(cbc.ClassProbabilities()(hypotheses), torch.tensor([[0.75, 0.25], [0.5, 0.5]]))
    weighted = cbc.ClassProbabilities(torch.tensor([0.25, 0.75]))
    assert_close(weighted(hypotheses), torch.tensor([[0.5, 0.5], [0.25, 0.75]]))


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (cbc.MarginLoss(0.3), (0 + 0.5) / 2),
        (cbc.MarginLoss(0.3, class_weights=torch.tensor([1.0, 3.0, 1.0])), 0.5 * 3 / 4),
        (cbc.SmoothLoss(0.001, margin=0.3), 0.5 / 0.001 / 2),
        (cbc.EluLoss(), (math.exp(-0.7) - 1 + 0.2) / 2),
        (cbc.SquaredErrorLoss(), (0.01 + 0.04 + 0.01 + 0.36 + 0.36 + 0.25) / 6),
        (
            cbc.SmoothLoss(0.1),
            math.log((1 + math.exp(-7) + math.exp(-8)) * (1 + math.exp(2) + math.exp(1))) / 2,
        ),
    ],
)
def test_losses(loss, expected):
    hypotheses = torch.tensor([[0.9, 0.2, 0.1], [0.6, 0.4, 0.5]])
    assert loss(hypotheses, torch.tensor([0, 1])).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("layers", [cbc.FOUR_LAYER, cbc.TWO_LAYER, cbc.TRAFFIC_SIGNS])
@pytest.mark.parametrize("side", [28, 33, 47])
def test_the_output_side_is_predicted(layers, side):
    features = cbc.ConvExtractor(1, layers, width=0.1)(torch.rand(1, 1, side, side))
    assert features.shape[-1] == extractors.output_side(layers, side)


def test_standardising_ignores_brightness_and_contrast():
    images = torch.rand(2, 3, 8, 8)
    expected = F.layer_norm(images, (3, 8, 8), eps=0).clamp(-2, 2) / 4 + 0.5
    assert_close(cbc.Standardize()(images * 0.3 + 0.2), expected)
