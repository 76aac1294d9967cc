"""From a model to an ONNX graph."""

import copy
import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from partwise import __version__
from partwise.backbones.grid import Size
from partwise.backbones.tiling import GREY_BYTE
from partwise.backbones.tuned.tracing import EXPORTING
from partwise.core.classifier import Certifiable, best_two
from partwise.core.processes import SINGLE_PROCESS
from partwise.inference.engine import BEFORE, EIGHT_BITS, RUNNER_UP
from partwise.inference.traced import asked_rivals, nothing_before
from partwise.store.bundle import ModelBundle
from partwise.store.onnx.metadata import Description, dump_metadata
from partwise.store.onnx.operators import with_common_operators
from partwise.store.onnx.resizing import resize, resize_weights
from partwise.store.onnx.tile_loop import around_tiles

# Programs read these by position, so all others come after them.
FIRST_OUTPUTS = ("scores", "confidence", "rejected", "contributions", "boxes")
OPSET = 20  # GELU is one operation from 20.


class Graph(nn.Module):
    """RGB images (N × H × W × 3) to the outputs that docs/reference/onnx.md lists.

    With an `input_size` it takes one image of that size, and otherwise any number of any size.
    It never branches on a tensor's value, which tracing would freeze.
    """

    rows: Tensor | None
    columns: Tensor

    def __init__(self, bundle: ModelBundle, input_size: Size | None) -> None:
        super().__init__()
        self.config, engine = bundle.config, bundle.engine
        references = None if engine.references is None else engine.references.float()
        self.engine = replace(engine, references=references, processes=SINGLE_PROCESS)
        # As attributes, so that the exporter finds their weights.
        self.encoder, self.head = engine.encoder, engine.classifier.module
        value_range = self.config.preprocessing.value_range
        self.value_range, self.input_size = value_range or EIGHT_BITS, input_size
        # Tracing would treat a free size of 1 as fixed, and two equal sizes as always equal.
        shape = (1, *input_size, 3) if input_size else (2, 37, 41, 3)
        self.before = nothing_before(engine) if engine.tiles else []
        self.example = torch.zeros(shape, dtype=torch.float32 if value_range else torch.uint8)
        rows, columns = self._weights(self.example) if input_size else (None, None)
        self.register_buffer("rows", rows)
        self.register_buffer("columns", columns)
        self.eval()

    def forward(
        self, image: Tensor, against: Tensor | None = None, before: Sequence[Tensor] = ()
    ) -> dict[str, Tensor]:
        """`against` holds one class's index, or RUNNER_UP. A tile has the fields of `Pooled`."""
        choose = best_two if against is None else partial(asked_rivals, against)
        preprocessing = self.config.preprocessing
        rows, columns = self._weights(image) if self.rows is None else (self.rows, self.columns)
        resized = resize(image.float(), rows, columns, preprocessing.channels)
        black, white = self.value_range
        unit = ((resized - black) / (white - black)).clamp(0, 1)
        pixels = self.encoder.hide_outside(unit)
        size = torch.stack([torch.scalar_tensor(side) for side in image.shape[2:0:-1]])
        outputs = self.engine.explained(pixels, size, choose, torch.float32, before=before)
        scores, inputs = outputs["scores"], outputs.pop("inputs")
        outputs |= self.config.decision.graph_outputs(scores, outputs["familiarity"], torch)
        if isinstance(self.engine.classifier, Certifiable):
            # Programs read them as float64, but few runtimes can compute in that.
            outputs["radii"] = self.engine.classifier.certify(inputs, torch.float32).double()
        return {name: outputs[name] for name in FIRST_OUTPUTS if name in outputs} | outputs

    def _weights(self, image: Tensor) -> tuple[Tensor, Tensor]:
        to, (_, height, width, _) = self.config.preprocessing, image.shape
        return resize_weights(height, to.height), resize_weights(width, to.width)


def to_onnx(bundle: ModelBundle, input_size: Size | None = None) -> onnx.ModelProto:
    model = _traced(Graph(bundle, input_size))
    config, spans = bundle.config, tuple(part.span for part in bundle.previews.values())
    value_range, reduce_above = config.preprocessing.value_range, config.preprocessing.reduce_above
    data, roi, tiles = (
        config.data.without_paths(),
        config.preprocessing.roi,
        config.preprocessing.tiles,
    )
    if tiles:
        grey = np.float32(np.mean(value_range)) if value_range else np.uint8(GREY_BYTE)
        model.graph.CopyFrom(around_tiles(model.graph, tiles, roi, np.asarray(grey)))
    else:
        model.graph.input.pop()
    # Programs expect one input. `open_session` makes this constant an input again.
    if tiles or any("against" in node.input for node in model.graph.node):  # or runtimes warn of it
        rival = onnx.numpy_helper.from_array(np.array([RUNNER_UP], np.int64), "against")
        model.graph.initializer.append(rival)
    if input_size:  # The decoder must not reduce the only size that the file takes.
        reduce_above = max(reduce_above, math.prod(input_size))
    description = Description(config, value_range, reduce_above, spans, data, roi, tiles)
    model.producer_name, model.producer_version = "partwise", __version__
    onnx.helper.set_model_props(model, dump_metadata(description, config.method))
    return model


def serialised(model: onnx.ModelProto) -> bytes:
    """Without the exporter's notes on each node, whose stack traces name the user's folders."""
    bare = copy.deepcopy(model)
    loops = (x.g for node in bare.graph.node for x in node.attribute if x.HasField("g"))
    for graph in (bare.graph, *loops):
        for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
            del item.metadata_props[:]
    return bytes(bare.SerializeToString())


@torch.no_grad()
def _traced(graph: Graph) -> onnx.ModelProto:
    if graph.encoder.backbone is not None and graph.encoder.backbone.patch_size is not None:
        # Fused attention is exported with a search for NaNs, which makes the file 5% slower.
        graph = copy.deepcopy(graph)
        graph.encoder.backbone.unfuse_attention_()  # type: ignore[union-attr]
    example = graph.example, torch.tensor([RUNNER_UP]), graph.before
    free = {} if graph.input_size else {0: "images", 1: "height", 2: "width"}
    with EXPORTING, _quiet_exporter():
        program = torch.onnx.export(
            graph,
            example,
            dynamo=True,
            opset_version=OPSET,
            input_names=["image", "against", *BEFORE[: len(graph.before)]],
            output_names=list(graph(*example)),
            dynamic_shapes={"image": free, "against": None, "before": [None] * len(graph.before)},
            verbose=False,
        )
        assert program is not None
        program.model = with_common_operators(program.model)
    return program.model_proto


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """The exporter warns of its own internals, and of packages that partwise doesn't use."""
    loggers = [logging.getLogger(name) for name in ("torch.onnx", "onnxscript", "onnx_ir")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings(action="ignore"):
        try:
            for logger in loggers:
                logger.setLevel(logging.ERROR)
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
