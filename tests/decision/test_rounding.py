"""An image that is no close call keeps its answer under any error that `Rounding` allows."""

import numpy as np
import pytest

from partwise.core.outputs import Outputs
from partwise.decision.abstention import Abstention
from partwise.decision.anomaly import Anomaly
from partwise.decision.multi_label import MultiLabel
from partwise.decision.rounding import Rounding
from partwise.decision.single_label import SingleLabel
from partwise.decision.targets import Targets

RULE = Abstention(min_familiarity=0.4, min_score=0.45, min_gap=0.05, min_confidence=0.7)
SHARED = {"classes": ("a", "b", "c", "unusual"), "rounding": Rounding(score_error=0.02)}
LABELS = {"thresholds": (0.5, 0.3, 0.6, 0.5), "temperatures": (0.05,) * 4, "offsets": (0.3,) * 4}
DECISIONS = [
    SingleLabel(**SHARED, abstention=RULE, temperature=0.1),
    SingleLabel(**SHARED, abstention=Abstention(min_lead=0.2), targets=Targets(positive="b")),
    Anomaly(**SHARED, abstention=RULE, temperature=0.1, targets=Targets(normal="a")),
    MultiLabel(**SHARED, **LABELS, abstention=Abstention(0.4, min_gap=0.5, min_confidence=0.7)),
]


@pytest.mark.parametrize("decision", DECISIONS)
def test_no_allowed_error_changes_a_clear_answer(decision):
    generator = np.random.default_rng(0)
    scores, angles = generator.random((5000, 4)), generator.uniform(0, 1.5, 5000)
    outputs = Outputs(scores, np.cos(angles))
    is_close, changed = decision.is_close_call(outputs), np.zeros(5000, bool)
    for _ in range(100):
        errors = generator.choice([-0.0199, 0.0199], (5000, 5))
        moved = Outputs(scores + errors[:, :4], np.cos(angles + errors[:, 4]))
        changed |= (decision.answers(moved.scores) != decision.answers(scores)).any(1)
        changed |= decision.reject_reasons(moved) != decision.reject_reasons(outputs)
    assert not changed[~is_close].any()
    assert changed[is_close].mean() > 0.95  # Hardly any is computed twice for nothing.


def test_a_sensitive_model_gets_a_wider_margin_and_none_a_narrow_one():
    exact = Outputs(np.full((2, 2), 0.5), np.ones(2))
    for error, margin in ((0.001, 0.02), (-0.04, 0.12), (np.nan, 3)):
        rough = Outputs(exact.scores + np.diag([0, error]), exact.familiarity)
        assert Rounding.between(rough, exact, "int8", 0.5).score_error == margin


def test_a_reference_counts_only_where_the_limit_of_familiarity_is_near_it():
    scores, angles = np.zeros((2, 2)), np.array([0.0, 1.0])
    rough, exact = (
        Outputs(scores, np.cos(angles + np.array([0.09, 0.01]))),
        Outputs(scores, np.cos(angles)),
    )
    assert Rounding.between(rough, exact, "bfloat16", np.cos(1.2)).angle_error == 0.03
    assert Rounding.between(rough, exact, "bfloat16", np.cos(0.1)).angle_error == 0.27


def test_an_overflow_is_a_close_call():
    outputs = Outputs(np.array([[1, 0, 0, np.nan], [1, 0, 0, 0]]), np.ones(2))
    assert DECISIONS[0].is_close_call(outputs).tolist() == [True, False]
