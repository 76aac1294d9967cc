from unittest.mock import MagicMock

import numpy as np
import pytest
from support import measured

from partwise.analysis.audit.checks import answers
from partwise.analysis.audit.checks.confidence import check_confidence
from partwise.analysis.audit.checks.data import check_labels, check_warnings
from partwise.analysis.audit.checks.promises import check_promises
from partwise.analysis.audit.checks.verdict import summary, worst_first
from partwise.analysis.audit.results import DoubtfulLabel
from partwise.core.notices import Notice
from partwise.core.outputs import Outputs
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
    ("cracks", "verdict", "words"),
    [
        ((0, 9), "fail", "missed 9 of 9 'crack'"),
        ((7, 15), "fail", "missed 15 of 22 'crack'"),
        ((18, 4), "concerns", "missed 4 of 22 'crack'"),
        ((3, 0), "concerns", "too few separate images to judge 'crack' (missed on 0 of 3)"),
        ((0, 0), "concerns", "'crack' (no image)"),
        ((0, 0, 30), "concerns", "mostly wrong for 'crack' (right on 0 of 30)"),
        ((39, 1), "pass", "missed 1 of 40 'crack'"),
    ],
)
def test_a_rare_class_is_judged_on_its_own(cracks, verdict, words):
    check = answers.check_classes(metrics_of(*cracks))
    assert check.verdict == verdict
    assert words in check.message
    assert (check.remedy is None) == (verdict == "pass")


def test_many_images_of_two_parts_are_too_little_evidence():
    groups = np.array([""] * 200 + ["one", "other"] * 20)
    assert answers.check_classes(metrics_of(40, 0, groups=groups)).verdict == "concerns"


def test_a_small_group_that_is_always_wrong_is_named():
    groups = np.array(["a", "b"] * 110 + ["odd"] * 6)
    (check,) = answers.check_groups(metrics_of(20, 6, groups=groups))
    assert check.verdict == "concerns"
    assert "'odd' (right on 0 of 6)" in check.message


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
    assert check.message.endswith("1 of the 100 tested labels.")


def test_the_summary_gives_the_bad_news_first():
    metrics = metrics_of(0, 9, 11)
    checks = [answers.check_handing_over(metrics), check_warnings([Notice("odd", "Odd.")])]
    words = summary(worst_first(*checks, answers.check_classes(metrics)), metrics)
    assert words.startswith("Do not put this model into use as it is. It missed 9 of 20 'crack'.")
    assert "200 right and 9 wrong, and handed 11 to a person" in words
    assert "It fails 1 check: misses in each class." in words
    for text in (words, summary(checks, metrics)):
        assert "concerns in 2 checks: work left to a person; other warnings." in text


@pytest.mark.parametrize(
    ("cracks", "verdict"),
    [((50, 1, 9), "pass"), ((50, 4), "concerns"), ((5, 0), "concerns"), ((40, 10), "fail")],
)
def test_a_promised_recall_is_tested(cracks, verdict):
    scores, labels = answered(*cracks)
    targets = Targets(positive="crack", min_recall=0.95)
    decision = SingleLabel(classes=CLASSES, targets=targets, abstention=RULE)
    (check,) = check_promises(decision, Outputs(scores, np.ones(len(labels))), labels, None)
    assert (check.name, check.verdict) == ("min_recall", verdict)
