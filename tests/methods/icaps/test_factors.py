"""From images to the directions that c is trained towards."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.stats import spearmanr
from torch import nn
from torch.testing import assert_close

from partwise import icaps
from partwise.core.examples import Examples
from partwise.core.method import Task
from partwise.methods.icaps.training import targets
from partwise.methods.icaps.training.factors import simplest_rotation
from partwise.reproduce.catalogue import draw_faces


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def fitted(images, labels, concepts=4):
    task = Task(("a", "b"), images.shape[2:], images.shape[1:], False)
    examples = Examples(images, images, nn.Identity(), np.arange(len(labels)), labels)
    return targets.fit_targets(examples, task, concepts, 0.21)(images, labels)


def test_each_relevant_factor_gets_a_concept_and_no_other_does():
    factors = np.random.default_rng(0).random((2000, 6))
    labels = torch.from_numpy(factors[:, :3].mean(1) > 0.5).long()
    directions = fitted(torch.from_numpy(draw_faces(factors)).float()[:, None], labels)
    correlations = np.abs(spearmanr(factors, directions).statistic[:6, 6:])
    assert len(set(correlations[:3].argmax(1))) == directions.shape[1] == 3
    assert correlations[:3].max(1).min() > 0.7
    assert correlations[3:].max() < 0.3


def test_images_that_never_vary_leave_only_the_class():
    directions = fitted(torch.zeros(6, 1, 8, 8), torch.arange(6) % 2)
    assert_close(directions, directions[:2].repeat(3, 1))
    assert_close(directions[0], -directions[1], atol=0.01, rtol=0)


@pytest.mark.parametrize("changes", [torch.eye(2), torch.tensor([[1.0, 1.0], [1.0, -1.0]])])
def test_a_mixture_is_turned_back(changes):
    """The second pair is an object's width and place, whose mixtures are its two edges."""
    cos, sin = math.cos(0.5), math.sin(0.5)
    mixing = torch.tensor([[cos, -sin], [sin, cos]])
    factors = (torch.rand(3000, 2) - 0.5) * math.sqrt(12)
    rotation = simplest_rotation(factors @ mixing, (mixing.T @ changes)[None])
    assert (mixing @ rotation).abs().amax(1).min() > 0.95


def test_a_factor_is_relevant_by_its_mean_or_its_spread():
    labels, factors = torch.arange(4000) % 2, torch.randn(4000, 4)
    factors[:, 1] *= 1 + labels
    factors[:, 3] += 1.5 * labels
    order, relevant = targets.relevant_factors(factors, labels)
    assert order[:relevant].tolist() == [3, 1]


@pytest.mark.parametrize(("classes", "size", "apart"), [(2, 8, 1.99), (10, 4, 1.1), (50, 9, 1.0)])
def test_anchors_lie_apart_even_from_equal_starts(classes, size, apart):
    starts = torch.randn(classes, size)
    starts[1] = starts[0]
    assert torch.pdist(targets.spread_apart(starts)).min() > apart


@pytest.mark.parametrize("size", [0.01, 10.0])
def test_a_move_never_reaches_another_class_and_a_small_one_is_kept(size):
    anchors, labels = targets.spread_apart(torch.randn(10, 4)), torch.arange(500) % 10
    moves = size * torch.randn(500, 4)
    moved = targets.moved_within_class(anchors, labels, moves)
    assert (moved @ anchors.T).argmax(1).equal(labels)
    assert torch.allclose(moved, F.normalize(anchors[labels] + moves)) is (size < 1)


def test_the_factor_loss_asks_for_a_direction_at_any_length():
    concepts, wanted = torch.tensor([[0.3, 0.0], [0.0, 0.5]]), torch.tensor([[1.0, 0.0]] * 2)
    assert icaps.factor_loss(concepts, wanted) == pytest.approx((0 + 2 * 0.5**2) / 2)
