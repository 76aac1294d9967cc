"""Each formula against a naive loop."""

import math
from itertools import combinations

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from partwise import icaps
from partwise.methods.icaps.nn.capsules import route
from partwise.methods.icaps.nn.flow import ResidualFlow
from partwise.methods.icaps.nn.matching import ResidualMatching
from partwise.methods.icaps.nn.objective import partners
from partwise.methods.icaps.recipes.defaults import concepts_for
from partwise.methods.icaps.training.learner import two_class_batches


def naive_squash(vector):
    return vector * vector.norm() / (1 + vector.norm() ** 2)


def naive_routing(votes, rounds):
    """votes[i][j] is input i's vote for output j."""
    inputs, outputs, _ = votes.shape
    logits = torch.zeros(inputs, outputs)
    for _ in range(rounds):
        couplings = logits.softmax(1) * outputs / math.sqrt(inputs)
        sums = [sum(couplings[i, j] * votes[i, j] for i in range(inputs)) for j in range(outputs)]
        capsules = torch.stack([naive_squash(one) for one in sums])
        logits = logits + torch.einsum("ijd,jd->ij", votes, capsules)
    return capsules


def test_squash_has_a_gradient_at_zero():
    vectors = torch.cat([torch.randn(3, 4), torch.zeros(1, 4)]).requires_grad_()
    assert_close(icaps.squash(vectors)[:3], torch.stack([naive_squash(v) for v in vectors[:3]]))
    icaps.squash(vectors).sum().backward()
    assert vectors.grad.isfinite().all()


@pytest.mark.parametrize("rounds", [1, 2, 3])
@pytest.mark.parametrize("training", [False, True])
def test_dynamic_routing(rounds, training):
    layer, capsules = icaps.DynamicRouting(5, 3, 4, 2, rounds).train(training), torch.randn(2, 5, 3)
    for own, found in zip(capsules, layer(capsules), strict=True):
        assert_close(found, naive_routing(torch.einsum("id,idlc->icl", own, layer.weight), rounds))


def test_the_gradient_of_routing_is_exact_outside_training():
    votes = torch.randn(3, 1, 2, 3, dtype=torch.double, requires_grad=True)
    assert torch.autograd.gradcheck(lambda given: route(given, 3), votes)


def test_3d_routing_shares_one_convolution_and_one_softmax_per_input_type():
    types, dim, height, width = 3, 2, 2, 4
    layer, maps = (
        icaps.Routing3D(icaps.Shape(types, dim)),
        torch.randn(1, dim * types, height, width),
    )
    votes = [layer.convolution(maps[:, kind::types]).reshape(dim, -1).T for kind in range(types)]
    expected = naive_routing(torch.stack(votes), 3).T.reshape(maps.shape)
    assert_close(layer(maps), expected)


def test_a_cell_adds_its_skip_and_halves_the_map():
    cell, maps = icaps.CapsuleCell(3, icaps.Shape(2, 4)), torch.randn(1, 3, 7, 7)
    entered = cell.entry(maps)
    raw = cell.entry.convolution(maps)
    assert_close(entered[0, 1::2, 2, 3], naive_squash(raw[0, 1::2, 2, 3]))
    assert_close(cell(maps), cell.main[1](cell.main[0](entered)) + cell.skip(entered))
    assert cell(maps).shape == (1, 8, 4, 4)


def test_the_full_classifier_is_deepcaps_and_does_not_fade():
    full = icaps.CapsuleClassifier.full((1, 28, 28), 10, 4)
    assert [cell.shape.types for cell in full.cells] == [32] * 4
    assert [isinstance(cell.skip, icaps.Routing3D) for cell in full.cells] == [0, 0, 0, 1]
    images = torch.rand(2, 1, 28, 28)
    assert full.features(images).shape == (2, 32 * (4 * 4 + 2 * 2), 8)
    assert full.features(images).norm(dim=2).mean() > 0.1


@pytest.mark.parametrize("shape", [(1, 8, 8), (1, 28, 28), (3, 64, 64), (3, 17, 70)])
def test_any_size_is_encoded_and_drawn(shape):
    network, images = icaps.ICaps(shape, 3, concepts=5, residuals=2, width=2), torch.rand(4, *shape)
    found = icaps.Objective(network)(network, images, torch.tensor([0, 1, 2, 0]))
    assert all(loss.isfinite() for loss in found.values())
    assert network.draw(*network.encode(images)).shape == images.shape


def test_weights_that_were_saved_without_a_flow_load():
    old, new = (icaps.ICaps((1, 8, 8), 2, width=1) for _ in range(2))
    new.load_state_dict({k: v for k, v in old.state_dict().items() if not k.startswith("flow.")})
    codes = torch.rand(3, 4), torch.rand(3, 8)
    assert_close(new.draw(*codes), old.generator(*codes))


