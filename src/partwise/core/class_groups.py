"""Dividing many classes into groups, so that work on every image and every part grows linearly.

A statistic of one class against the rest needs that class's images, and only a sample of the rest.
"""

import math

from torch import Tensor

MOST_CLASSES = 100  # in one group


def group_of(labels: Tensor, classes: int) -> Tensor:
    """Neighbours by name are often alike, so a group takes its classes from the whole list."""
    return labels % math.ceil(classes / MOST_CLASSES)
