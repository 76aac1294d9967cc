"""Finding copies of one picture: exact ones by hash, resized or re-encoded ones by thumbnail."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat

import numpy as np

from partwise.core.files import spilled
from partwise.data.fine_detail import share_detail
from partwise.data.picture import LUMA, Picture

SIDE = 16
# Differences between two thumbnails, in units of their contrast (their standard deviation).
TYPICAL_DIFFERENCE = 0.035
LARGEST_DIFFERENCE = 0.15
TONE_DIFFERENCE = 0.1
# More near-identical pictures than this are a fixed camera's view, not copies of one file.
MOST_COPIES = 10
# From this mean correlation with all thumbnails, a picture shows the view that the others show.
SAME_VIEW = 0.6

_NEIGHBOURS = 4
_STEPS_PER_CONTRAST = 2000  # A standardised value is under SIDE, so this fits int16.
_ROWS_AT_ONCE = 4000

_TREES = 8
_LEAF_SIZE = 128


def digest(picture: Picture) -> bytes:
    pixels = picture.pixels
    content = hashlib.sha256(f"{pixels.shape} {pixels.dtype.str} {picture.windowed}".encode())
    content.update(pixels.data)
    return content.digest()[:16]


def image_keys(digests: np.ndarray) -> np.ndarray:
    """From N × 16 bytes, the numbers by which a model remembers images."""
    return np.ascontiguousarray(digests[:, :8]).view("<i8")[:, 0]


class Thumbnails:
    """Each picture's standardised grey thumbnail, and its tone (mean RGB and contrast)."""

    def __init__(self, count: int) -> None:
        blanks = repeat(np.zeros((SIDE, SIDE), np.int16).tobytes(), count)
        self.patterns = spilled(blanks).view(np.int16).reshape(count, SIDE, SIDE)
        self.tones = np.zeros((count, 4))

    def add(self, rows: list[int], pixels: np.ndarray) -> None:
        """Record B × H × W × C pixels. Tiny or flat pictures get no contrast, and match nothing."""
        count, height, width, channels = pixels.shape
        if min(height, width) < SIDE:
            return
        lines = _averaging(height) @ pixels.reshape(count, height, -1).astype(np.float32)
        small = lines.reshape(count, SIDE, width, channels).swapaxes(2, 3) @ _averaging(width).T
        small = small.swapaxes(2, 3) / np.float64(257 if pixels.dtype == np.uint16 else 1)
        grey = small @ LUMA if channels == 3 else small[..., 0]
        mean, contrast = grey.mean((1, 2), keepdims=True), grey.std((1, 2), keepdims=True)
        contrast[contrast <= 1e-4 * abs(mean)] = 0
        pattern = (grey - mean) / np.where(contrast, contrast, np.inf)
        self.patterns[rows] = np.rint(pattern * _STEPS_PER_CONTRAST)
        self.tones[rows, :3] = small.mean((1, 2))
        self.tones[rows, 3] = contrast.ravel()

    def near_pairs(self, rows: np.ndarray) -> np.ndarray:
        """Pairs (P × 2) among `rows` that look the same."""
        batches = self._candidates(rows[self.tones[rows, 3] > 0])
        found = [pairs[self._look_the_same(*pairs.T)] for pairs in batches]
        return np.concatenate([np.zeros((0, 2), np.int64), *found])

    def show_the_usual_view(self, rows: np.ndarray) -> np.ndarray:
        """Whether each is laid out like most pictures, so that it may match one by chance."""
        usual = self.patterns.mean(axis=0) / (SIDE * _STEPS_PER_CONTRAST) ** 2
        return np.asarray(np.einsum("nij,ij->n", self.patterns[rows], usual) >= SAME_VIEW)

    def _candidates(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Each picture's few nearest neighbours by its lowest spatial frequencies.

        Dropping frequencies only brings pictures closer, so the search radius loses no true pair.
        """
        from scipy.fft import dct

        if len(rows) < 2:
            return
        basis = dct(np.eye(SIDE, dtype=np.float32), norm="ortho", axis=0)[:4]
        spectra = (basis @ self.patterns[batch] @ basis.T for batch in _batches(rows))
        parts = (batch.reshape(-1, 16)[:, 1:].astype(np.float32).tobytes() for batch in spectra)
        coarse = spilled(parts).view(np.float32)
        radius = TYPICAL_DIFFERENCE * SIDE * _STEPS_PER_CONTRAST
        yield from _batches(rows[close_pairs(coarse.reshape(len(rows), -1), radius, _NEIGHBOURS)])

    def _look_the_same(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        difference = self.patterns[first].astype(np.float32) - self.patterns[second]
        difference = abs(difference) / _STEPS_PER_CONTRAST
        tone = abs(self.tones[first] - self.tones[second]).max(axis=1) / self.tones[first, 3]
        return np.asarray(
            (np.sqrt(np.square(difference).mean((1, 2))) < TYPICAL_DIFFERENCE)
            # One small defect makes a different picture, however alike the rest is.
            & (difference.max((1, 2), initial=0) < LARGEST_DIFFERENCE)
            & (tone < TONE_DIFFERENCE)
        )


@dataclass(frozen=True)
class Copies:
    """Images with the same number in `exact`, or in `near`, are copies of one another."""

    exact: np.ndarray
    near: np.ndarray
    look_alikes: np.ndarray
    """Rows with more than MOST_COPIES near matches. They don't count as copies."""


def find_copies(
    digests: np.ndarray,
    thumbnails: Thumbnails,
    readable: np.ndarray,
    read: Callable[[int], Picture],
) -> Copies:
    """`read` decodes a row again, for the few matches that thumbnails can't settle."""
    rows = np.arange(len(digests))
    exact = rows.copy()
    exact[readable] = rows[readable][first_equal(digests[readable].view("V16").ravel())]
    originals = rows[readable & (exact == rows)]
    pairs = thumbnails.near_pairs(originals)
    component = connected(len(digests), pairs)
    crowded = np.bincount(component)[component] > MOST_COPIES
    pairs = np.unique(np.sort(pairs[~crowded[pairs[:, 0]]]), axis=0)
    is_copy = ~thumbnails.show_the_usual_view(pairs[:, 0])
    is_copy[~is_copy] = [share_detail(*map(read, pair)) for pair in pairs[~is_copy].tolist()]
    near = connected(len(digests), pairs[is_copy])
    return Copies(exact, near[exact], np.flatnonzero(crowded[exact]))


def first_equal(values: np.ndarray) -> np.ndarray:
    """For each value, the index where it first occurs."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return np.asarray(first[inverse])


def connected(count: int, pairs: np.ndarray) -> np.ndarray:
    """The connected component of each of `count` items, in the graph whose edges are `pairs`."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(count, count))
    return np.asarray(csgraph.connected_components(links, directed=False)[1], np.int64)


def _batches(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))


@lru_cache(maxsize=64)
def _averaging(length: int) -> np.ndarray:
    """SIDE × length: each pixel's share in each cell, exact so that resized copies agree."""
    edges = np.linspace(0, length, SIDE + 1)[:, None]
    covered = np.clip(edges - np.arange(length), 0, 1)
    return np.asarray(np.diff(covered, axis=0) * SIDE / length, np.float32)


def close_pairs(points: np.ndarray, radius: float, most: int) -> np.ndarray:
    """Pairs of rows (P × 2) that link each point to up to `most` near ones within `radius`.

    An exact search compares nearly every pair once the points crowd together, as the frames of a
    fixed camera do. Here a point meets only the others in its leaf of each random projection tree.
    A cut seldom separates two points that are much closer than the rest, let alone in every tree.
    """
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
                merged = _merged(nearest[rows], distances[rows], leaf, squares[places])
                nearest[rows], distances[rows] = merged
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
