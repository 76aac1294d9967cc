"""What the generator shows: reconstructions, swaps, traversals and counterfactuals."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from partwise.core.examples import Examples
from partwise.core.figures import ImageGrid, Tile
from partwise.methods.icaps.nn.network import Codes, ICaps
from partwise.methods.icaps.statistics import CodeStatistics, encode_all, reduced_all

TRAVERSAL_STEPS = 8
IMAGES_SHOWN = 10


def for_report(
    network: ICaps, statistics: CodeStatistics, classes: Sequence[str], images: Examples | None
) -> list[ImageGrid]:
    """Traversals and, if real `images` may be shown, their reconstructions and swaps."""
    grids = []
    if images is not None:
        shown = images.sample_per_class(max(1, IMAGES_SHOWN // len(classes))).sample(IMAGES_SHOWN)
        shown = shown[shown.labels.argsort()]
        names = [classes[label] for label in shown.labels]
        originals = reduced_all(network, shown), encode_all(network, shown), names
        grids += [draw(network, *originals) for draw in (reconstructions, swaps)]
    starts = sorted({0, len(classes) // 2})
    mean_residuals = statistics.residual_mean.expand(len(starts), -1)
    typical = Codes(statistics.class_means[starts], mean_residuals)
    return grids + traversals(network, typical, statistics.ranges, [classes[i] for i in starts])


@torch.no_grad()
def traverse(network: ICaps, start: Codes, ranges: Tensor, steps: int = TRAVERSAL_STEPS) -> Tensor:
    """Each of N codes with each concept moved over its range (L × 2): N × L × steps images."""
    count, size = start.concepts.shape
    values = ranges[:, :1].lerp(ranges[:, 1:], torch.linspace(0, 1, steps))
    moved = torch.eye(size, dtype=torch.bool)[:, None]
    concepts = torch.where(moved, values[:, :, None], start.concepts[:, None, None])
    residuals = start.residuals.repeat_interleave(size * steps, 0)
    drawn = network.draw(concepts.flatten(0, 2), residuals)
    return drawn.reshape(count, size, steps, *drawn.shape[1:])


@torch.no_grad()
def reconstructions(
    network: ICaps, images: Tensor, codes: Codes, names: Sequence[str]
) -> ImageGrid:
    return ImageGrid(
        "Reconstructions",
        "Each image, and what the generator draws from its concepts and its residual. Detail that "
        "is lost here is in neither.",
        names,
        [("image", _tiles(images)), ("drawn", _tiles(network.draw(*codes)))],
    )


@torch.no_grad()
def swaps(network: ICaps, images: Tensor, codes: Codes, names: Sequence[str]) -> ImageGrid:
    concepts, residuals = codes
    rows = [("", _tiles([torch.ones_like(images[0]), *images]))]
    for name, image, concept_row in zip(names, images, concepts, strict=True):
        drawn = network.draw(concept_row.expand_as(concepts), residuals)
        rows.append((name, _tiles([image, *drawn])))
    return ImageGrid(
        "Swaps",
        "Each picture has the concepts of the real image on its left, and the residual of the real "
        "image above it. A row should keep its class, and a column its style.",
        ["", *names],
        rows,
    )


def traversals(
    network: ICaps, starts: Codes, ranges: Tensor, names: Sequence[str]
) -> list[ImageGrid]:
    """One grid for each concept."""
    drawn = traverse(network, starts, ranges)
    return [
        ImageGrid(
            f"Traversals of #{part}",
            "A typical image of a class, with one concept moved over the range that it has in the "
            "training images. These are generated, so they approximate what a concept means.",
            ["low", *[""] * (TRAVERSAL_STEPS - 2), "high"],
            [(name, _tiles(drawn[start, part])) for start, name in enumerate(names)],
            part=part,
        )
        for part in range(len(ranges))
    ]


@torch.no_grad()
def counterfactual(
    network: ICaps, pixels: Tensor, concepts: Tensor, target: Tensor, rival: str
) -> ImageGrid:
    """`target` is the rival's mean c. This image's rival capsule is shorter than any G knows."""
    image = network.reduced(pixels[None])
    residuals = network.residuals_of(image, concepts[None])
    blends = concepts.lerp(target, torch.tensor([0.0, 0.5, 1.0])[:, None])
    drawn = network.draw(blends, residuals.expand(len(blends), -1))
    return ImageGrid(
        f"With the concepts of “{rival}” it would look like this",
        "The generator keeps everything else about the image, and moves its concepts to that "
        "class's average. These drawings are approximations, and play no part in the decision.",
        ["the image", "its own concepts", "halfway", f"those of {rival}"],
        [("", _tiles([*image, *drawn]))],
    )


def _tiles(images: Iterable[Tensor]) -> list[Tile]:
    return [Tile(image.numpy()) for image in images]
