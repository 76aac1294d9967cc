import re
from unittest.mock import MagicMock

import numpy as np
import pytest
from support import assert_mentions, measured

from partwise.analysis.audit.checks import answers
from partwise.analysis.audit.checks.confidence import check_confidence
from partwise.analysis.audit.checks.data import check_labels, check_warnings
from partwise.analysis.audit.checks.targets import check_targets
from partwise.analysis.audit.checks.verdict import OPENINGS, summary, worst_first
from partwise.analysis.audit.results import DoubtfulLabel
from partwise.core.notices import Notice
from partwise.core.outputs import Outputs
from partwise.core.wording import percent
from partwise.decision.abstention import Abstention
from partwise.decision.anomaly import Anomaly
from partwise.decision.single_label import SingleLabel
from partwise.decision.targets import Targets

CLASSES = ("good", "crack")
SAYS_GOOD, SAYS_CRACK, UNSURE = (0.9, 0.1), (0.1, 0.9), (0.51, 0.5)


RULE = Abstention(min_gap=0.1)


def answered(found, missed, unsure=0):
    """200 good parts, all right, and then the cracks."""
    scores = [SAYS_GOOD] * 200 + [SAYS_CRACK] * found + [SAYS_GOOD] * missed + [UNSURE] * unsure
    return np.array(scores), (np.arange(len(scores)) >= 200).astype(int)


def metrics_of(*cracks, groups=None):
    scores, labels = answered(*cracks)
    return measured(scores, labels, CLASSES, 0.1, groups=groups, abstention=RULE)


@pytest.mark.parametrize(
    ("cracks", "verdict", "counts", "needs_more_tests"),
    [
        ((0, 9), "fail", "9 of 9", False),
        ((7, 15), "fail", "15 of 22", False),
        ((18, 4), "concerns", "4 of 22", False),
        ((3, 0), "concerns", "0 of 3", True),
        ((0, 0), "concerns", "", True),
        ((0, 0, 30), "concerns", "0 of 30", False),
        ((39, 1), "pass", "1 of 40", False),
    ],
)
def test_a_rare_class_is_judged_on_its_own(cracks, verdict, counts, needs_more_tests):
    check = answers.check_classes(metrics_of(*cracks))
    assert check.verdict == verdict
    assert_mentions(check.message, "'crack'", counts)
    assert (check.remedy is None) == (verdict == "pass")
    assert (check.remedy == answers.MORE_IMAGES) == needs_more_tests


@pytest.mark.parametrize("min_recall", [None, 0.9])
def test_a_recall_target_is_advised_only_to_those_without_one(min_recall):
    targets = Targets(positive=min_recall and "crack", min_recall=min_recall)
    check = next(answers.check_answers(metrics_of(0, 9), targets))
    assert ("min_recall" in check.remedy) == (min_recall is None)


def test_many_images_of_two_parts_are_too_little_evidence():
    groups = np.array([""] * 200 + ["one", "other"] * 20)
    assert answers.check_classes(metrics_of(40, 0, groups=groups)).verdict == "concerns"


def test_a_small_group_that_is_always_wrong_is_named():
    groups = np.array(["a", "b"] * 110 + ["odd"] * 6)
    (check,) = answers.check_groups(metrics_of(20, 6, groups=groups))
    assert check.verdict == "concerns"
    assert_mentions(check.message, "'odd'", "0 of 6")


@pytest.mark.parametrize(("temperature", "verdict"), [(0.1, "concerns"), (0.8, "pass")])
def test_only_confidence_that_claims_too_much_is_a_concern(temperature, verdict):
    scores, labels = answered(20, 20)
    assert measured(scores, labels, CLASSES, temperature).calibration_error > 0.05
    decision = SingleLabel(classes=CLASSES, temperature=temperature)
    check = check_confidence(decision, Outputs(scores, np.ones(240)), labels, None)
    assert check.verdict == verdict


@pytest.mark.parametrize(
    ("answer", "familiarity", "verdict"), [(1, 1, "concerns"), (1, 0, "pass"), (2, 1, "pass")]
)
def test_confidence_is_judged_where_the_model_claims_it(answer, familiarity, verdict):
    """Ten defects get the wrong name, surely: as familiar, as unfamiliar, or as `unusual`."""
    decision = Anomaly(
        classes=(*CLASSES, "unusual"),
        targets=Targets(normal="good", false_alarms=0.05),
        abstention=Abstention(min_familiarity=0.5),
        temperature=0.1,
    )
    labels, given = (np.repeat([0, label], [40, 10]) for label in (3 - answer, answer))
    outputs = Outputs(np.eye(3)[given], np.repeat([1.0, familiarity], [40, 10]))
    check = check_confidence(decision, outputs, labels, None)
    assert (check.verdict, "10 defects" in check.message) == (verdict, verdict == "concerns")
    if verdict == "pass":  # Its figure leaves ten out, so it also gives that of `evaluate`.
        of_all = decision.metrics(outputs, labels).calibration_error
        assert_mentions(check.message, "10 ", percent(of_all))


def test_good_parts_decide_the_work_left_to_a_person():
    many_defects_unsure = metrics_of(100, 0, 90)
    assert answers.check_handing_over(many_defects_unsure).verdict == "concerns"
    assert answers.check_handing_over(many_defects_unsure, "good").verdict == "pass"
    assert answers.check_handing_over(metrics_of(200, 0, 210), "good").verdict == "concerns"
    few_of_all = metrics_of(20, 0, 5)  # The smaller class stands for the good parts.
    assert answers.check_handing_over(few_of_all).verdict == "pass"
    assert answers.check_handing_over(few_of_all, "crack").verdict == "concerns"


def test_a_weak_doubt_among_the_tested_labels_gives_no_negative_count():
    data = MagicMock(unseen_split="train", unseen=range(100))
    check = check_labels([DoubtfulLabel("a.png", "train", "good", "crack", 0.6)], data)
    assert re.findall(r"-?\d+", check.message) == ["1", "100"]


def test_the_summary_gives_the_bad_news_first():
    metrics = metrics_of(0, 9, 11)
    checks = [answers.check_handing_over(metrics), check_warnings([Notice("odd", "Odd.")])]
    failed = answers.check_classes(metrics)
    words = summary(worst_first(*checks, failed), metrics)
    assert words.startswith(f"{OPENINGS['fail']} {failed.message}")
    assert re.findall(r"\d+", words)[-4:] == ["220", "200", "9", "11"]
    titles = [check.title.lower() for check in (failed, *checks)]
    assert sorted(titles, key=words.index) == titles
    assert_mentions(summary(checks, metrics), *titles[1:])


@pytest.mark.parametrize(
    ("cracks", "verdict"),
    [((50, 1, 9), "pass"), ((50, 4), "concerns"), ((5, 0), "concerns"), ((40, 10), "fail")],
)
def test_a_promised_recall_is_tested(cracks, verdict):
    scores, labels = answered(*cracks)
    targets = Targets(positive="crack", min_recall=0.95)
    decision = SingleLabel(classes=CLASSES, targets=targets, abstention=RULE)
    (check,) = check_targets(decision, Outputs(scores, np.ones(len(labels))), labels, None)
    assert (check.name, check.verdict) == ("min_recall", verdict)
