"""Back-projection: showing each part by the training crops in which it is detected best."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor

from partwise.backbones.preparation import PreparedData
from partwise.backbones.preprocessing import Preprocessing, as_image
from partwise.core.class_groups import MOST_CLASSES, group_of
from partwise.core.classifier import Classifier, Divisible, Reasoned, Region, Sighted, unwrapped
from partwise.core.console import track
from partwise.core.errors import ImageError
from partwise.core.examples import Examples
from partwise.core.figures import Reason
from partwise.data.picture import Picture
from partwise.report import crops
from partwise.report.crops import CROPS

MOST_IMAGES = 5000
FEWEST_PER_CLASS = 10
MANY_PARTS = 100  # More get smaller crops, so that the report can still be mailed.
LARGEST_CROP, LARGEST_CROP_OF_MANY = 288, 144
SMALLEST_MARKED = 144
MOST_CANDIDATES = 32
NEARLY_AS_WELL = 0.85  # of the detection in the last of the best images

_Crop = tuple[Image, Region | None]  # with its box, unless that is the whole image


@dataclass(frozen=True)
class Exemplars:
    """One part's strongest value in each of a sample of training images."""

    examples: Examples
    values: Tensor  # N
    best: Tensor  # for each crop, a position in `examples`
    regions: Tensor  # N × 4

    def medians(self, label: int) -> tuple[float, float]:
        """The typical value in a class, and outside it."""
        in_class = self.examples.has(label)
        return float(self.values[in_class].median()), float(self.values[~in_class].median())


