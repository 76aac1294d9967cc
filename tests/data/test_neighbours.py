import numpy as np
import pytest
from scipy.spatial.distance import cdist

from partwise.data.duplicates import close_pairs


@pytest.mark.parametrize("count", [2, 3, 5, 128])
def test_few_points_get_their_exact_neighbours(count):
    points = np.random.default_rng(0).normal(size=(count, 3)).astype(np.float32)
    distances = cdist(points, points)
    nearest = distances.argsort(axis=1)[:, 1:5]
    expected = [[a, b] for a in range(count) for b in nearest[a] if distances[a, b] < 1.5]
    assert sorted(close_pairs(points, 1.5, 4).tolist()) == sorted(expected)


def test_close_pairs_are_found_among_many():
    generator = np.random.default_rng(0)
    points = generator.normal(size=(2000, 15)).astype(np.float32)
    twins = points + generator.normal(scale=0.1, size=points.shape).astype(np.float32)
    pairs = close_pairs(np.concatenate([points, twins]), 0.8, 4)
    assert sorted(pairs.tolist()) == [[row, (row + 2000) % 4000] for row in range(4000)]


def test_identical_points_get_different_neighbours():
    pairs = close_pairs(np.ones((1000, 15), np.float32), 1, 4)
    assert len({(a, b) for a, b in pairs.tolist() if a != b}) == len(pairs) == 4000
