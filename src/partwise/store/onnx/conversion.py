"""From a model to an ONNX graph."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import onnx
import torch

from partwise import __version__
from partwise.inference.engine import RUNNER_UP
from partwise.store.bundle import ModelBundle
from partwise.store.onnx.graph import Graph
from partwise.store.onnx.metadata import Description, dump_metadata

OPSET = 20  # Resize can antialias from 18, and GELU is one operation from 20.


def to_onnx(bundle: ModelBundle) -> onnx.ModelProto:
    model = _traced(Graph(bundle))
    # Programs expect one input. `open_session` makes this constant an input again.
    model.graph.input.pop()
    rival = onnx.numpy_helper.from_array(np.array([RUNNER_UP], np.int64), "against")
    model.graph.initializer.append(rival)
    config, spans = bundle.config, tuple(part.span for part in bundle.previews.values())
    to = config.preprocessing
    description = Description(
        config, to.value_range, to.reduce_above, spans, config.data.without_paths()
    )
    model.producer_name, model.producer_version = "partwise", __version__
    onnx.helper.set_model_props(model, dump_metadata(description, config.method))
    return model


def serialised(model: onnx.ModelProto) -> bytes:
    """Without the exporter's notes on each node, whose stack traces name the user's folders."""
    bare = copy.deepcopy(model)
    graph = bare.graph
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        del item.metadata_props[:]
    return bytes(bare.SerializeToString())


@torch.no_grad()
def _traced(graph: Graph) -> onnx.ModelProto:
    graph = copy.deepcopy(graph)
    if graph.encoder.backbone is not None and graph.encoder.backbone.patch_size is not None:
        # Fused attention is exported with a search for NaNs, which makes the file 5% slower.
        graph.encoder.backbone.unfuse_attention_()
    # Tracing would take a size of 1, or two equal sizes, for a rule.
    example = torch.zeros(2, 37, 41, 3, dtype=graph.dtype), torch.tensor([RUNNER_UP])
    with _quiet_exporter():
        program = torch.onnx.export(
            graph,
            example,
            dynamo=True,
            opset_version=OPSET,
            input_names=["image", "against"],
            output_names=list(graph(*example)),
            dynamic_shapes={"image": {0: "images", 1: "height", 2: "width"}, "against": None},
            verbose=False,
        )
    assert program is not None
    return program.model_proto


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """It warns of its own internals, and of packages that partwise doesn't use."""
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
