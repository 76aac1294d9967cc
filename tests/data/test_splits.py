import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from partwise.data.splits import assign_folds, hold_out

labels_and_clusters = st.lists(
    st.tuples(st.integers(0, 4), st.integers(0, 12)), min_size=1, max_size=40
).map(lambda rows: np.array(rows).T)

LABELS = np.repeat([0, 1, 2], [500, 100, 10])
SINGLE_PROCESS = np.arange(len(LABELS))


@given(labels_and_clusters, st.floats(0, 1), st.integers(0, 9))
def test_hold_out_keeps_clusters_whole_and_every_class_in_training(data, share, seed):
    labels, clusters = data
    held = hold_out(labels, clusters, share, seed)
    assert not set(clusters[held]) & set(clusters[~held])
    assert set(labels[~held]) == set(labels)


@given(labels_and_clusters, st.integers(2, 5), st.integers(0, 9))
def test_folds_keep_clusters_whole_and_every_class_in_training(data, folds, seed):
    labels, clusters = data
    fold = assign_folds(labels, clusters, folds, seed)
    assert len(set(zip(clusters, fold, strict=True))) == len(set(clusters))
    assert all(set(labels[fold != held]) == set(labels) for held in range(folds))


def test_hold_out_is_stratified_and_seeded():
    held = hold_out(LABELS, SINGLE_PROCESS, 0.2, seed=0)
    assert np.bincount(LABELS[held]).tolist() == [100, 20, 2]
    assert (held == hold_out(LABELS, SINGLE_PROCESS, 0.2, seed=0)).all()
    assert (held != hold_out(LABELS, SINGLE_PROCESS, 0.2, seed=1)).any()


def test_one_huge_cluster_does_not_empty_the_validation_split():
    labels, clusters = np.zeros(100, int), np.maximum(np.arange(100), 79)
    assert {hold_out(labels, clusters, 0.1, seed).sum() for seed in range(20)} == {10}


def test_folds_are_stratified():
    fold = assign_folds(LABELS, SINGLE_PROCESS // 2, 5, seed=0)
    assert [np.bincount(LABELS[fold == k]).tolist() for k in range(5)] == [[100, 20, 2]] * 5


def test_a_class_with_one_cluster_always_trains():
    fold = assign_folds(np.array([0, 0, 1, 1]), np.array([0, 1, 2, 2]), 2, seed=0)
    assert (sorted(fold[:2]), fold[2:].tolist()) == ([0, 1], [-1, -1])
