import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import balanced_accuracy_score, precision_recall_fscore_support
from support import measured

from partwise.decision.calibration import fit_temperature
from partwise.decision.metrics import calibration_error
from partwise.decision.single_label import SingleLabel


def drawn_at(temperature, images):
    generator = np.random.default_rng(0)
    scores = generator.random((images, 4))
    return scores, generator.multinomial(1, softmax(scores / temperature, axis=1)).argmax(axis=1)


def test_the_true_temperature_is_recovered():
    scores, labels = drawn_at(0.1, 20_000)
    assert fit_temperature(scores, labels) == pytest.approx(0.1, rel=0.03)
    assert measured(scores, labels, "abcd", 0.1).calibration_error < 0.01
    assert measured(scores, labels, "abcd", 0.02).calibration_error > 0.1


def test_a_few_right_answers_give_no_certainty():
    scores, labels = np.eye(2)[[0, 1] * 4], np.array([0, 1] * 4)
    decision = SingleLabel(classes=("a", "b")).calibrated(scores, labels)
    assert decision.confidences(scores) == pytest.approx(0.9, abs=1e-3)


def test_calibration_error_weighs_each_bin_by_its_images():
    confidence, correct = np.array([0.95, 0.95, 0.95, 0.55]), np.array([1, 1, 0, 1])
    expected = 0.75 * (0.95 - 2 / 3) + 0.25 * 0.45
    assert calibration_error(confidence, correct) == pytest.approx(expected)


def test_figures_agree_with_scikit_learn():
    scores, labels = drawn_at(0.2, 300)
    metrics, predicted = measured(scores, labels, "abcd", 1.0), scores.argmax(axis=1)
    ours = [
        (one.precision, one.sensitivity, one.f1, one.images) for one in metrics.per_class.values()
    ]
    np.testing.assert_allclose(
        np.transpose(ours), precision_recall_fscore_support(labels, predicted)
    )
    assert metrics.balanced_accuracy == pytest.approx(balanced_accuracy_score(labels, predicted))


def test_a_worked_example():
    scores = np.array([[0.9, 0.1, 0], [0.6, 0.5, 0], [0.4, 0.6, 0], [0.1, 0.8, 0], [0.7, 0.5, 0]])
    metrics = measured(scores, np.array([0, 0, 0, 1, 1]), "abc", 1.0)
    assert metrics.confusion == ((2, 1, 0), (1, 1, 0), (0, 0, 0))
    assert metrics.accuracy_interval == pytest.approx((0.2307, 0.8824), abs=1e-4)
    assert metrics.per_class["a"].specificity == 0.5
    assert metrics.per_class["a"].auroc == pytest.approx(4 / 6)
    assert metrics.per_class["c"].sensitivity is metrics.per_class["c"].auroc is None
