"""A tiled model's graph: a loop that cuts one image as `TileLayout` does, around that of a tile.

Each turn hands on what the tiles have shown so far, so the last one answers for the whole image.
"""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper, parser

from partwise.backbones.tiling import TileLayout
from partwise.data.roi import Roi
from partwise.inference.engine import BEFORE

OF_EACH_TILE = ("heat", "heat_labels", "pixels", "places")  # Their first axis counts the tiles.

# partwise cuts tiles itself, to read slides and skip blank ones. It gives each as the image, with
# the two optional inputs, and has hidden what lies outside the region of interest already.
_START = """
    is_tile = OptionalHasElement(values_before)
    seen, first_values, first_embedding = If(is_tile) <
        then_branch = given() => (same, given_values, given_embedding) {
            same = Identity(image)
            given_values = OptionalGetElement(values_before)
            given_embedding = OptionalGetElement(embedding_before)
        },
        else_branch = whole() => (hidden, zero_values, zero_embedding) {
            region_size = Concat<axis = 0>(one, size, one)
            in_region = Resize<mode = "nearest", nearest_mode = "round_prefer_ceil">(
                region, , , region_size
            )
            is_inside = Cast<to = 9>(in_region)
            hidden = Where(is_inside, image, grey)
            zero_values = Identity(no_values)
            zero_embedding = Identity(no_embedding)
        }
    >
"""
_GRID = """
    size = Shape<start = 1, end = 3>(image)
    sides = Min(tile_sides, size)
    last_start = Sub(size, sides)
    rounded_up = Add(size, sides)
    just_under = Sub(rounded_up, one)
    grid = Div(just_under, sides)
    columns = Gather(grid, one)
    turns = ReduceProd<keepdims = 0>(grid)
"""
_CUT = """
    row = Div(turn, columns)
    column = Mod(turn, columns)
    position = Concat<axis = 0>(row, column)
    unmoved = Mul(position, sides)
    start = Min(unmoved, last_start)
    end = Add(start, sides)
    tile_image = Slice(seen, start, end, image_axes)
    tile_against = Identity(against)
    corners = Concat<axis = 0>(start, end)
    box = Gather(corners, box_order)
    goes_on = Identity(going)
"""
# Of equal running maxima, the first is the tile that reached it.
_BOXES = """
    origins = Gather<axis = 1>(tiles, origin_order)
    origin_rows = Unsqueeze(origins, one)
    in_image = Add(places, origin_rows)
    best = ArgMax<axis = 0, keepdims = 0>(each_values)
    best_column = Unsqueeze(best, two)
    best_index = Expand(best_column, four)
    strongest_places = GatherElements<axis = 0>(in_image, best_index)
    last_boxes = Gather(each_boxes, last)
    rights = Gather<axis = 2>(last_boxes, two)
    has_box = Sign(rights)
    boxes = Mul(strongest_places, has_box)
"""


def around_tiles(
    tile: onnx.GraphProto, layout: TileLayout, roi: Roi | None, grey: np.ndarray
) -> onnx.GraphProto:
    """`tile` takes `image`, `against` and BEFORE. `grey` has the type of the image's values."""
    inputs = {given.name: given for given in tile.input}
    names = [output.name for output in tile.output]
    values, embedding = (np.zeros(_shape(inputs[name]), np.float32) for name in BEFORE)
    constants = {
        "tile_sides": [layout.height, layout.width],
        "region": (roi.mask if roi else np.ones((1, 1)))[None, :, :, None].astype(np.uint8),
        "grey": grey,
        "no_values": values,
        "no_embedding": embedding,
        "image_axes": [1, 2],
        "box_order": [1, 0, 3, 2],
        "origin_order": [0, 1, 0, 1],
        "last": -1,
        "one": [1],
        "two": [2],
        "four": [4],
    }
    results = ["all_values", "all_embedding", "tiles", *(f"each_{name}" for name in names)]
    loop = helper.make_node(
        "Loop", ["turns", "", "first_values", "first_embedding"], results, body=_body(tile)
    )
    image_type = inputs["image"].type.tensor_type.elem_type
    return helper.make_graph(
        [*_nodes(_GRID + _START), loop, *_selections(names), *_nodes(_BOXES)],
        "tiled",
        [
            helper.make_tensor_value_info("image", image_type, [1, "height", "width", 3]),
            *(
                helper.make_value_info(x, helper.make_optional_type_proto(inputs[x].type))
                for x in BEFORE
            ),
        ],
        [
            *map(_of_whole, tile.output),
            helper.make_tensor_value_info("tiles", onnx.TensorProto.INT64, ["tiles", 4]),
        ],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )


def _body(tile: onnx.GraphProto) -> onnx.GraphProto:
    inner = compose.add_prefix_graph(tile, "tile_")
    _, _, *before = inner.input
    scalar = helper.make_tensor_value_info
    turn, going = (
        scalar("turn", onnx.TensorProto.INT64, []),
        scalar("going", onnx.TensorProto.BOOL, []),
    )
    handed_on = _nodes(
        "next_values = Identity(tile_values) next_embedding = Identity(tile_embeddings)"
    )
    own = map(
        helper.make_empty_tensor_value_info, ("goes_on", "next_values", "next_embedding", "box")
    )
    nodes = [*_nodes(_CUT), *inner.node, *handed_on]
    return helper.make_graph(
        nodes, "tile", [turn, going, *before], [*own, *inner.output], inner.initializer
    )


def _selections(names: list[str]) -> Iterator[onnx.NodeProto]:
    """From the loop's outputs, which have a row for each turn."""
    for name in names:
        if name in OF_EACH_TILE:
            yield helper.make_node("Squeeze", [f"each_{name}", "one"], [name])
        elif name != "boxes":
            yield helper.make_node("Gather", [f"each_{name}", "last"], [name])


def _of_whole(output: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
    shape = ["tiles" if output.name in OF_EACH_TILE else 1, *_shape(output)[1:]]
    return helper.make_tensor_value_info(output.name, output.type.tensor_type.elem_type, shape)


def _shape(value: onnx.ValueInfoProto) -> list[int]:
    return [dimension.dim_value for dimension in value.type.tensor_type.shape.dim]


def _nodes(text: str) -> list[onnx.NodeProto]:
    return list(parser.parse_graph(f"nodes () => () {{ {text} }}").node)
