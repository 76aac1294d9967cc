"""Seeded simulations: each promise is fitted on a sample, and then judged on the whole world."""

import numpy as np
import pytest
from scipy.stats import norm

from partwise.decision.abstention import fit_rejection
from partwise.decision.base import Calibration, Policy, plausible, reject_reasons
from partwise.training.calibration import fit_plausible, fit_temperature

RUNS = 200
SAMPLES = pytest.mark.parametrize(("groups", "size"), [(1000, 1), (600, 3)])


def world(groups, size, seed):
    """Scores, labels and groups. A group shares one label, and most of its noise."""
    generator, members = np.random.default_rng(seed), np.arange(groups).repeat(size)
    labels = generator.integers(2, size=groups)[members]
    noise = 0.8 * generator.normal(size=(groups, 2))[members]
    noise += 0.6 * generator.normal(size=noise.shape)
    return 0.4 + 0.1 * noise + 0.17 * np.eye(2)[labels], labels, members


@pytest.fixture(scope="module")
def truth():
    """The world's scores at even quantiles, so that it has no sampling error of its own."""
    leads = norm.ppf(np.linspace(0, 1, 4001)[1::2], 0.17, 0.1 * 2**0.5)
    own = 0.5 + np.outer(leads, [0.5, -0.5])
    return np.concatenate([own, own[:, ::-1]]), np.arange(2).repeat(len(own))


def outcomes(policy, groups, size, truth):
    """For each sample: the images of the world that its rule accepts, and the wrong ones."""
    everything, true_labels = truth
    for seed in range(RUNS):
        scores, labels, members = world(groups, size, seed)
        rule, warnings = fit_rejection(scores, np.ones(len(labels)), labels, policy, members)
        assert not warnings
        accepted = reject_reasons(rule, everything, np.ones(len(everything))) == ""
        yield accepted, accepted & (everything.argmax(axis=1) != true_labels)


@SAMPLES
def test_a_promised_error_holds(groups, size, truth):
    runs = outcomes(Policy(0, max_error=0.08), groups, size, truth)
    kept = [wrong.sum() / accepted.sum() <= 0.08 for accepted, wrong in runs]
    assert 0.92 <= np.mean(kept) <= 0.98


@SAMPLES
def test_a_promised_recall_holds(groups, size, truth):
    runs = outcomes(Policy(0, None, 1, 0.95), groups, size, truth)
    kept = [wrong[truth[1] == 1].mean() <= 0.05 for _, wrong in runs]
    assert 0.92 <= np.mean(kept) <= 0.98


@pytest.mark.parametrize(("groups", "size"), [(100, 1), (40, 10)])
def test_the_plausible_classes_hold_the_right_one(groups, size, truth):
    (everything, true_labels), held = truth, []
    for seed in range(50):
        scores, labels, members = world(groups, size, seed)
        temperature = fit_temperature(scores, labels)
        least = fit_plausible(scores, labels, temperature, members)
        sets = plausible(Calibration(temperature, "held-out", len(labels), least), everything)
        held.append(sets[np.arange(len(sets)), true_labels].mean())
    assert np.mean(held) == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize("policy", [Policy(max_error=0.02), Policy(None, None, 1, 0.95)])
def test_many_images_of_few_patients_promise_nothing(policy):
    scores, labels, members = world(20, 100, seed=0)
    (warning,) = fit_rejection(scores, np.ones(len(labels)), labels, policy, members)[1]
    assert "too little data" in warning
    assert "unseen groups" in warning


def test_too_few_images_rule_out_no_class():
    scores, labels, _ = world(10, 1, seed=0)
    assert fit_plausible(scores, labels, 0.1) == 0
