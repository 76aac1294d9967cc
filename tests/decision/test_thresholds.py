import numpy as np
import pytest
import torch
from support import assert_mentions

from partwise.decision.anomaly import Anomaly
from partwise.decision.targets import Targets
from partwise.decision.thresholds import fit_alarm_threshold
from partwise.methods.anomaly.network import Scoring
from partwise.training.threshold import _balance


def fitted_for(rate, groups):
    scores, is_defect = np.linspace(-1, 0.5, len(groups)), np.zeros(len(groups), bool)
    return fit_alarm_threshold(Targets(false_alarms=rate), scores, is_defect, groups)


@pytest.mark.parametrize(
    ("groups", "facts"),
    [
        (np.arange(20), (20, 40)),
        (np.arange(60) // 6, (10, 40)),
    ],
)
def test_too_few_normal_images_say_how_many_it_takes(groups, facts):
    _, (notice,) = fitted_for(0.05, groups)
    assert notice.kind == "too_few_normal"
    assert_mentions(notice.message, *facts)


def test_without_a_normal_class_nothing_is_called_a_part():
    targets, scores = Targets(false_alarms=0.05, alarm_class="ill"), np.linspace(-1, 0.5, 20)
    _, (notice,) = fit_alarm_threshold(targets, scores, np.zeros(20, bool), np.arange(20))
    assert "part" not in notice.message


@pytest.mark.parametrize("rate", [0.001, 0.01, 0.05, 0.2])
def test_as_many_normal_images_as_the_notice_asks_for_end_it(rate):
    assert not fitted_for(rate, np.arange(round(2 / rate)))[1]


def test_a_defect_is_named_only_where_its_components_respond_strongly():
    raised, offsets = np.array([True, False, True]), np.array([0, 0, 0.05])
    scoring = Scoring.of(raised, offsets, reach=(-0.4, 0.1), weight=0.5)
    leads = torch.linspace(-1, 1, 41)
    scores = scoring(torch.stack([1 + leads, 1 - leads], 1) / 2, torch.ones(41))
    assert (scores[leads < 0.19].argmax(1) == 2).all()  # Even against components that see nothing.
    assert (scores[leads > 0.21].argmax(1) == 0).all()
    suspicion = Anomaly(
        classes=("crack", "good", "unusual"), targets=Targets(normal="good")
    ).unusualness(scores.numpy())
    assert (np.diff(suspicion) > -1e-6).all()
    assert (np.diff(suspicion)[13:21] > 0.01).all()  # A faint response counts before it is named.
    assert 0 <= scores.min() <= scores.max() <= 1


@pytest.mark.parametrize(
    ("known", "is_named"),
    [
        (torch.linspace(-0.35, 0.4, 30), True),
        (torch.linspace(0.2, 0.4, 30), False),
        (torch.linspace(-0.1, 0.4, 5), False),  # With so few, a name takes their median.
    ],
)
def test_a_name_takes_about_the_response_of_faint_known_defects(known, is_named):
    def agreement(leads):
        return torch.stack([1 + leads, 1 - leads], 1) / 2

    leads = torch.cat([torch.linspace(-0.4, -0.2, 100), known])
    balance = _balance(agreement(leads), torch.arange(len(leads)) < 100, normal=1)
    raised, offsets = np.array([True, False, True]), np.array([0, 0, balance.margin])
    scoring = Scoring.of(raised, offsets, balance.reach, balance.weight)
    scores = scoring(agreement(torch.tensor([-0.22, 0.0, 0.4])), torch.ones(3))
    assert scores[:, [0, 2]].argmax(1).tolist() == [1, 0 if is_named else 1, 0]
