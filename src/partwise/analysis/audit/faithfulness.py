"""Whether an explanation's boxes carry the decision: hide them, and see how far the gap falls."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from partwise.analysis.audit.boxes import Boxed, area
from partwise.analysis.audit.filling import Fill
from partwise.analysis.audit.results import Faithfulness
from partwise.core.classifier import Region
from partwise.core.console import track
from partwise.core.examples import Examples
from partwise.decision.base import Decision

LEAST_DROP = 0.1
LEAST_RATIO = 4.0
# Each image costs two passes of the backbone.
IMAGES, MOST_IMAGES = 100, 250
FEWEST_PER_CLASS, MOST_PER_CLASS = 5, 20

Rescore = Callable[[Examples, np.ndarray, Tensor], Tensor]  # as `TorchEngine.scores_with`


class Occlusion(NamedTuple):
    """One image's gap: as it is, with its top boxes hidden, and with random ones hidden."""

    boxed: Boxed
    whole: float
    without_evidence: float
    without_random: float

    @property
    def drop(self) -> float:
        return _drop(self.whole, self.without_evidence)

    @property
    def passed(self) -> bool:
        return _passes(self.drop, _drop(self.whole, self.without_random))


def sample_by_label(images: Sequence[Boxed]) -> list[Boxed]:
    """A stratified sample, so that a rare defect is tested as often as good parts are."""
    by_label = defaultdict(list)
    for index in torch.randperm(len(images)).tolist():
        if images[index].regions:
            by_label[images[index].counts_as].append(images[index])
    each = _tests_per_class(len(by_label))
    turns = zip_longest(*(of_label[:each] for of_label in by_label.values()))
    return list(filter(None, chain.from_iterable(turns)))[:MOST_IMAGES]


def _tests_per_class(classes: int) -> int:
    return int(np.clip(IMAGES // max(1, classes), FEWEST_PER_CLASS, MOST_PER_CLASS))


@torch.no_grad()
def hide_boxes(
    score: Rescore, examples: Examples, images: Collection[Boxed], decision: Decision, fill: Fill
) -> list[Occlusion]:
    """In a large image, each random box lies in the tile of a real one."""
    found, counts = [], Counter(boxed.counts_as for boxed in images)
    for boxed in track(images, "Hiding evidence", len(images)):
        rows = np.unique([row for row, _ in boxed.in_tiles])
        # Among a few images, one random box that lands on the object would decide the test.
        draws = max(
            1, _tests_per_class(len(counts)) // max(FEWEST_PER_CLASS, counts[boxed.counts_as])
        )
        hidden = examples.pixels[rows].repeat(1 + draws, 1, 1, 1, 1)
        for at, row in enumerate(rows):
            regions = [region for tile, region in boxed.in_tiles if tile == row]
            hidden[0, at] = fill(hidden[0, at], regions, row)
            for version in hidden[1:]:
                version[at] = fill(version[at], map(_at_random_place, regions), row)
        scores = score(examples[examples.rows == boxed.row], rows, hidden)
        versions = np.vstack([boxed.scores, scores.numpy()])
        gaps = decision.gaps(versions, boxed.label, boxed.rival)
        found.append(Occlusion(boxed, float(gaps[0]), float(gaps[1]), float(gaps[2:].mean())))
    return found


def measure_faithfulness(
    occlusions: Sequence[Occlusion], classes: Sequence[str], unjudged: Collection[str] = ()
) -> Faithfulness:
    """The `unjudged` classes have nothing to point at, so their boxes can't fail."""
    per_class = {}
    for label, name in enumerate(classes):
        if of_class := [test for test in occlusions if test.boxed.counts_as == label]:
            figures = _figures(of_class)
            per_class[name] = replace(figures, passed=None) if name in unjudged else figures
    judged = [test for test in occlusions if classes[test.boxed.counts_as] not in unjudged]
    return replace(_figures(judged), per_class=per_class)


def _figures(occlusions: Sequence[Occlusion]) -> Faithfulness:
    if not occlusions:
        return Faithfulness(0, None, None, None, None)
    whole, *lowered = np.mean([test[1:] for test in occlusions], axis=0).tolist()
    evidence, chance = (_drop(whole, gap) for gap in lowered)
    sides = [area(region) ** 0.5 for test in occlusions for region in test.boxed.regions]
    passed = _passes(evidence, chance)
    return Faithfulness(len(occlusions), evidence, chance, float(np.mean(sides)), passed)


def _passes(evidence_drop: float, random_drop: float) -> bool:
    return evidence_drop >= max(LEAST_DROP, LEAST_RATIO * random_drop)


def _drop(whole: float, lowered: float) -> float:
    return 1 - lowered / whole if whole else 0.0


def _at_random_place(region: Region) -> Region:
    width, height = region[2] - region[0], region[3] - region[1]
    left, top = (torch.rand(2) * torch.tensor([1 - width, 1 - height])).tolist()
    return left, top, left + width, top + height
