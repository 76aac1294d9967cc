"""Eight-bit weights and products, in standard ONNX operations.

A transformer has a few channels of huge activations, and under one scale the others get a handful
of levels. So each channel's range is measured on real images, and shared out between activations
and weights, as in SmoothQuant (Xiao et al. 2023). The scales are then fixed, so that an answer
doesn't depend on the other images in its batch.
"""

import ast
import copy
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from partwise.core.errors import bad_setting
from partwise.core.wording import argument
from partwise.inference.onnx_engine import OnnxEngine, open_session

LEVELS = np.float32(127)  # of a weight, on either side of zero
UNSCALED = np.float32(1), np.int8(0)  # a step and a zero point
TINY = np.float32(1e-12)
QUIETEST_CHANNEL = 0.25  # of the median one. Other images may activate a quiet channel.
LAYERS = ("Linear", "Conv2d")  # the ends of their classes' names, so that subclasses count
MOST_IMAGE_CHANNELS = 3


class Activations(NamedTuple):
    """What each channel of a layer's input held."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    rank: int  # of the input, whose last axis has the channels


def quantise_(model: onnx.ModelProto, images: Iterable[np.ndarray]) -> None:
    """Only the extractor's layers change: components, whitening and reasoning stay exact."""
    graph = model.graph
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    writer = _GraphWriter(arrays)
    layers = [node for node in graph.node if _is_layer(node, writer.constants)]
    # On blank areas, rounding in a transformer's first MLP turns the class token away from all
    # that the model knows, and every image becomes unfamiliar.
    sensitive = [node for node in layers if "mlp" in "".join(_modules(node)).lower()][:2]
    layers = [node for node in layers if node not in sensitive]
    if not layers:
        raise bad_setting(f"This model has no layers to quantise. Omit {argument('int8')}.")
    products = [node for node in layers if node.op_type == "MatMul"]
    seen = _activations(model, sorted({node.input[0] for node in products}), images)
    changed = {node.output[0] for node in layers}
    for node in graph.node:
        if node.output[0] not in changed:
            writer.keep(node)
        elif node.op_type == "Conv":
            writer.convolution(node)
        else:
            siblings = [other for other in products if other.input[0] == node.input[0]]
            if node == siblings[0]:
                writer.product(siblings, seen[node.input[0]])
    used = {name for node in writer.nodes for name in node.input}
    used |= {output.name for output in graph.output}  # At a fixed size, some are constants.
    constants = [numpy_helper.from_array(v, k) for k, v in writer.constants.items() if k in used]
    quantised = helper.make_graph(writer.nodes, graph.name, graph.input, graph.output, constants)
    graph.CopyFrom(quantised)


def activation_steps(seen: Activations, weight: np.ndarray) -> tuple[np.ndarray, np.float32]:
    """Each input channel's step, and the code of zero, with which all that was seen fits int8."""
    peaks = np.maximum(seen.high, -seen.low)
    peaks = peaks.clip(max(QUIETEST_CHANNEL * np.median(peaks), TINY))
    strengths = np.sqrt(np.square(weight).mean(axis=1))
    steps = np.sqrt(peaks / strengths.clip(max(QUIETEST_CHANNEL * np.median(strengths), TINY)))
    low, high = min((seen.low / steps).min(), 0), max((seen.high / steps).max(), TINY)
    zero = np.float32(round(255 * low / (low - high)) - 128)
    return (steps * (high - low) / 255).astype(np.float32), zero


