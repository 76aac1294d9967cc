from unittest.mock import Mock

import numpy as np
from support import measured

from partwise.decision.targets import Targets
from partwise.training.diagnostics.shortfalls import shortfalls
from partwise.training.remedies import Remedies


def warned(labels, given, baseline=None):
    metrics = measured(np.eye(2)[given], np.array(labels), ["good", "crack"], 0.1)
    found = shortfalls(metrics, baseline, Mock(Remedies), Targets())
    return {notice.kind: notice.message for notice in found}


def test_a_good_model_has_none():
    labels = [0] * 50 + [1] * 50
    assert warned(labels, [1, *labels[1:]], baseline=1.0) == {}


def test_a_high_accuracy_does_not_hide_a_missed_class():
    found = warned([0] * 190 + [1] * 22, [0] * 205 + [1] * 7)
    assert list(found) == ["missed_class"]
    assert "15 of 22 'crack'" in found["missed_class"]


def test_guessing_and_trailing_the_baseline_come_first():
    found = warned([0] * 50 + [1] * 50, [0, 1] * 50, baseline=0.9)
    assert list(found) == ["near_chance", "below_baseline"]
