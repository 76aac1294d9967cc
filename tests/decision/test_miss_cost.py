import numpy as np
import pytest
from scipy.stats import norm
from support import refused

from partwise.decision.targets import Targets
from partwise.decision.thresholds import fit_alarm_threshold


def bell(count):
    return norm.ppf((np.arange(count) + 0.5) / count)


def fitted(good, defects, cost, share=None):
    is_defect = np.arange(len(good) + len(defects)) >= len(good)
    targets, scores = Targets(miss_cost=cost, defect_share=share), np.append(good, defects)
    return fit_alarm_threshold(targets, scores, is_defect, np.arange(len(scores)))


@pytest.mark.parametrize(("cost", "share"), [(1, None), (20, None), (20, 0.01), (200, 0.001)])
def test_the_threshold_is_the_one_of_bayes_at_the_share_in_use(cost, share):
    threshold, notices = fitted(bell(2700), 2 + bell(300), cost, share)
    odds = share / (1 - share) if share else 1 / 9
    assert threshold == pytest.approx(1 - np.log(odds * cost) / 2, abs=0.1)
    assert [notice.kind for notice in notices] == ([] if share else ["assumed_defect_share"])


def test_a_few_clear_defects_and_a_high_cost_let_good_parts_pass():
    good = bell(40)
    low, high = (fitted(good, np.full(5, 9.0), cost)[0] for cost in (5000, 50))
    assert good.max() < low < high < 9


@pytest.mark.parametrize("share", [None, 0.3])
def test_a_rule_that_fails_most_good_parts_is_refused(share):
    with refused("bad_setting", "miss_cost", 50) as caught:
        fitted(bell(40), [-1, 1, 2, 3, 4], 50, share)
    assert ("defect_share" in str(caught.value)) == (share is None)


def test_the_remedy_of_that_refusal_works():
    threshold, _ = fitted(good := bell(40), [-1, 1, 2, 3, 4], 50, 0.01)
    assert 0 < (good > threshold).mean() < 0.2


def test_a_cost_needs_defects():
    with refused("bad_setting", "miss_cost", "false_alarms"):
        fitted(bell(50), [], 10)
