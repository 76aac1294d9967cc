"""Concepts shown by real training images, where a generator would draw only blurs."""

import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from partwise.backbones.preparation import PreparedData
from partwise.core.console import track
from partwise.core.figures import ImageGrid, Tile
from partwise.core.results import Explanation
from partwise.report.exemplars import Exemplars, original
from partwise.store.gallery import Gallery, nearest_first

STEPS = 5
TAIL = 0.01  # A traversal leaves out this share of a class's images at each end.
SECOND_CLASS_FROM = 0.8  # of the first one's range
OTHER_IMAGES = 200  # in the gallery, besides those of the traversals
SIDE = 192
NEIGHBOURS = 4


class Traversal(NamedTuple):
    """Images of one class, from a concept's low end to its high end."""

    concept: int
    label: int
    positions: list[int]


def traversals(concepts: np.ndarray, labels: np.ndarray) -> Iterator[Traversal]:
    """For each concept (of N × L), within the one or two classes in which it varies most.

    Each step is the image that lies nearest to the class's median in all other concepts.
    """
    members = {label: np.flatnonzero(labels == label) for label in np.unique(labels).tolist()}
    ends = {label: np.quantile(concepts[at], [TAIL, 1 - TAIL], 0) for label, at in members.items()}
    for concept in range(concepts.shape[1]):
        ranges = {label: np.ptp(found[:, concept]) for label, found in ends.items()}
        widest = sorted(ranges, key=lambda label: -ranges[label])[:2]
        for label in (x for x in widest if ranges[x] >= SECOND_CLASS_FROM * ranges[widest[0]]):
            unused, row = members[label], []
            wanted, (low, high) = np.median(concepts[unused], 0), ends[label][:, concept]
            for value in np.linspace(high, low, min(STEPS, len(unused))):
                wanted[concept] = value
                row.append(int(unused[nearest_first(concepts[unused], wanted, concept)[0]]))
                unused = unused[unused != row[-1]]
            yield Traversal(concept, label, sorted(row, key=lambda at: concepts[at, concept]))


def real_traversals(
    exemplars: Sequence[Exemplars], data: PreparedData, classes: Sequence[str]
) -> tuple[Gallery, list[ImageGrid]]:
    """A grid for each concept, and a gallery of its images and of a sample of others."""
    examples = exemplars[0].examples
    concepts = torch.stack([part.values for part in exemplars], 1).numpy()
    labels = examples.labels.numpy()
    rows = list(traversals(concepts, labels))
    others = torch.randperm(len(labels))[:OTHER_IMAGES].tolist()
    kept = sorted({*others, *(position for row in rows for position in row.positions)})

    def jpeg(position: int) -> bytes:
        picture = original(data, int(examples.rows[position]))
        shown = data.encoder.preprocessing.display(picture, SIDE).convert("RGB")
        shown.save(encoded := io.BytesIO(), "JPEG", quality=80)
        return encoded.getvalue()

    jpegs = [jpeg(position) for position in track(kept, "Keeping examples", len(kept))]
    gallery = Gallery(concepts[kept], labels[kept], jpegs)

    def grid(concept: int) -> ImageGrid:
        shown = [
            (classes[row.label], [_tile(gallery, kept.index(at), concept) for at in row.positions])
            for row in rows
            if row.concept == concept
        ]
        columns = ["low", *[""] * (STEPS - 2), "high"]
        return ImageGrid(f"Traversals of #{concept}", "", columns, shown, part=concept)

    return gallery, [grid(concept) for concept in range(len(exemplars))]


def neighbours(gallery: Gallery, why: Explanation, classes: Sequence[str]) -> list[ImageGrid]:
    """The images of the label and of its rival whose concepts are nearest to the image's."""
    values = {item.id: item.value for item in why.evidence if item.kind == "concept"}
    if not values:
        return []
    order = nearest_first(gallery.concepts, np.array([values[id] for id in sorted(values)]))
    rows = []
    for name in (why.label, why.against):
        nearest = order[gallery.labels[order] == classes.index(name)][:NEIGHBOURS].tolist()
        rows += [(name, [_tile(gallery, position) for position in nearest])] * bool(nearest)
    caption = (
        "These training images have the concept values closest to this image's. They are only "
        "shown for comparison, and play no part in the decision."
    )
    columns = ["nearest", *[""] * (NEIGHBOURS - 1)]
    return [ImageGrid("The most similar images of each class", caption, columns, rows)]


def _tile(gallery: Gallery, position: int, concept: int | None = None) -> Tile:
    picture = np.asarray(gallery.image(position), np.float32).transpose(2, 0, 1) / 255
    if concept is None:
        return Tile(picture)
    return Tile(picture, caption=f"{gallery.concepts[position, concept]:z.2f}".replace("-", "−"))