def weight_codes(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A matrix (inputs × outputs) as int8, and each output's step.

    Without VNNI, x86 adds the products of two neighbouring inputs in 16 bits, and saturates. So
    the sum of each such pair must fit as well, or the answers would depend on the processor.
    """
    pairs = np.add.reduceat(weight, np.arange(0, len(weight), 2))
    steps = np.abs(np.vstack([weight, pairs])).max(axis=0).clip(TINY) / LEVELS
    return np.rint(weight / steps).astype(np.int8), steps


class _GraphWriter:
    """Collects the nodes and constants of the new graph."""

    def __init__(self, constants: dict[str, np.ndarray]) -> None:
        self.constants = constants
        self.nodes: list[NodeProto] = []
        # By a product's output: the node that gives it, and its columns of the correction.
        self._products: dict[str, tuple[NodeProto, np.ndarray]] = {}

    def keep(self, node: NodeProto) -> None:
        """A layer's bias joins the correction that comes before it, which saves a pass."""
        is_bias = node.op_type == "Add" and _in_layer(node) and node.input[1] in self.constants
        if is_bias and node.input[0] in self._products:
            source, correction = self._products.pop(node.input[0])
            correction += self.constants[node.input[1]]
            source.output[list(source.output).index(node.input[0])] = node.output[0]
        else:
            self.nodes.append(node)

    def product(self, siblings: Sequence[NodeProto], seen: Activations) -> None:
        """`siblings` share their input, as queries, keys and values do, and become one product."""
        weights = [self.constants[sibling.input[1]] for sibling in siblings]
        weight, widths = np.hstack(weights), np.array([part.shape[1] for part in weights], np.int64)
        steps, zero = activation_steps(seen, weight)
        codes, scales = weight_codes(weight * steps[:, None])
        # TensorRT takes no zero point but 0, so the shift is added here and taken off below.
        shifted = self._add("Add", self._add("Mul", siblings[0].input[0], 1 / steps), zero)
        quantised = self._add("QuantizeLinear", shifted, *UNSCALED)
        # Runtimes turn these three into one product of integers.
        left = self._add("DequantizeLinear", quantised, *UNSCALED)
        right = self._add("DequantizeLinear", codes, scales, np.zeros_like(codes[0]), axis=1)
        product = self._add("MatMul", left, right)
        # Activations don't average zero, so rounding the weights shifts every output.
        rounding = seen.mean @ (weight - codes * scales / steps[:, None])
        correction = rounding - zero * (codes * scales).sum(axis=0)
        # With a flat bias and a fixed size, ONNX Runtime would make this one product of floats.
        corrected = self._add("Add", product, np.array(correction, ndmin=seen.rank))
        columns = np.split(self.constants[self.nodes[-1].input[1]], widths.cumsum()[:-1], axis=-1)
        if len(siblings) > 1:
            self._add("Split", corrected, widths, axis=seen.rank - 1)
        last = self.nodes[-1]
        last.output[:] = [sibling.output[0] for sibling in siblings]
        self._products |= {
            name: (last, part) for name, part in zip(last.output, columns, strict=True)
        }

    def convolution(self, node: NodeProto) -> None:
        """It is only stored in bytes, and still computes in float32."""
        weight = self.constants[node.input[1]]
        steps = np.abs(weight).max(axis=(1, 2, 3), keepdims=True).clip(TINY) / LEVELS
        codes = self._add("Cast", np.rint(weight / steps).astype(np.int8), to=TensorProto.FLOAT)
        node.input[1] = self._add("Mul", codes, steps)
        self.nodes.append(node)

    def _add(self, operation: str, *inputs: str | np.ndarray | np.generic, **options: Any) -> str:
        """Add a node, and return the name of its output. Arrays become constants."""
        output, names = f"int8_{len(self.nodes)}", []
        for place, given in enumerate(inputs):
            names.append(given if isinstance(given, str) else f"{output}_{place}")
            if not isinstance(given, str):
                self.constants[names[-1]] = np.array(given)
        self.nodes.append(helper.make_node(operation, names, [output], **options))
        return output


def _is_layer(node: NodeProto, constants: dict[str, np.ndarray]) -> bool:
    """Whether to quantise it. The first convolution is small and sensitive, so it stays."""
    if node.op_type not in ("MatMul", "Conv") or not _in_layer(node):
        return False
    weight = constants.get(node.input[1])
    return weight is not None and weight.shape[1] > MOST_IMAGE_CHANNELS


def _in_layer(node: NodeProto) -> bool:
    return any(name.endswith(LAYERS) for name in _modules(node))


def _modules(node: NodeProto) -> list[str]:
    """The classes of the torch modules that a node came from, as the exporter noted them."""
    notes = {note.key: note.value for note in node.metadata_props}
    return list(ast.literal_eval(notes.get("pkg.torch.onnx.class_hierarchy", "[]")))


def _activations(
    model: onnx.ModelProto, names: list[str], images: Iterable[np.ndarray]
) -> dict[str, Activations]:
    if not names:
        return {}
    probed = copy.deepcopy(model)
    probed.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    rows: dict[str, list[np.ndarray]] = {name: [] for name in names}
    ranks = {}
    for outputs in map(OnnxEngine(open_session(probed.SerializeToString())).run, images):
        for name in names:
            ranks[name] = outputs[name].ndim
            cells = outputs[name].reshape(-1, outputs[name].shape[-1])
            rows[name].append(np.stack([cells.min(axis=0), cells.max(axis=0), cells.mean(axis=0)]))
    by_name = {name: np.stack(found, axis=1) for name, found in rows.items()}
    return {
        name: Activations(lows.min(axis=0), highs.max(axis=0), means.mean(axis=0), ranks[name])
        for name, (lows, highs, means) in by_name.items()
    }
