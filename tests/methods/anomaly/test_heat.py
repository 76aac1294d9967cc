import numpy as np
import torch

from partwise.methods.anomaly.heat import defect_heat
from partwise.methods.anomaly.network import Scoring

GOOD, CRACK, DENT, UNUSUAL = range(4)
# A name takes a lead of 0.4, or a detection of 0.7.
SCORING = Scoring.of(np.array([0, 1, 1, 1]), np.array([0, 0, 0, 0.1]), (0, 0.2), weight=0.5)


def evidence(crack=0.9):
    """A crack at the left, a dent in the middle, and something unknown at the right."""
    novel, presence = torch.zeros(1, 1, 9), torch.zeros(1, 3, 1, 9)
    presence[0, GOOD], presence[0, CRACK, 0, 0], presence[0, DENT, 0, 4] = 1, crack, 0.8
    novel[0, 0, 8], presence[0, CRACK, 0, 8] = 0.7, 0.7 * crack
    return novel, presence


def test_each_place_gets_the_class_that_responds_there():
    heat, labels = defect_heat(*evidence(), SCORING, torch.tensor([CRACK]))
    assert heat[0, 0].nonzero().flatten().tolist() == [0, 4, 8]
    assert labels[0, 0, ::4].tolist() == [CRACK, DENT, UNUSUAL]


def test_a_label_from_faint_components_is_still_that_of_some_place():
    _, labels = defect_heat(*evidence(crack=0.3), SCORING, torch.tensor([CRACK]))
    assert labels[0, 0, ::4].tolist() == [CRACK, DENT, UNUSUAL]


def test_an_unusual_image_has_no_named_defect():
    _, labels = defect_heat(*evidence(), SCORING, torch.tensor([UNUSUAL]))
    assert (labels == UNUSUAL).all()


def test_without_a_normal_class_only_the_positive_one_has_heat():
    scoring = Scoring.of(np.eye(3)[DENT], np.zeros(3), (0, 0), weight=0)
    heat, labels = defect_heat(None, evidence()[1], scoring, torch.tensor([DENT]))
    assert heat[0, 0].nonzero().flatten().tolist() == [4]
    assert (labels == DENT).all()
