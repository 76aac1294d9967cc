"""From a recipe to a network, and from the network's positions back to the image."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import nn

from partwise.backbones.grid import Grid, Size
from partwise.backbones.parts import PartLocator
from partwise.core.method import Task
from partwise.core.wording import argument
from partwise.methods.cbc.nn import detection, extractors
from partwise.methods.cbc.nn.components import Components
from partwise.methods.cbc.nn.extractors import Conv, ConvExtractor
from partwise.methods.cbc.nn.network import CBC
from partwise.methods.cbc.nn.parts import PartDetection
from partwise.methods.cbc.nn.reasoning import Reasoning
from partwise.methods.cbc.recipes.settings import CBCRecipe, conflict


@dataclass(frozen=True)
class Geometry:
    """The sizes inside a network. A *cell* is one position of the extractor's output."""

    grid: Grid  # from cells to pixels, with a component as its window
    cells: Size  # of an image
    component_cells: Size
    pooled: Size  # of the detections, after pooling
    reasoning: Size  # of a reasoning stack
    fine_boxes: bool = False  # whether a box may lie between cells

    @property
    def detections(self) -> Size:
        return _positions(self.cells, self.component_cells)


def measure(recipe: CBCRecipe, task: Task) -> Geometry:
    """Work out every size, and refuse a recipe whose sizes don't fit."""
    image, size = task.image_size, recipe.component_size
    pixels = image if size == "full" else (size, size)
    if pixels[0] > image[0] or pixels[1] > image[1]:
        raise conflict(f"component_size={size} is larger than the {_text(image)} px images")

    if task.pretrained:
        cells = task.input_shape[1:]
        grid = Grid.of_backbone(image, cells, pixels)
        down, across = (round(p / s) for p, s in zip(grid.window, grid.stride, strict=True))
        component_cells = (down, across)
        grid = grid.widened(recipe.smoothing)
    else:
        layers = layers_of(recipe)
        field, step = extractors.receptive_field(layers)
        if min(pixels) < field:
            what = argument("image_size") if size == "full" else "component_size"
            raise conflict(
                f"the {recipe.extractor} extractor needs at least {field} px, but {what} gives it "
                f"{_text(pixels)}"
            )
        cells, component_cells = _output(layers, image), _output(layers, pixels)
        grid = Grid(image, (step, step), pixels, pixels)

    pooled = _pooled(recipe, _positions(cells, component_cells))
    reasoning = _reasoning(recipe, pooled)
    is_plain = pooled == (1, 1) and recipe.stacks == 1
    if task.multi_label and (not is_plain or recipe.fit_thresholds or recipe.baseline == "glvq"):
        raise conflict(
            f"{argument('multi_label', True)} needs stacks=1, pooling=global or full-size "
            "components, fit_thresholds=false and a baseline other than glvq"
        )
    if task.multi_label and recipe.shared_parts:
        raise conflict(f"{argument('multi_label', True)} needs free patches, not shared parts")
    if recipe.on_residuals and task.normal is None:
        raise conflict(
            f"residuals are differences from good parts, so they need {argument('normal')}"
        )
    return Geometry(grid, cells, component_cells, pooled, reasoning, recipe.fine_boxes)


def build(recipe: CBCRecipe, task: Task, count: int) -> CBC:
    """An untrained network of `count` components."""
    geometry = measure(recipe, task)
    extractor, depth = build_extractor(recipe, task)
    if recipe.component_space == "input":
        shape = (count, task.input_shape[0], *geometry.grid.window)
    else:
        shape = (count, depth, *geometry.component_cells)
    components = Components(
        torch.zeros(shape),
        space=recipe.component_space,
        trainable=recipe.train_components,
        gradient_stop=recipe.gradient_stop,
        unit_norm=recipe.component_start == "contrast",
    )
    reasoning = Reasoning(
        len(task.classes),
        count,
        size=geometry.reasoning,
        stacks=recipe.stacks,
        pixel_probabilities=recipe.pixel_probabilities,
        priors=recipe.priors,
    )
    return CBC(
        extractor,
        components,
        _detection(recipe, task, count),
        reasoning,
        pooling=recipe.pooling,
        standardize=recipe.standardize,
    )


def build_extractor(recipe: CBCRecipe, task: Task) -> tuple[nn.Module, int]:
    """The extractor, and the depth of its features."""
    depth = task.input_shape[0]
    if recipe.on_residuals:
        return extractors.ConstantChannel(), depth + 1
    if recipe.extractor == "identity":
        return extractors.BackgroundMask(depth) if recipe.mask_background else nn.Identity(), depth
    extractor = ConvExtractor(
        depth,
        layers_of(recipe),
        width=recipe.width,
        activation=recipe.activation,
        unit_filters=recipe.unit_filters,
        batch_norm=recipe.batch_norm,
        pool_first=recipe.pool_first,
    )
    return extractor, extractor.out_channels


def layers_of(recipe: CBCRecipe) -> Sequence[Conv]:
    if recipe.extractor == "deep":
        return extractors.deepened(extractors.FOUR_LAYER, min(recipe.image_size))
    return {
        "four-layer": extractors.FOUR_LAYER,
        "two-layer": extractors.TWO_LAYER,
        "traffic-signs": extractors.TRAFFIC_SIGNS,
        "six-layer": extractors.SIX_LAYER,
        "identity": (),
    }[recipe.extractor]


def _detection(recipe: CBCRecipe, task: Task, count: int) -> detection.Detection:
    if recipe.shared_parts:
        blank = PartLocator(recipe.shared_parts, task.input_shape[0])
        return PartDetection(count, PartLocator.of(task.locator) if task.locator else blank)
    if recipe.detection == "sigmoid-cosine":
        return detection.SigmoidCosineDetection(count)
    squared = recipe.detection.startswith("squared")
    if recipe.detection.endswith("distance"):
        return detection.DistanceDetection(count, squared=squared)
    return detection.CosineDetection(squared=squared)


def _pooled(recipe: CBCRecipe, detections: Size) -> Size:
    if recipe.pooling == "global":
        return (1, 1)
    if recipe.pooling > min(detections):
        raise conflict(f"pooling={recipe.pooling} exceeds the {_text(detections)} detections")
    return detections[0] // recipe.pooling, detections[1] // recipe.pooling


def _reasoning(recipe: CBCRecipe, pooled: Size) -> Size:
    side = recipe.reasoning_size
    size = pooled if side == "full" else (side, side)
    if size[0] > pooled[0] or size[1] > pooled[1]:
        raise conflict(f"reasoning_size={side} exceeds the {_text(pooled)} pooled detections")
    if recipe.pixel_probabilities and size == (1, 1):
        raise conflict("pixel_probabilities weigh positions, but this reasoning has only one")
    return size


def _output(layers: Sequence[Conv], size: Size) -> Size:
    return extractors.output_side(layers, size[0]), extractors.output_side(layers, size[1])


def _positions(outer: Size, inner: Size) -> Size:
    return outer[0] - inner[0] + 1, outer[1] - inner[1] + 1


def _text(size: Size) -> str:
    return f"{size[0]}x{size[1]}"
