import numpy as np
import pytest
from scipy.stats import binomtest, norm

from partwise.core import intervals

RUNS = 500


def drawn(generator, groups, size):
    """Standard normal values, of whose variance 60% is shared within a group, and the groups."""
    members = np.repeat(np.arange(groups), generator.integers(1, 2 * size, groups))
    own = generator.normal(size=len(members))
    return 0.6**0.5 * generator.normal(size=groups)[members] + 0.4**0.5 * own, members


@pytest.mark.parametrize(("hits", "count"), [(0, 1), (0, 9), (3, 50), (9, 9), (700, 2000)])
def test_without_groups_they_are_the_textbook_ones(hits, count):
    events, alone = np.arange(count) < hits, np.full(count, "")
    wilson = binomtest(hits, count).proportion_ci(method="wilson")
    exact = binomtest(hits, count, alternative="less").proportion_ci().high
    for groups in (None, alone, np.arange(count)):
        assert intervals.share_interval(events, groups) == pytest.approx(tuple(wilson))
        assert intervals.upper_bound(events, groups) == pytest.approx(exact)


def test_copies_add_no_certainty():
    events, groups = np.arange(40) < 5, np.arange(40).repeat(25)
    for figure in (intervals.share_interval, intervals.upper_bound):
        assert figure(events.repeat(25), groups) == pytest.approx(figure(events))


@pytest.mark.parametrize(("groups", "size"), [(300, 1), (30, 20), (100, 5)])
def test_the_interval_covers_the_truth(groups, size):
    generator, covered = np.random.default_rng(0), []
    for _ in range(RUNS):
        values, members = drawn(generator, groups, size)
        low, high = intervals.share_interval(values > norm.isf(0.2), members)
        covered.append(low <= 0.2 <= high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize(("groups", "size"), [(300, 1), (200, 5)])
def test_the_limits_hold(groups, size):
    generator = np.random.default_rng(0)
    samples = [drawn(generator, groups, size) for _ in range(RUNS)]
    sure = [intervals.tolerance_limit(values, 0.1, members) for values, members in samples]
    usual = [intervals.conformal_limit(values, 0.05, members) for values, members in samples]
    assert np.mean(norm.sf(sure) <= 0.1) == pytest.approx(0.95, abs=0.03)
    assert np.mean(norm.cdf(usual)) == pytest.approx(0.95, abs=0.01)


def test_too_few_give_no_limit():
    values, needed = np.arange(580.0), intervals.fewest_needed(0.05)
    assert intervals.tolerance_limit(values[:needed], 0.05) == needed - 1
    assert intervals.tolerance_limit(values[: needed - 1], 0.05) is None
    assert intervals.tolerance_limit(values, 0.05, np.arange(58).repeat(10)) is None
    assert intervals.conformal_limit(values[:19], 0.05) == 18
    assert intervals.conformal_limit(values[:18], 0.05) is None
