import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from partwise import cbc
from partwise.methods.cbc import pictures
from partwise.methods.cbc.evidence import Split, centroids, split_gap, trace
from partwise.methods.cbc.nn.network import pool


@st.composite
def networks(draw):
    """Random models on 2 × 9 × 9 inputs, with reasoning that is often at its bounds."""
    torch.manual_seed(draw(st.integers(0, 10**6)))
    count, side = draw(st.integers(1, 6)), draw(st.sampled_from([1, 2, 4, 9]))
    pooling = draw(st.sampled_from([1, "global"] if side == 9 else [1, 2, 3, "global"]))
    pooled = 1 if pooling == "global" else (10 - side) // pooling
    size = (draw(st.integers(1, pooled)), draw(st.integers(1, pooled)))
    reasoning = cbc.Reasoning(3, count, size=size, stacks=draw(st.integers(1, 3)))
    for parameter in reasoning.requires_grad_(False).parameters():
        parameter.normal_(draw(st.sampled_from([-0.5, 0.5])), 1)
    reasoning.project_()
    detections = [
        cbc.CosineDetection(),
        cbc.SigmoidCosineDetection(count),
        cbc.DistanceDetection(count, sigma=4.0 * side**2),
    ]
    components = cbc.Components(torch.randn(count, 2, side, side), space="feature")
    detection = draw(st.sampled_from(detections))
    return cbc.CBC(nn.Identity(), components, detection, reasoning, pooling=pooling)


def split_of(folded, traced, label, rival):
    split = split_gap(folded, traced, torch.tensor([label]), torch.tensor([rival]))
    return Split(*(batch[0] for batch in split))


@given(networks(), st.permutations(range(3)))
def test_contributions_sum_to_the_gap(network, order):
    image, folded = torch.randn(1, 2, 9, 9), network.fold()
    traced = trace(folded, image)
    split = split_of(folded, traced, *order[:2])
    hypotheses = network(image)[0].detach()
    assert_close(traced.hypotheses[0], hypotheses)
    gap = float(hypotheses[order[0]] - hypotheses[order[1]])
    assert float(split.contributions[split.relevant].sum()) == pytest.approx(gap, abs=1e-6)
    rows, columns = split.positions.T
    assert_close(
        traced.detections[0, torch.arange(len(rows)), rows, columns].double(), split.detections
    )


@given(networks())
def test_the_agreement_pictures_hold_the_class_probability(network):
    image = torch.randn(2, 9, 9)
    matched = pictures.match(network, 1, image)
    agreeing = (matched.events.positive_agreement + matched.events.negative_agreement).sum(0)
    alpha = matched.importance / matched.importance.sum()
    assert_close((alpha * agreeing).sum(), network(image[None])[0, 1])


def test_a_part_speaks_for_its_class_when_present_and_against_it_when_absent():
    reasoning = cbc.Reasoning(2, 2).requires_grad_(False)
    reasoning.a.copy_(torch.eye(2).view_as(reasoning.a))
    reasoning.b.zero_()
    components = cbc.Components(torch.eye(2).view(2, 2, 1, 1))
    layers = (nn.Identity(), components, cbc.CosineDetection(), reasoning)
    folded = cbc.CBC(*layers, pooling="global").fold()
    image = torch.zeros(1, 2, 4, 5)
    image[0, 0, 1, 3] = 1
    traced = trace(folded, image)
    split = split_of(folded, traced, 0, 1)
    assert split.detections.tolist() == [1, 0]
    assert split.contributions.tolist() == pytest.approx([0.5, 0.5])
    assert split.positions[0].tolist() == [1, 3]
    assert split_of(folded, traced, 1, 0).contributions.tolist() == pytest.approx([-0.5, -0.5])


def test_a_box_moves_between_the_cells_that_share_a_detection():
    detections = torch.zeros(1, 3, 5, 5)
    detections[0, 0, 2, 2:4] = detections[0, 1, 0, 4] = 1
    moved = centroids(detections, torch.tensor([[[2, 2], [0, 4], [3, 1]]]))
    assert_close(moved, torch.tensor([[[2, 2.5], [0, 4], [3, 1]]]), atol=1e-3, rtol=0)


@pytest.mark.parametrize("pooling", [1, 2, 3, "global"])
def test_pooling_finds_the_places_that_torchs_does_even_in_ties(pooling):
    detections = torch.randint(4, (2, 3, 7, 8)).float()
    window = (7, 8) if pooling == "global" else pooling
    expected = torch.nn.functional.max_pool2d(detections, window, return_indices=True)
    assert all(map(torch.equal, pool(detections, pooling), expected))
