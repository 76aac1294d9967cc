"""The boxes that contribute most to each label that an image gets."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from partwise.core.classifier import Classifier, Region, Terms, best_two
from partwise.core.examples import Examples
from partwise.decision.base import Decision

LARGEST_LOCAL_BOX = 0.5  # Of the image's area. A random box so large would hide the evidence too.


class Boxed(NamedTuple):
    """One label of one image, and its distinct boxes, the strongest first."""

    row: int
    label: int
    rival: int
    scores: np.ndarray  # C
    regions: list[Region]
    in_tiles: Sequence[tuple[int, Region]] = ()  # the same, as `Examples.in_tile` gives them


@torch.no_grad()
def top_boxes(classifier: Classifier, decision: Decision, examples: Examples) -> Iterator[Boxed]:
    choose = partial(best_two, against=decision.normal)
    for batch in examples.chunks(16):
        terms = classifier.explain(batch.read(), choose, torch.float64)
        scores, rivals = terms.scores.numpy(), choose(terms.scores)[1].tolist()
        for index, label in np.argwhere(decision.answers(scores)).tolist():
            shares = terms.contributions[index]  # With several labels, a row for each.
            boxes = _boxes(terms, index, shares[label] if shares.ndim == 2 else shares)
            row = int(batch.rows[index])
            boxes = [box for box in boxes if area(batch.in_image(row, box)) <= LARGEST_LOCAL_BOX]
            regions = [batch.in_image(row, box) for box in boxes]
            in_tiles = [batch.in_tile(row, box) for box in boxes]
            yield Boxed(row, label, rivals[index], scores[index], regions, in_tiles)


def _boxes(terms: Terms, index: int, shares: Tensor) -> list[Region]:
    order = shares.argsort(descending=True, stable=True)[: int((shares > 0).sum())]
    regions = [] if terms.regions is None else terms.regions[index, order].tolist()
    return list(dict.fromkeys(tuple(box) for box in regions if area(box) > 0))


def area(region: Region) -> float:
    return (region[2] - region[0]) * (region[3] - region[1])
