"""How often something happened, with its interval."""

import numpy as np

from partwise.core.intervals import share_interval
from partwise.core.results import Count


def count(events: np.ndarray, groups: np.ndarray | None = None) -> Count | None:
    if not len(events):
        return None
    return Count(int(events.sum()), float(events.mean()), share_interval(events, groups))
