"""The boxes that speak most for each image's label."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.classifier import Classifier, Region, Terms, best_two
from partwise.core.examples import Examples
from partwise.decision.multi_label import Labelling

LARGEST_LOCAL_BOX = 0.5  # Of the image's area. A random box so large would hide the evidence too.


class Boxed(NamedTuple):
    """An image's row and scores, and its boxes: each once, and the strongest first."""

    row: int
    scores: Tensor
    regions: list[Region]

    @property
    def label(self) -> int:
        return int(self.scores.argmax())


@torch.no_grad()
def top_boxes(
    classifier: Classifier, examples: Examples, against: int | None = None
) -> Iterator[Boxed]:
    choose = partial(best_two, against=against)
    for batch in examples.chunks(16):
        terms = classifier.explain(batch.read(), choose, torch.float64)
        for index, shares in enumerate(terms.contributions):
            yield Boxed(int(batch.rows[index]), terms.scores[index], _boxes(terms, index, shares))


@torch.no_grad()
def label_boxes(classifier: Classifier, examples: Examples, rule: Labelling) -> Iterator[Boxed]:
    """One for each of several labels that is given, whose only rival is its threshold."""
    for batch in examples.chunks(16):
        terms = classifier.explain(batch.read(), best_two, torch.float64)
        margins = rule.margins(terms.scores, torch)
        for index, label in (margins >= 0).nonzero().tolist():
            alone = margins[index].where(torch.arange(margins.shape[1]) == label, -torch.inf)
            boxes = _boxes(terms, index, terms.contributions[index, label])
            yield Boxed(int(batch.rows[index]), with_threshold(alone), boxes)


def with_threshold(margins: Tensor) -> Tensor:
    """As one more class, the last."""
    return F.pad(margins, (0, 1))


def _boxes(terms: Terms, index: int, shares: Tensor) -> list[Region]:
    order = shares.argsort(descending=True, stable=True)[: int((shares > 0).sum())]
    regions = [] if terms.regions is None else terms.regions[index, order].tolist()
    return list(dict.fromkeys(tuple(one) for one in regions if 0 < area(one) <= LARGEST_LOCAL_BOX))


def area(region: Region) -> float:
    return (region[2] - region[0]) * (region[3] - region[1])
