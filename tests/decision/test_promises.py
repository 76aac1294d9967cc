"""Seeded simulations: each promise is fitted on a sample, and then judged on the whole world."""

import numpy as np
import pytest
from scipy.stats import norm

from partwise.core.outputs import Outputs
from partwise.decision.multi_label import MultiLabel
from partwise.decision.single_label import SingleLabel
from partwise.decision.targets import Targets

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


def fitted(scores, labels, groups, targets=None):
    decision = SingleLabel(classes=("a", "b"), targets=targets or Targets())
    return decision.fit(Outputs(scores, np.ones(len(labels))), labels, groups, "held-out")


def outcomes(targets, groups, size, truth):
    """For each sample: the images of the world that its rule accepts, and the wrong ones."""
    everything, true_labels = truth
    for seed in range(RUNS):
        decision, notices = fitted(*world(groups, size, seed), targets)
        assert not notices
        accepted = ~decision.is_ambiguous(everything)
        yield accepted, accepted & (everything.argmax(axis=1) != true_labels)


@SAMPLES
def test_a_promised_error_holds(groups, size, truth):
    runs = outcomes(Targets(0, max_error=0.08), groups, size, truth)
    kept = [wrong.sum() / accepted.sum() <= 0.08 for accepted, wrong in runs]
    assert 0.92 <= np.mean(kept) <= 0.98


@SAMPLES
def test_a_promised_recall_holds(groups, size, truth):
    runs = outcomes(Targets(0, None, "b", 0.95), groups, size, truth)
    kept = [wrong[truth[1] == 1].mean() <= 0.05 for _, wrong in runs]
    assert 0.92 <= np.mean(kept) <= 0.98


@pytest.mark.parametrize(("groups", "size"), [(100, 1), (40, 10)])
def test_the_plausible_classes_hold_the_right_one(groups, size, truth):
    (everything, true_labels), held = truth, []
    for seed in range(50):
        sets = fitted(*world(groups, size, seed))[0].plausible(everything)
        held.append(sets[np.arange(len(sets)), true_labels].mean())
    assert np.mean(held) == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize("targets", [Targets(max_error=0.02), Targets(None, None, "b", 0.95)])
def test_many_images_of_few_patients_promise_nothing(targets):
    (notice,) = fitted(*world(20, 100, seed=0), targets)[1]
    assert notice.kind == "broken_promise"
    assert "groups" in notice.message  # It counts patients, and not their 2,000 images.


def test_too_few_images_rule_out_no_class():
    assert fitted(*world(10, 1, seed=0))[0].min_plausible == 0


def test_a_promised_recall_of_one_of_several_labels_holds():
    def images(count, seed):
        generator = np.random.default_rng(seed)
        labels = generator.random((count, 2)) < 0.4
        scores = 0.4 + 0.15 * labels + generator.normal(0, 0.1, labels.shape)
        return Outputs(scores, np.ones(count)), labels

    def missed(targets, seed):
        decision = MultiLabel(classes=("dent", "rust"), targets=targets)
        decision, _ = decision.fit(*images(600, seed), np.arange(600), "held-out")
        return decision.metrics(*images(5000, 999)).per_class["rust"].missed_share

    promised = [missed(Targets(0, None, "rust", 0.97), seed) for seed in range(20)]
    assert np.mean(np.array(promised) <= 0.03) >= 0.85
    assert np.median(promised) > 0.005  # It isn't kept by handing every image over.
    assert missed(Targets(0), 0) > 0.06
