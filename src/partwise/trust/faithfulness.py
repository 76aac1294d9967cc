"""Whether an explanation's boxes are true claims about pixels."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from partwise.findings import Faithfulness, Pointing
from partwise.method import Reading, Region

BOXES = 3
LEAST_DROP = 0.1
LEAST_RATIO = 4.0
LARGEST_LOCAL_BOX = 0.5  # Of the image's area. A random box so large would hide the evidence too.


def top_regions(reading: Reading) -> list[Region]:
    """The boxes that speak most for the label against the runner-up, each once."""
    label, rival = reading.scores.argsort(descending=True, stable=True)[:2].tolist()
    terms = sorted(reading.terms(label, rival), key=lambda term: -term.contribution)
    regions = (term.region for term in terms if term.region and term.contribution > 0)
    return [region for region in dict.fromkeys(regions) if _area(region) <= LARGEST_LOCAL_BOX]


@torch.no_grad()
def measure_faithfulness(
    score: Callable[[Tensor], Tensor], images: Iterable[tuple[Tensor, Tensor, Sequence[Region]]]
) -> Faithfulness:
    """`images` are pixels, their scores and their boxes, best first. `score` takes pixels."""
    gaps, sides = [], []
    for pixels, scores, regions in images:
        if shown := regions[:BOXES]:
            label, rival = scores.argsort(descending=True, stable=True)[:2]
            hidden = [hide(pixels, shown), hide(pixels, list(map(_elsewhere, shown)))]
            versions = torch.cat([scores[None], score(torch.stack(hidden))])
            gaps.append(versions[:, label] - versions[:, rival])
            sides += [_area(region) ** 0.5 for region in shown]
    if not gaps:
        return Faithfulness(0, None, None, None, None)
    whole, *lowered = torch.stack(gaps).mean(0).tolist()
    evidence, chance = (1 - gap / whole if whole else 0.0 for gap in lowered)
    passed = evidence >= max(LEAST_DROP, LEAST_RATIO * chance)
    return Faithfulness(len(gaps), evidence, chance, float(np.mean(sides)), passed)


def measure_pointing(pairs: Iterable[tuple[Region | None, np.ndarray]]) -> Pointing:
    """Each pair is a top box and its object's mask. An answer with no box counts as a miss."""
    hits, areas = [], []
    for region, mask in pairs:
        if mask.any():
            areas.append(mask.mean())
            hits.append(region is not None and bool(mask[_centre(region, mask.shape)]))
    if not hits:
        return Pointing(0, None, None)
    return Pointing(len(hits), float(np.mean(hits)), float(np.mean(areas)))


def hide(pixels: Tensor, regions: Sequence[Region]) -> Tensor:
    """A copy with these regions in the image's mean colour."""
    hidden, colour = pixels.clone(), pixels.mean((1, 2), keepdim=True)
    for region in regions:
        hidden[window(region, pixels.shape[1:])] = colour
    return hidden


def window(region: Region, size: Sequence[int]) -> tuple[slice, slice, slice]:
    """A region as an index into channels × H × W."""
    left, top, right, bottom = region
    height, width = size
    rows, columns = (
        (round(top * height), round(bottom * height)),
        (round(left * width), round(right * width)),
    )
    return slice(None), slice(*rows), slice(*columns)


def _elsewhere(region: Region) -> Region:
    width, height = region[2] - region[0], region[3] - region[1]
    left, top = (torch.rand(2) * torch.tensor([1 - width, 1 - height])).tolist()
    return left, top, left + width, top + height


def _centre(region: Region, size: Sequence[int]) -> tuple[int, int]:
    left, top, right, bottom = region
    return int((top + bottom) / 2 * size[0]), int((left + right) / 2 * size[1])


def _area(region: Region) -> float:
    return (region[2] - region[0]) * (region[3] - region[1])
