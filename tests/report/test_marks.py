from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partwise import Evidence
from partwise.report.marks import lay_out


def overlap(first, second):
    return (np.maximum(first[:2], second[:2]) < np.minimum(first[2:], second[2:])).all()


def boxed(boxes, first=0):
    return [Evidence(first + at, "", "present", 1, 1, box) for at, box in enumerate(boxes)]


@st.composite
def images(draw):
    size = draw(st.tuples(*[st.sampled_from([2, 28, 300, 9000])] * 2))
    x, y = (st.lists(st.integers(0, side), min_size=2, max_size=2, unique=True) for side in size)
    spans = draw(st.lists(st.tuples(x.map(sorted), y.map(sorted)), min_size=1, max_size=10))
    return size, [(x[0], y[0], x[1], y[1]) for x, y in (spans * 10)[:10]]


@settings(max_examples=20)
@given(images(), st.sampled_from([0, 95, 9990]))
def test_labels_stay_apart_and_in_the_frame(image, first):
    size, boxes = image
    layout = lay_out(size, boxed(boxes, first))
    labels = np.array([mark.label for mark in layout.marks])
    assert len(labels) == 10
    assert not any(overlap(*pair) for pair in combinations(labels, 2))
    assert labels.min() >= 0
    assert (labels[:, 2:] <= (layout.width + 0.01, layout.height + 0.01)).all()


@pytest.mark.parametrize("box", [(0, 0, 20, 20), (40, 40, 60, 60), (0, 0, 100, 100)])
def test_a_label_touches_its_box_and_hides_none_of_it(box):
    (mark,) = lay_out((100, 100), boxed([box])).marks
    assert not overlap(mark.label, mark.box)
    assert mark.leader[:2] == pytest.approx(mark.leader[2:])


def test_only_a_box_on_a_stronger_one_of_its_colour_is_piled():
    boxes = [(0, 0, 40, 40), (5, 5, 45, 45), (20, 5, 60, 45), (10, 10, 20, 20)]
    against = Evidence(4, "", "present", 1, -1, boxes[0])
    marks = lay_out((100, 100), [*boxed(boxes), against]).marks
    assert [mark.item.id for mark in marks if mark.is_piled] == [1]
