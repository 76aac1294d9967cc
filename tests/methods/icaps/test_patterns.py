"""From a backbone's cells to concepts, on cells whose factors are known."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from torch import nn
from torch.testing import assert_close

from partwise.core.classifier import best_two
from partwise.core.examples import Examples
from partwise.core.method import Task
from partwise.methods.icaps.probes import class_means, distinctness
from partwise.methods.icaps.training import concepts, ridge

SIDE, DEPTH, KINDS = 8, 16, 3


def leaves(count):
    """Cells, labels, which kinds of spot each image has, and the column of each kind."""
    spots = (torch.rand(count, KINDS) < 0.45) & (torch.arange(count) % 3 > 0)[:, None]
    cells = 0.15 * torch.randn(count, DEPTH, SIDE, SIDE) + 0.1 * torch.randn(count, DEPTH, 1, 1)
    columns = [0, 3, 6]
    for kind, column in enumerate(columns):
        cells[:, kind, 3:5, column : column + 2] += 2 * spots[:, kind, None, None]
    return cells, spots.any(1).long(), spots, columns


def fitted(cells, labels, most=10):
    classes = tuple(map(str, range(int(labels.max()) + 1)))
    task = Task(classes, (14 * SIDE, 14 * SIDE), cells.shape[1:], True)
    examples = Examples(cells, cells, nn.Identity(), np.arange(len(labels)), labels)
    return concepts.fit_concepts(examples, examples.rows, task, most).requires_grad_(False)


@pytest.fixture(scope="module")
def classifier():
    torch.manual_seed(0)
    return fitted(*leaves(300)[:2])


def test_three_kinds_of_spot_give_three_concepts_that_tell_the_class(classifier):
    cells, labels, spots, _ = leaves(300)
    values = classifier.concepts_of(cells)
    assert values.shape[1] == KINDS
    follows = torch.cat([spots, values], 1)[labels == 1].T.corrcoef()[:KINDS, KINDS:]
    assert sorted(follows.argmax(1).tolist()) == [0, 1, 2]
    assert follows.amax(1).min() > 0.7
    assert distinctness(values, labels).mean_correlation < 0.5
    assert (classifier(cells).argmax(1) == labels).float().mean() > 0.95


def test_a_group_that_copies_another_or_ignores_the_class_is_no_concept():
    labels, (first, second, noise) = torch.arange(600) % 2, torch.randn(3, 600)
    first, second = first + labels, second + labels
    columns = [first, first + 0.4 * torch.randn(600), second, noise]
    matches = torch.stack(columns, 1).repeat(1, 5) + 0.05 * torch.randn(600, 20)
    matches -= matches.mean(0)
    factors = matches @ concepts.find_factors(matches, labels, 10)
    follows = torch.cat([first[:, None], second[:, None], factors], 1).T.corrcoef()[:2, 2:]
    assert sorted(follows.argmax(1).tolist()) == list(range(factors.shape[1]))


def test_a_concept_has_a_box_on_its_spot_and_none_without_one(classifier):
    cells, labels, spots, columns = leaves(60)
    terms = classifier.explain(cells, best_two, torch.float64)
    follows = torch.cat([spots, terms.values], 1)[labels == 1].T.corrcoef()[:KINDS, KINDS:]
    for kind, concept in enumerate(follows.argmax(1)):
        boxes = terms.regions[spots[:, kind], concept]
        middle = torch.tensor([columns[kind] + 1, 4]) / SIDE
        assert ((boxes[:, :2] + boxes[:, 2:]) / 2 - middle).abs().max() < 0.1
    assert not terms.regions[labels == 0].any()


@pytest.mark.parametrize("against", [None, 0, 2])
def test_contributions_sum_to_the_gap_and_follow_the_nearer_typical_value(against):
    cells, _, spots, _ = leaves(90)
    classifier = fitted(cells, spots.sum(1).clamp_max(2))
    terms = classifier.explain(cells, lambda scores: best_two(scores, against), torch.float64)
    labels, rivals = best_two(terms.scores, against)
    gaps = terms.scores[range(90), labels] - terms.scores[range(90), rivals]
    assert_close(terms.contributions.sum(1).float(), gaps, atol=1e-5, rtol=0)
    to_label, to_rival = ((terms.values - classifier.typical[x]).abs() for x in (labels, rivals))
    assert ((terms.contributions > 0) == (to_label < to_rival)).all()


def test_classes_that_never_vary_get_no_more_concepts_than_they_need():
    labels = torch.arange(30) % 3
    cells = F.one_hot(labels, DEPTH)[:, :, None, None].float().repeat(1, 1, SIDE, SIDE)
    classifier = fitted(cells, labels)
    assert classifier.concepts == 2
    assert classifier(cells).argmax(1).equal(labels)


@pytest.mark.parametrize("counts", [(40, 1), (1, 1), (2, 2), (20, 20, 1)])
def test_a_class_of_an_image_or_two_is_found_and_takes_no_others(counts):
    def images(labels):
        cells = 0.15 * torch.randn(len(labels), DEPTH, SIDE, SIDE)
        return cells + F.one_hot(labels, DEPTH)[:, :, None, None], labels

    classifier = fitted(*images(torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))))
    cells, labels = images(torch.arange(30) % len(counts))
    assert classifier(cells).argmax(1).equal(labels)


@pytest.mark.parametrize("classes", [2, 4])
def test_after_the_exchange_the_nearest_class_is_the_probes(classes):
    labels = torch.arange(400) % classes
    factors = torch.randn(400, 6) + 0.3 * torch.randn(classes, 6)[labels]
    scores = F.one_hot(labels) + 0.4 * torch.randn(400, classes)
    scores = scores - scores.mean(1, keepdim=True)
    kept, shared = concepts.exchange(factors, scores, labels)

    def nearest(values):
        return torch.cdist(values, class_means(values, labels)).argmin(1)

    assert nearest(factors @ kept + scores @ shared).equal(nearest(scores))
    assert (nearest(factors) != nearest(scores)).float().mean() > 0.1


def test_left_out_scores_are_those_of_a_fit_without_the_images_cluster(monkeypatch):
    monkeypatch.setattr(ridge, "PENALTIES", (0.3,))
    inputs, targets = torch.randn(20, 30).double() / 5, torch.randn(20, 2).double()
    targets -= targets.mean(0)
    clusters = torch.randint(12, (20,))
    folds = LeaveOneGroupOut().split(inputs, groups=clusters)
    expected = cross_val_predict(Ridge(0.3), inputs.numpy(), targets.numpy(), cv=folds)
    probe = ridge.ridge(inputs, targets, clusters)
    np.testing.assert_allclose(probe.left_out, expected, atol=1e-6)
    np.testing.assert_allclose(probe.weights.T, Ridge(0.3).fit(inputs, targets).coef_, atol=1e-6)
