import numpy as np
import pytest
from scipy.stats import norm

from partwise.core.results import Rarity
from partwise.decision.false_alarms import normal_scores, rate_at, rate_interval, threshold_at
from partwise.decision.sentences import rarity_text


def samples(parts, shots, count=300):
    """Shots of one part are much alike. Each score's logarithm is normal, with a deviation of ½."""
    generator, groups = np.random.default_rng(0), np.arange(parts).repeat(shots)
    for _ in range(count):
        shared = generator.normal(size=parts)[groups] * 0.9
        noise = generator.normal(size=len(groups)) * (1 - 0.9**2) ** 0.5
        yield normal_scores(np.exp((shared + noise) / 2), groups)


@pytest.mark.parametrize(
    ("parts", "shots", "rate"),
    [(8, 1, 0.05), (30, 1, 0.05), (30, 1, 0.01), (120, 1, 0.2), (10, 6, 0.05), (40, 5, 0.05)],
)
def test_the_rate_is_met_on_average_and_lies_in_its_interval(parts, shots, rate):
    drawn = list(samples(parts, shots))
    rates = norm.sf(2 * np.log([threshold_at(scores, rate) for scores in drawn]))
    low, high = np.transpose([rate_interval(scores, rate) for scores in drawn])
    assert rates.mean() == pytest.approx(rate, rel=0.25)
    assert np.mean((low <= rates) & (rates <= high)) >= 0.92


def test_a_whole_rank_is_that_score():
    scores = normal_scores(np.arange(99.0), np.arange(99))
    assert threshold_at(scores, 0.05) == pytest.approx(94, abs=1e-4)
    assert threshold_at(scores, 0.055) == pytest.approx(93.5, abs=1e-4)


@pytest.mark.parametrize("rate", [0.001, 0.03, 0.5])
def test_the_rate_of_a_threshold_is_the_one_it_was_set_for(rate):
    (scores,) = samples(12, 3, count=1)
    assert rate_at(scores, threshold_at(scores, rate)) == pytest.approx(rate, rel=1e-3)


@pytest.mark.parametrize("images", [1, 5])
def test_equal_scores_raise_no_alarm(images):
    assert threshold_at(normal_scores(np.ones(images), np.arange(images)), 0.05) > 1


@pytest.mark.parametrize(
    ("score", "as_unusual", "words"),
    [(500, 0, "than all 120"), (117, 3, "3 of 120"), (-1, 120, "120 of 120")],
)
def test_rarity_counts_the_good_parts_that_are_as_unusual(score, as_unusual, words):
    rarity = normal_scores(np.arange(120.0), np.arange(120)).rarity(score)
    assert rarity == Rarity(as_unusual, 120, pytest.approx((as_unusual + 1) / 121))
    assert words in rarity_text(rarity)


@pytest.mark.parametrize(("parts", "shots"), [(39, 1), (40, 5)])
def test_new_good_parts_are_as_rare_as_rarity_says(parts, shots):
    new = np.exp(np.random.default_rng(1).normal(size=2000) / 2)
    shares = np.array([scores.shares(new) for scores in samples(parts, shots)])
    for level in (0.05, 0.2, 0.5):
        assert 0.7 * level <= np.mean(shares <= level) <= 1.1 * level


def test_copies_of_a_few_parts_make_no_score_seem_rarer():
    parts = np.arange(9).repeat(20)
    assert normal_scores(parts.astype(float), parts).rarity(100).share >= 0.09
