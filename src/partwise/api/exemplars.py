"""Back-projection: showing each part by the training crops in which it is detected best."""

import io
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from partwise.method import Classifier, Examples, Region
from partwise.views import Reason

CROPS = 4
CROP_SIDE = 96
GUTTER = 4
CONTEXT = 2.0  # A crop is this many times as wide as the box that it shows.
MOST_IMAGES = 5000
FEWEST_PER_CLASS = 10


@dataclass(frozen=True)
class Sightings:
    """Each part's strongest value in each of a sample of training images."""

    examples: Examples
    values: Tensor  # N × K
    best: Tensor  # crops × K, positions in `examples`
    regions: Tensor  # N × K × 4, in half precision

    def typical(self, classes: int) -> Tensor:
        """Each part's median value in each class: C × K."""
        own = (self.values[self.examples.labels == label] for label in range(classes))
        return torch.stack([values.median(0).values for values in own])


@torch.no_grad()
def sight(classifier: Classifier, training: Examples, classes: int) -> Sightings:
    examples = training.sample_per_class(max(FEWEST_PER_CLASS, MOST_IMAGES // classes))

    def located(batch: Examples) -> tuple[Tensor, Tensor]:
        values, regions = classifier.locate(batch.read())
        return values, regions.half()

    values, regions = examples.collect(32, located, "Finding examples")
    ranked = values.argsort(dim=0, descending=True, stable=True)
    best = ranked[:CROPS]
    if classifier.spans() is not None:  # A scale is shown by its two ends, the low one first.
        best = torch.cat([ranked[: CROPS // 2], ranked[-CROPS // 2 :]]).flip(0)
    return Sightings(examples, values, best, regions)


def crop_strips(sightings: Sightings, ids: list[int]) -> dict[int, bytes]:
    return {part: crop_strip(sightings, index) for index, part in enumerate(ids)}


def crop_strip(sightings: Sightings, index: int) -> bytes:
    """A JPEG of one part's crops side by side, from the images as the model saw them."""
    best = sightings.best[:, index]
    images = sightings.examples.pixels[sightings.examples.rows[best.numpy()]]
    strip = Image.new("RGB", (CROPS * (CROP_SIDE + GUTTER) - GUTTER, CROP_SIDE), "white")
    for place, (image, region) in enumerate(
        zip(images, sightings.regions[best, index], strict=True)
    ):
        strip.paste(_crop(image, tuple(region.tolist())), (place * (CROP_SIDE + GUTTER), 0))
    encoded = io.BytesIO()
    strip.save(encoded, "JPEG", quality=80)
    return encoded.getvalue()


def reasons(classifier: Classifier, sightings: Sightings) -> list[list[Reason]]:
    """Each class's reasoning, most important first, with the detections that are typical for it."""
    found = []
    for label, (present, absent) in enumerate(zip(*classifier.plans() or (), strict=True)):
        importance = present + absent
        used = importance.argsort(descending=True, stable=True)[: int((importance > 0).sum())]
        own = sightings.examples.labels == label
        medians = (sightings.values[:, used][rows].median(0).values for rows in (own, ~own))
        columns = [column.tolist() for column in (present[used], absent[used], *medians)]
        ids = [classifier.ids[index] for index in used.tolist()]
        found.append([Reason(*row) for row in zip(ids, *columns, strict=True)])
    return found


def as_image(pixels: Tensor) -> Image.Image:
    """Channels × H × W in [0, 1] as 8-bit RGB."""
    rgb = (pixels * 255).round().byte().expand(3, -1, -1)
    return Image.fromarray(np.ascontiguousarray(rgb.permute(1, 2, 0).numpy()))


def _crop(pixels: Tensor, region: Region) -> Image.Image:
    image = as_image(pixels)
    size = np.array(image.size)
    low, high = np.array(region[:2]) * size, np.array(region[2:]) * size
    side = np.minimum((high - low).max() * CONTEXT, size)
    corner = np.clip((low + high - side) / 2, 0, size - side)
    window = (*corner.tolist(), *np.minimum(corner + side, size).tolist())
    crop = image.resize((CROP_SIDE, CROP_SIDE), Image.Resampling.BICUBIC, box=window)
    if region != (0, 0, 1, 1):
        outline = (np.array([low, high]) - corner) / side * (CROP_SIDE - 1)
        draw = ImageDraw.Draw(crop)
        # White inside black shows on any picture.
        draw.rectangle(outline.flatten().tolist(), outline="black", width=2)
        draw.rectangle(outline.flatten().tolist(), outline="white", width=1)
    return crop
