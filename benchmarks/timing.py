"""Speed as a ratio: the sides take turns, so that a machine's changing pace hits both."""

import time
from statistics import median

import numpy as np


def take_turns(rounds, *sides):
    """Each side's seconds in each round."""

    def seconds(side):
        start = time.perf_counter()
        side()
        return time.perf_counter() - start

    return np.array([[seconds(side) for side in sides] for _ in range(rounds)]).T


def show(title, above, below, aim=""):
    ratios = above / below
    print(
        f"{title}: {median(ratios):.2f}x ({ratios.min():.2f} to {ratios.max():.2f} in "
        f"{len(ratios)} rounds; {median(above):.3g} s over {median(below):.3g} s) {aim}",
        flush=True,
    )
