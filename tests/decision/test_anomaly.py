"""What counts as right, and as a close call, for a model with a normal class."""

from dataclasses import replace

import numpy as np
import pytest

from partwise.core.outputs import Outputs
from partwise.decision.abstention import Abstention
from partwise.decision.anomaly import Anomaly
from partwise.decision.targets import Targets
from partwise.training.retraining.summary import before_and_after, summarised

CRACK, GOOD, UNUSUAL = range(3)
DECISION = Anomaly(
    classes=("crack", "good", "unusual"),
    targets=Targets(normal="good", false_alarms=0.05),
    abstention=Abstention(min_gap=0.1, min_confidence=0.5),
    temperature=0.1,
)
NAMED, UNNAMED, PASSED, BARELY_PASSED = np.array(
    [[0.9, 0.1, 0.5], [0.89, 0.1, 0.9], [0.1, 0.9, 0.2], [0.1, 0.5, 0.45]]
)


def outputs(*rows):
    return Outputs(np.array(rows), np.ones(len(rows)))


def test_a_caught_defect_is_no_error_under_any_name():
    scored = outputs(NAMED, UNNAMED, NAMED, PASSED, UNNAMED)
    labels = np.array([CRACK, CRACK, UNUSUAL, CRACK, GOOD])
    metrics = DECISION.metrics(scored, labels)
    assert metrics.accuracy == 3 / 5
    assert metrics.per_class["crack"].missed.images == metrics.detection.missed.images == 1
    assert metrics.detection.named == (1, 2)
    assert metrics.confusion[CRACK] == (1, 1, 1)
    losses = DECISION.losses(scored.scores, DECISION.as_answers(labels))
    assert (losses > 0).any(axis=1).tolist() == [False, False, False, True, True]


@pytest.mark.parametrize(
    ("scores", "decision"), [(UNNAMED, "fail"), (PASSED, "pass"), (BARELY_PASSED, "review")]
)
def test_only_a_close_call_at_the_threshold_is_for_review(scores, decision):
    prediction = DECISION.prediction(outputs(scores), None, "")
    assert prediction.decision == decision
    assert prediction.gap == pytest.approx(np.diff(np.sort(scores))[-1])


def test_confidence_in_the_label_unusual_is_no_chance():
    named, unnamed = (DECISION.prediction(outputs(row), None, "") for row in (NAMED, UNNAMED))
    assert (named.calibrated, unnamed.calibrated) == (True, False)


def test_an_edits_table_has_one_count_of_misses():
    old, new = (
        DECISION.metrics(outputs(PASSED, *defects), np.array([GOOD, CRACK, CRACK]))
        for defects in ((PASSED, BARELY_PASSED), (UNNAMED, UNNAMED))
    )
    rows = before_and_after(summarised(old), summarised(new), "test")
    assert [row[1:] for row in rows if "missed" in row[0]] == [("2", "0")]
    assert ("Accuracy", "33.3%", "100.0%") in rows
    assert old.detection.missed_handed_over == 1


def test_operating_points_take_their_thresholds_from_training():
    def scored(leads):
        return outputs(*([0, 0.5, 0.5 + lead] for lead in leads))

    training = scored((np.arange(99) - 94) / 1000)
    decision = DECISION.calibrated(training.scores, np.full(99, GOOD))
    tested, labels = scored([-0.01, -0.05, 0.01, -0.002]), np.array([GOOD, GOOD, CRACK, CRACK])
    points = decision.metrics(tested, labels).operating_points
    assert [point.threshold for point in points] == pytest.approx(
        [0.004, 0.003, 0, -0.005, -0.015], abs=1e-4
    )
    assert [point.found for point in points] == [0.5, 0.5, 0.5, 1, 1]
    assert [point.false_alarms for point in points] == [0, 0, 0, 0, 0.5]
    assert [point.expected_false_alarms for point in points if point.current] == [0.05]

    costed = replace(decision, targets=Targets(normal="good", miss_cost=9))
    (now,) = (point for point in costed.metrics(tested, labels).operating_points if point.current)
    assert now.expected_false_alarms == pytest.approx(0.05, abs=1e-3)
