import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from partwise import cbc
from partwise.methods.cbc.certificates import _Gaps, certified_radii, is_certifiable


def network_of(seed, *, squared, stacks, sigma, side=2, count=4):
    torch.manual_seed(seed)
    components = cbc.Components(torch.rand(count, 1, side, side))
    detection = cbc.DistanceDetection(count, squared=squared, sigma=sigma)
    reasoning = cbc.Reasoning(3, count, stacks=stacks)
    reasoning.a.data.pow_(4)
    return cbc.CBC(nn.Identity(), components, detection, reasoning).fold().double()


@given(st.integers(0, 10**6), st.booleans(), st.integers(1, 2), st.sampled_from([0.1, 1.0, 8.0]))
def test_no_point_inside_a_radius_changes_the_label(seed, squared, stacks, sigma):
    network = network_of(seed, squared=squared, stacks=stacks, sigma=sigma)
    # On a component, among them, and far from all of them.
    images = torch.cat(
        [network.component_features[:1], torch.rand(2, 1, 2, 2), torch.full((1, 1, 2, 2), 4)]
    )
    for image, radius in zip(images, certified_radii(network, images), strict=True):
        # In four dimensions, this many directions leave no corner of the ball untried.
        steps = F.normalize(torch.randn(1500, 4).double()) * (torch.rand(1500, 1) * 3).clamp_max(1)
        tried = network(image + radius * steps.view(-1, 1, 2, 2))
        assert (tried.argmax(1) == network(image[None]).argmax()).all()


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([0.01, 0.1, 1.0, 8.0]))
def test_float32_gives_the_radii_of_float64(seed, squared, sigma):
    network = network_of(seed, squared=squared, stacks=2, sigma=sigma, side=4)
    images = torch.cat([network.component_features[:2], torch.rand(3, 1, 4, 4)])
    exact = certified_radii(network, images)
    assert (certified_radii(network, images, torch.float32) - exact).abs().max() < 1e-3


def test_the_radius_is_nearly_exact_between_two_components():
    network = network_of(0, squared=True, stacks=1, sigma=8.0, count=3)
    network.positive.copy_(torch.eye(3).view_as(network.positive))
    network.negative.zero_()
    points = network.component_features.flatten(1)
    halfway = torch.cdist(points[:1], points[1:]).min().item() / 2
    assert certified_radii(network, network.component_features[:1]).item() == pytest.approx(
        halfway, abs=1e-3
    )


@pytest.mark.parametrize("squared", [False, True])
def test_the_directional_bound_is_the_better_one_in_many_dimensions(squared):
    network = network_of(0, squared=squared, stacks=1, sigma=30.0, side=12, count=20)
    gaps = _Gaps.of(network, torch.rand(5, 1, 12, 12).double(), torch.float64)
    radii = torch.full_like(gaps.bias, 0.2)
    assert (gaps.directional_bound(radii) > gaps.interval_bound(radii)).all()


def test_nothing_else_is_certified():
    parts = (cbc.Components(torch.rand(4, 1, 2, 2)), cbc.DistanceDetection(4), cbc.Reasoning(2, 4))
    assert is_certifiable(cbc.CBC(nn.Identity(), *parts), (2, 2))
    assert not is_certifiable(cbc.CBC(nn.Identity(), *parts), (4, 4))
    assert not is_certifiable(cbc.CBC(nn.Sigmoid(), *parts), (2, 2))
    assert not is_certifiable(cbc.CBC(nn.Identity(), *parts, standardize=True), (2, 2))
