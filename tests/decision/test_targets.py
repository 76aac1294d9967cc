import pytest
from support import refused

from partwise.decision.targets import Targets

CLASSES = ("bad", "good", "worse")
RECALL = {"positive": "bad", "min_recall": 0.9}
THRESHOLD = {"alarm_class": "worse", "false_alarms": 0.1}
COST = {"alarm_class": "worse", "miss_cost": 5, "defect_share": 0.01}


@pytest.mark.parametrize(
    ("earlier", "asked", "expected"),
    [
        (RECALL, {"reject_rate": 0.1}, {**RECALL, "reject_rate": 0.1}),
        ({"max_error": 0.01}, {"reject_rate": 0.1}, {"reject_rate": 0.1}),
        (RECALL, {"min_recall": 0.5}, {**RECALL, "min_recall": 0.5}),
        (RECALL, {"positive": "WORSE"}, {**RECALL, "positive": "worse"}),
        (RECALL, {"min_recall": 0}, {}),
        (RECALL, {"miss_cost": 5}, {**RECALL, "alarm_class": "bad", "miss_cost": 5}),
        (RECALL, {"positive": "worse", "false_alarms": 0.1}, RECALL | THRESHOLD),
        (THRESHOLD, RECALL, RECALL | THRESHOLD),
        (THRESHOLD, {"miss_cost": 5}, {"alarm_class": "worse", "miss_cost": 5}),
        (COST, {"miss_cost": 9}, {**COST, "miss_cost": 9}),
        (COST, {"defect_share": 0.2}, {**COST, "defect_share": 0.2}),
        ({"positive": "gone", "min_recall": 0.9, "max_error": 0.1}, {}, {"max_error": 0.1}),
        ({"alarm_class": "gone", "miss_cost": 5}, {}, {}),
    ],
)
def test_each_promise_stays_until_it_is_replaced(earlier, asked, expected):
    assert Targets(**asked).resolved(CLASSES, None, Targets(**earlier)) == Targets(**expected)


def test_a_normal_class_brings_a_threshold():
    assert Targets().resolved(CLASSES, "good") == Targets(false_alarms=0.05, normal="good")


@pytest.mark.parametrize(
    ("asked", "facts"),
    [
        ({"min_recall": 0.9}, ("positive", "min_recall")),
        ({"positive": "bad", "reject_rate": 0.1}, ("positive", "min_recall")),
        ({"miss_cost": 3}, ("miss_cost", "`normal`")),
        ({"positive": "bad", "miss_cost": 3, "false_alarms": 0.1}, ("miss_cost", "false_alarms")),
        ({"defect_share": 0.01}, ("defect_share", "miss_cost")),
        ({"positive": "bad", "miss_cost": 3, "defect_share": 2}, ("defect_share", 2)),
        ({"positive": "bad", "false_alarms": 0.95}, ("false_alarms=0.95",)),
    ],
)
def test_an_incomplete_promise_is_refused(asked, facts):
    with refused("bad_setting", *facts):
        Targets(**asked).resolved(CLASSES, None)