@torch.no_grad()
def find_exemplars(
    classifier: Classifier, training: Examples, classes: int, clusters: np.ndarray
) -> list[Exemplars]:
    """For each part. `clusters` are indexed by rows, and join copies and photos of one object."""
    examples = training.sample_per_class(max(FEWEST_PER_CLASS, MOST_IMAGES // classes))
    if classes <= MOST_CLASSES or not isinstance(classifier, Divisible):
        return _among(classifier, examples, clusters)
    importance, found = torch.add(*classifier.plans()), dict[int, Exemplars]()
    of_class = group_of(torch.arange(classes), classes)
    of_part = of_class[classifier.plans()[0].argmax(0)]
    for group in of_part.unique().tolist():
        parts = (of_part == group).nonzero().flatten()
        searched = (of_class == group) | importance[:, parts].any(1)
        among = _among(classifier.only(parts), examples.of_classes(searched) or examples, clusters)
        found |= zip(parts.tolist(), among, strict=True)
    return [found[part] for part in range(len(found))]


def _among(classifier: Classifier, examples: Examples, clusters: np.ndarray) -> list[Exemplars]:
    previews, inner = classifier.previews(), unwrapped(classifier)

    def located(batch: Examples) -> tuple[Tensor, Tensor, Tensor]:
        inputs = batch.read()
        values, regions = classifier.locate(inputs)
        # A half-hidden part can match a look best of all, and makes a poor picture of it.
        merits = values * inner.clarity(inputs) ** 2 if isinstance(inner, Sighted) else values
        return values, regions, merits

    values, regions, merits = examples.collect(32, located, "Finding examples")
    if isinstance(inner, Reasoned) and any(part.shared_part is not None for part in previews):
        # A look is captioned as its class's, though another class's image may match it better.
        owners = inner.plans()[0].argmax(0).tolist()
        is_own = torch.stack([examples.has(owner) for owner in owners], dim=1)
        merits = merits.masked_fill(~is_own & is_own.any(0), -torch.inf)
    ranked = merits.argsort(dim=0, descending=True, stable=True)
    if any(part.span for part in previews):
        # A concept is shown by the two ends of its range, the low one first.
        best = torch.cat([ranked[: CROPS // 2], ranked[-CROPS // 2 :]]).flip(0)
    else:
        best = _varied(ranked, merits, clusters[examples.rows])
    columns = zip(values.unbind(1), best.unbind(1), regions.unbind(1), strict=True)
    return [Exemplars(examples, *column) for column in columns]


def _varied(ranked: Tensor, values: Tensor, clusters: np.ndarray) -> Tensor:
    """Each part's best images, passing over an object that its crops, or another's, show already.

    Only an image that shows the part nearly as well can take such an image's place. An image whose
    value is −∞ is never shown, so a part with too few others repeats them.
    """
    best, times_shown = ranked[:CROPS].clone(), Counter[int]()
    for part, top in enumerate(ranked[:MOST_CANDIDATES].T.tolist()):
        order = [position for position in top if not values[position, part].isneginf()]
        order *= math.ceil(len(best) / len(order))
        floor = NEARLY_AS_WELL * values[order[: len(best)], part].min()
        candidates = [position for position in order if values[position, part] >= floor]
        shown = Counter[int]()
        for place in range(len(best)):
            chosen = min(candidates, key=lambda x: (shown[clusters[x]], times_shown[clusters[x]]))
            candidates.remove(chosen)
            best[place, part] = chosen
            shown[clusters[chosen]] += 1
        times_shown += shown
    return best


def crop_strips(exemplars: Sequence[Exemplars], data: PreparedData) -> list[bytes]:
    """For each of these parts, a JPEG of its crops side by side, cut from the original images."""
    wanted: dict[int, list[tuple[int, int, Region]]] = defaultdict(list)  # by the image's row
    for index, part in enumerate(exemplars):
        for place, position in enumerate(part.best.tolist()):
            image, found = int(part.examples.rows[position]), part.regions[position].tolist()
            row, region = part.examples.in_tile(image, tuple(found))
            wanted[row].append((index, place, region))
    most = LARGEST_CROP if len(exemplars) <= MANY_PARTS else LARGEST_CROP_OF_MANY
    cut: dict[int, dict[int, _Crop]] = defaultdict(dict)
    strips = {}
    for row, uses in track(wanted.items(), "Cutting crops", len(wanted)):
        picture = original(data, row)
        for index, place, region in uses:
            cut[index][place] = _cut(picture, region, data.encoder.preprocessing, most)
            if len(cut[index]) == len(exemplars[index].best):  # A JPEG is far smaller to keep.
                strips[index] = _joined([crop for _, crop in sorted(cut.pop(index).items())])
    return [strips[index] for index in range(len(exemplars))]


def reasons(classifier: Classifier, exemplars: Sequence[Exemplars]) -> list[list[Reason]]:
    """Each class's reasoning, most important first, with the detections that are typical for it."""
    if not isinstance(reasoned := unwrapped(classifier), Reasoned):
        return []
    found, parts = [], classifier.previews()
    for label, (present, absent) in enumerate(zip(*reasoned.plans(), strict=True)):
        importance = present + absent
        used = importance.nonzero().flatten()
        used = used[importance[used].argsort(descending=True, stable=True)]
        rows = zip(used.tolist(), present[used].tolist(), absent[used].tolist(), strict=True)
        found.append(
            [Reason(parts[at].id, p, a, *exemplars[at].medians(label)) for at, p, a in rows]
        )
    return found


def original(data: PreparedData, row: int) -> Picture:
    """The image from its file, or else the resized copy that training saw, as a tile always is."""
    if row not in data.altered and not data.everything.tiles:
        with suppress(ImageError):  # Removed while training ran: no reason to lose the model.
            return data.dataset.images.read(row, data.encoder.preprocessing.reduce_above)
    image = as_image(data.everything.pixels[np.array([row])][0])
    return Picture(np.asarray(image), image.size, image.mode)


def _cut(picture: Picture, region: Region, preprocessing: Preprocessing, most: int) -> _Crop:
    size = picture.pixels.shape[1], picture.pixels.shape[0]
    box = np.multiply(region, size * 2)
    left, top, right, bottom = crops.window(tuple(box.tolist()), size)
    extent = (right - left, bottom - top)
    part = replace(picture, pixels=picture.pixels[top:bottom, left:right], size=extent)
    within = tuple(((box - (left, top) * 2) / (extent * 2)).tolist())
    return preprocessing.display(part, most), None if region == (0, 0, 1, 1) else within


def _joined(cut: Sequence[_Crop]) -> bytes:
    """In the smallest cells that keep every pixel, and a box's corners sharp."""
    longest = max(max(*image.size, SMALLEST_MARKED if box else 0) for image, box in cut)
    side = next(side for side in crops.CELL_SIDES if side >= longest)
    return crops.strip([crops.fitted(image, side, box) for image, box in cut], side)
