"""Concepts shown by real images."""

import numpy as np

from partwise.report.traversals import STEPS, traversals
from partwise.store.gallery import nearest_first


def test_a_row_differs_mainly_in_its_concept_within_the_class_that_varies():
    concepts, labels = np.random.default_rng(0).normal(size=(2000, 3)), np.arange(2000) % 2
    concepts[labels == 0, 0] /= 10
    rows = list(traversals(concepts, labels))
    assert [row.label for row in rows if row.concept == 0] == [1]
    assert sorted(row.label for row in rows if row.concept == 1) == [0, 1]
    for concept, label, positions in rows:
        assert len(set(positions)) == STEPS
        assert set(labels[positions]) == {label}
        ranges = np.ptp(concepts[positions], axis=0)
        assert ranges[concept] > 2 * np.delete(ranges, concept).max()
        assert (np.diff(concepts[positions, concept]) > 0).all()


def test_a_class_of_two_images_has_a_row_of_two():
    rows = traversals(np.array([[0.0], [1.0], [5.0]]), np.array([0, 0, 1]))
    assert [row.positions for row in rows] == [[0, 1]]


def test_the_moved_concept_counts_most():
    concepts, wanted = np.array([[0.5, 0.0], [1.0, 0.8]]), np.array([1.0, 0.0])
    assert [nearest_first(concepts, wanted, moved)[0] for moved in (None, 0)] == [0, 1]