def test_the_margin_loss():
    lengths, labels = torch.tensor([[0.5, 0.3, 0.05], [0.2, 0.95, 0.0]]), torch.tensor([0, 1])
    each = [0.4**2 + 0.5 * 0.2**2, 0.5 * 0.1**2]
    assert icaps.margin_loss(lengths, labels) == pytest.approx(sum(each) / 2)
    weighted = icaps.margin_loss(lengths, labels, torch.tensor([3.0, 1.0, 1.0]))
    assert weighted == pytest.approx((3 * each[0] + each[1]) / 4)


def test_the_losses_on_class_means():
    concepts, labels = torch.randn(12, 4) / 4, torch.arange(12) % 3 * 2
    means = [concepts[labels == label].mean(0) for label in (0, 2, 4)]
    differences = [one - other for one, other in combinations(means, 2)]
    smallest = sum(difference.abs().min() for difference in differences) / 3
    assert_close(icaps.concept_loss(concepts, labels), -smallest)
    hinges = sum(F.relu(1.1 - difference.norm()) ** 2 for difference in differences)
    assert_close(icaps.separation_loss(concepts, labels, 1.1), hinges / 3)
    assert icaps.concept_loss(concepts, labels * 0) == 0


def test_the_kl_loss():
    mean, log_variance = torch.randn(5, 3), torch.randn(5, 3)
    normal = torch.distributions.Normal
    exact = torch.distributions.kl_divergence(normal(mean, (log_variance / 2).exp()), normal(0, 1))
    assert_close(icaps.kl_loss(mean, log_variance), exact.sum(1).mean())


@pytest.mark.parametrize(("slope", "penalty"), [(0.5, 0.0), (3.0, 4.0)])
def test_the_penalty_is_one_sided(slope, penalty):
    real, fake = torch.rand(2, 4, 1, 3, 3)
    found = icaps.lipschitz_penalty(lambda images: slope * images[:, 0, 0, 0], real, fake)
    assert found.item() == pytest.approx(penalty)


def test_matching_moves_the_classes_together_and_ignores_scale():
    labels = torch.arange(64) % 2
    mean = (torch.randn(64, 3) + 2 * labels[:, None]).requires_grad_()
    matching = ResidualMatching(2, 3)
    assert_close(matching(mean, labels), matching(mean / 100, labels), rtol=1e-3, atol=0)
    optimizer = torch.optim.Adam([mean], 0.05)
    for _ in range(150):
        optimizer.zero_grad()
        matching(mean, labels).backward()
        optimizer.step()
    assert (mean[labels == 0].mean(0) - mean[labels == 1].mean(0)).norm() < 0.3 < mean.std()


def test_matching_parts_r_from_the_concepts_within_a_class():
    concepts, labels = torch.randn(64, 2), torch.zeros(64, dtype=torch.long)
    mean = (torch.randn(64, 3) + 2 * concepts[:, :1]).requires_grad_()
    matching, optimizer = ResidualMatching(1, 3, 2), torch.optim.Adam([mean], 0.05)
    for _ in range(100):
        optimizer.zero_grad()
        matching(mean, labels, concepts).backward()
        optimizer.step()
    assert torch.cat([concepts, mean], 1).T.corrcoef()[:2, 2:].abs().max() < 0.3


def test_the_flow_takes_c_out_of_r_keeps_the_style_and_can_be_undone():
    concepts, means = (torch.arange(1600) % 2 - 0.5)[:, None], torch.randn(1600, 3)
    means[:, 0] *= 5  # a style
    means[:, 1] = 0.2 * means[:, 1] + 2 * concepts[:, 0] * means[:, 2].tanh()  # with no mean
    flow = ResidualFlow(3, 1)
    assert_close(flow(means, concepts), means)
    flow.fit_(means, concepts)
    residuals = flow(means, concepts).detach()

    def leak(values):
        return ((values[:, 1] * values[:, 2] > 0) == (concepts[:, 0] > 0)).float().mean()

    assert leak(residuals) < 0.6 < 0.8 < leak(means)
    assert (residuals - means)[:, 0].std() < 0.5
    assert_close(flow.inverse(residuals, concepts), means, atol=1e-3, rtol=0)


@given(st.lists(st.integers(0, 3), min_size=2).filter(lambda labels: len(set(labels)) > 1))
def test_a_partner_is_of_another_class(labels):
    labels = torch.tensor(labels)
    assert (labels[partners(labels)] != labels).all()


def test_the_papers_batches_hold_two_classes():
    labels = torch.arange(100) % 5
    for batch in two_class_batches(labels, 10):
        assert labels[batch].unique(return_counts=True)[1].tolist() == [5, 5]


def test_c_grows_with_the_classes():
    assert [concepts_for(classes) for classes in (2, 10, 20, 50)] == [4, 4, 6, 9]
