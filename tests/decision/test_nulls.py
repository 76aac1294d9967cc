import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import betabinom, false_discovery_control

from partwise.decision.false_alarms import normal_scores, tail_of, threshold_at
from partwise.decision.nulls import Null, Tail, adjusted


@pytest.mark.parametrize("rate", [1e-5, 1e-3, 0.02, 0.05, 0.3])
def test_a_p_value_is_the_rate_of_the_threshold_at_that_score(rate):
    scores, groups = np.random.default_rng(0).normal(size=300), np.arange(300)
    threshold = threshold_at(normal_scores(scores, groups), rate)
    assert tail_of(scores, groups).p_values(np.array([threshold])) == pytest.approx(rate, rel=0.1)


@pytest.mark.parametrize("draw", ["normal", "exponential"])
def test_beyond_the_highest_score_the_rate_holds_on_average(draw):
    sample = getattr(np.random.default_rng(0), draw)
    tails = (tail_of(sample(size=100), np.arange(100)) for _ in range(200))
    assert np.mean([tail.p_values(sample(size=2000)) <= 0.002 for tail in tails]) < 0.0025


def test_a_tail_stays_small():
    assert len(tail_of(np.arange(50_000.0), np.arange(50_000)).scores) < 40


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_adjusted_p_values_are_scipys(p_values):
    assert adjusted(np.array(p_values)) == pytest.approx(false_discovery_control(p_values))


@pytest.mark.parametrize(("least", "images"), [(0, 5), (1, 1), (3, 12), (1500, 20_000)])
def test_the_count_of_those_handed_over_is_beta_binomial(least, images):
    null = Null("good", False, Tail((3, 2, 1, 0), 4), handed_over=0.25)
    expected = betabinom.sf(least - 1, images, 1.5, 3.5)
    assert null.chance_of_handing_over(least, images) == pytest.approx(expected)
