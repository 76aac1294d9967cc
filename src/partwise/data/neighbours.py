"""Near neighbours from a forest of random projection trees, at a fixed cost for each point.

An exact search compares nearly every pair once the points crowd together, as the frames of a fixed
camera do. Here a point meets only the others in its leaf of each tree. A cut seldom passes between
two points that are much closer than the rest, and seldom does so in every tree.
"""

from collections.abc import Iterator

import numpy as np

_TREES = 8
_LEAF_SIZE = 128


def close_pairs(points: np.ndarray, radius: float, most: int) -> np.ndarray:
    """Pairs of rows (P × 2) that link each point to up to `most` near ones within `radius`."""
    nearest = np.full((len(points), most), -1, np.int32)
    distances = np.full((len(points), most), np.inf, np.float32)
    generator = np.random.default_rng(0)
    for _ in range(_TREES if len(points) > _LEAF_SIZE else 1):
        for leaf in _leaves(points, np.arange(len(points)), generator):
            squares = _squared_distances(points[leaf])
            bounds = np.minimum(distances[leaf].max(axis=1), radius**2)
            places = np.flatnonzero(squares.min(axis=1) < bounds)
            if len(places):
                rows = leaf[places]
                nearest[rows], distances[rows] = _merged(
                    nearest[rows], distances[rows], leaf, squares[places]
                )
    rows, rank = np.nonzero(distances < radius**2)
    return np.column_stack([rows, nearest[rows, rank]])


def _leaves(
    points: np.ndarray, rows: np.ndarray, generator: np.random.Generator
) -> Iterator[np.ndarray]:
    if len(rows) <= _LEAF_SIZE:
        yield rows
        return
    # Project on the line through two random points, which follows the spread of the data.
    first, second = points[generator.choice(rows, 2, replace=False)]
    cut = max(len(rows) // _LEAF_SIZE // 2, 1) * _LEAF_SIZE
    order = np.argpartition(points.take(rows, axis=0) @ (first - second), cut)
    for half in (order[:cut], order[cut:]):
        yield from _leaves(points, rows[half], generator)


def _squared_distances(points: np.ndarray) -> np.ndarray:
    """Between all pairs, with infinity between a point and itself."""
    centred = points - points.mean(axis=0)  # Keeps float32's digits for the differences.
    norms = np.square(centred).sum(axis=1)
    squares = norms[:, None] + norms - 2 * centred @ centred.T
    np.fill_diagonal(squares, np.inf)
    return np.asarray(squares)


def _merged(
    known: np.ndarray, known_squares: np.ndarray, leaf: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The nearest of the known neighbours and the leaf's points, and their squared distances."""
    most = known.shape[1]
    best = np.argpartition(squares, min(most, len(leaf) - 1), axis=1)[:, :most]
    new, new_squares = leaf[best], np.take_along_axis(squares, best, axis=1)
    new_squares[(new[:, :, None] == known[:, None]).any(axis=2)] = np.inf
    both, both_squares = np.hstack([known, new]), np.hstack([known_squares, new_squares])
    kept = np.argsort(both_squares, axis=1)[:, :most]
    return np.take_along_axis(both, kept, axis=1), np.take_along_axis(both_squares, kept, axis=1)
