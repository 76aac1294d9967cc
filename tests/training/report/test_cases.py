import numpy as np

from partwise.decision.anomaly import Anomaly
from partwise.decision.multi_label import MultiLabel
from partwise.decision.single_label import SingleLabel
from partwise.decision.targets import Targets
from partwise.training.report.cases import Cases

CRACK, GOOD, UNUSUAL = range(3)
INSPECTION = Anomaly(classes=("crack", "good", "unusual"), targets=Targets(normal="good"))


def places(cases):
    return [case.position for case in cases]


def sorted_out(decision, *images):
    """Each image is its label, its scores, and whether it is handed over."""
    labels, scores, handed_over = map(np.array, zip(*images, strict=True))
    handed_over = np.broadcast_to(handed_over.reshape(len(labels), -1), scores.shape)
    return Cases.of(decision, scores, labels, handed_over)


def test_a_missed_defect_comes_before_any_number_of_worse_guesses():
    cases = sorted_out(
        INSPECTION,
        *[(GOOD, (0.9, 0.1, 0.0), False)] * 7,
        (CRACK, (0.0, 0.9, 0.0), True),
        (CRACK, (0.4, 0.5, 0.0), False),
        (UNUSUAL, (0.0, 0.6, 0.3), False),
        (CRACK, (0.6, 0.5, 0.0), True),
        (GOOD, (0.5, 0.6, 0.0), True),
        (CRACK, (0.1, 0.2, 0.9), False),
        (CRACK, (0.6, 0.5, 0.0), False),
    )
    assert places(cases.mistakes) == [9, 8, *range(7), 7]
    assert [(case.truth, case.answer, case.rival) for case in cases.missed] == [
        ("unusual", "good", UNUSUAL),
        ("crack", "good", CRACK),
    ]
    assert places(cases.wrong) == list(range(7))
    assert (places(cases.bad_handed_over), places(cases.others_handed_over)) == ([7, 10], [11])
    assert places(cases.found) == [13, 12]
    assert cases.found[1].confidence is None
    assert places(cases.good) == [11, *range(7)]


def test_mistakes_go_by_their_confidence_and_not_by_how_far_the_truth_lost():
    cases = sorted_out(
        SingleLabel(classes=("ant", "bee", "fly")),
        (0, (0.0, 0.9, 0.89), False),
        (0, (0.4, 0.8, 0.1), False),
        (1, (0.4, 0.8, 0.1), False),
    )
    assert places(cases.wrong) == places(cases.mistakes) == [1, 0]


def test_a_label_is_missed_although_another_of_its_image_is_handed_over():
    fitted = {"thresholds": (0.5, 0.5), "temperatures": (0.1, 0.1), "offsets": (0.0, 0.0)}
    cases = sorted_out(
        MultiLabel(classes=("dent", "rust"), **fitted),
        ((False, False), (0.99, 0.1), (False, False)),
        ((False, True), (0.51, 0.3), (True, False)),
        ((True, False), (0.51, 0.1), (True, False)),
    )
    assert [(case.position, case.rival) for case in cases.mistakes] == [(1, 1), (0, 0)]
    assert (places(cases.missed), places(cases.bad_handed_over)) == ([1], [2])
