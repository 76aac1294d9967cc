"""Whether two models differ by more than chance, on images that may come in groups."""

import numpy as np
from scipy.stats import binom


def paired_p_value(gains: np.ndarray, groups: np.ndarray) -> float:
    """`gains` are 1 for a fixed image, −1 for a broken one, and else 0. `groups` are numbers.

    If the models were equally good, each group's total would be as likely to have the other sign.
    This is the exact two-sided chance of a sum as large; without groups, McNemar's test.
    """
    totals = np.abs(np.bincount(groups, gains)).astype(int)
    chances = np.ones(1)  # of each sum of the totals whose sign comes up positive
    for size, count in zip(*np.unique(totals[totals > 0], return_counts=True), strict=True):
        own = np.zeros(size * count + 1)
        own[::size] = binom.pmf(np.arange(count + 1), count, 0.5)
        chances = np.convolve(chances, own)
    sums = 2 * np.arange(len(chances)) - totals.sum()
    return min(1.0, float(chances[np.abs(sums) >= abs(gains.sum())].sum()))
