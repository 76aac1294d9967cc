"""The loss, the thresholds and the figures for several labels, against plain versions."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import expit
from sklearn import metrics

from partwise.core.outputs import Outputs
from partwise.decision.abstention import Abstention
from partwise.decision.multi_label import MultiLabel
from partwise.methods.cbc.nn.losses import MarginLoss, YesOrNoLoss

UNFITTED = MultiLabel(classes=("dent", "rust"))


def test_the_loss_is_a_weighted_mean_of_each_yes_or_no():
    scores, labels, weights = torch.rand(5, 3), torch.rand(5, 3) < 0.5, torch.rand(2, 3)
    total = weight = 0
    for image, label in np.ndindex(5, 3):
        p, has = scores[image, label], bool(labels[image, label])
        total += weights[int(has), label] * max(0, 0.3 + (1 - 2 * p if has else 2 * p - 1))
        weight += weights[int(has), label]
    loss = YesOrNoLoss(MarginLoss(0.3, class_weights=weights))
    assert float(loss(scores, labels)) == pytest.approx(float(total / weight))


def test_each_label_gets_its_true_probabilities_and_the_best_f1():
    generator = np.random.default_rng(0)
    truth = replace(UNFITTED, thresholds=(0.3, 0.8), temperatures=(0.05, 0.1), offsets=(0, 0))
    scores = generator.random((20_000, 2))
    chances = expit((scores - truth.thresholds) / truth.temperatures)
    fitted = UNFITTED.calibrated(scores, labels := generator.random(scores.shape) < chances)
    assert abs(fitted.probabilities(scores) - chances).max() < 0.02
    tried = np.linspace(0.6, 0.9, 31)
    best = tried[np.argmax([metrics.f1_score(labels[:, 1], scores[:, 1] >= one) for one in tried])]
    assert fitted.thresholds[1] == pytest.approx(best, abs=0.02)
    assert fitted.thresholds[1] < truth.thresholds[1] - 0.04


def test_few_or_one_sided_images_never_claim_certainty():
    scores = np.array([[0.1, 0.2], [0.2, 0.3], [0.8, 0.4], [0.9, 0.5]])
    labels = np.array([[0, 0], [0, 0], [1, 0], [1, 0]], bool)
    fitted, (caveat,) = UNFITTED.fit(Outputs(scores, np.ones(4)), labels, np.arange(4), "held-out")
    assert 0.5 < fitted.probabilities(scores)[3, 0] < 0.9
    assert fitted.answers(scores)[:, 0].tolist() == labels[:, 0].tolist()
    assert fitted.thresholds[1] == 0.5
    assert ("'rust'" in caveat.message, "'dent'" in caveat.message) == (True, False)


def test_the_figures_are_scikit_learns():
    generator, thresholds = np.random.default_rng(0), (0.4, 0.5, 0.6)
    scores = generator.random((200, 3))
    labels, given = scores + generator.normal(0, 0.2, scores.shape) > 0.6, scores >= thresholds
    decision = MultiLabel(
        classes=("a", "b", "c"),
        abstention=Abstention(min_gap=0.5),
        thresholds=thresholds,
        temperatures=(0.1,) * 3,
        offsets=(0,) * 3,
    )
    found = decision.metrics(Outputs(scores, np.ones(200)), labels)
    assert found.top5_accuracy is None
    assert (found.mean_average_precision, found.macro_f1, found.accuracy) == pytest.approx(
        (
            metrics.average_precision_score(labels, scores),
            metrics.f1_score(labels, given, average="macro"),
            metrics.accuracy_score(labels, given),
        )
    )
    precision, recall, *_ = metrics.precision_recall_fscore_support(labels, given)
    assert [one.precision for one in found.per_class.values()] == pytest.approx(precision)
    assert [one.sensitivity for one in found.per_class.values()] == pytest.approx(recall)
    close = abs(scores - thresholds) < 0.05
    assert found.rejected_share == close.any(axis=1).mean()
    assert found.per_class["b"].handed_over.images == (close & labels)[:, 1].sum()


def test_a_label_that_is_hard_to_see_is_disputed_only_below_its_threshold():
    decision = replace(UNFITTED, thresholds=(0.5, 0.5), temperatures=(1, 1), offsets=(-1.4, 0))
    chances = np.array(
        [[0.1, 0.4], [0.3, 0.4], [0.3, 0.6], [0.6, 0.6]]
    )  # Dents are given from 0.2.
    given = np.array([[1, 1], [1, 0], [0, 0], [0, 1]], bool)
    assert decision.second_opinion(chances, given).tolist() == [[0, 0], [1, 0], [0, 1], [1, 1]]
