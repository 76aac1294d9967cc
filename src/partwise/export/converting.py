"""From a graph to the bytes of an ONNX file, and back to something that runs."""

import copy
import json
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import onnxruntime
import onnxscript  # noqa: F401  torch.onnx needs it, and would say so only later.
import torch

from partwise import __version__
from partwise.export.graph import Graph

OPSET = 20  # Resize can antialias from 18, and GELU is one operation from 20.
Runner = Callable[[np.ndarray], dict[str, np.ndarray]]


@torch.no_grad()
def to_onnx(graph: Graph) -> bytes:
    if graph.backbone is not None and graph.backbone.patch_size is not None:
        # The fused attention is exported with a search for NaNs, which costs a twentieth.
        graph = copy.deepcopy(graph)
        graph.backbone.model.set_attn_implementation("eager")  # type: ignore[union-attr]
    # Tracing would take a size of 1, or two equal sizes, for a rule.
    example = torch.zeros(2, 37, 41, 3, dtype=graph.dtype)
    with _quiet_exporter():
        program = torch.onnx.export(
            graph,
            (example,),
            dynamo=True,
            opset_version=OPSET,
            input_names=["image"],
            output_names=list(graph(example)),
            dynamic_shapes={"image": {0: "images", 1: "height", 2: "width"}},
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    _forget_source(model.graph)
    model.producer_name, model.producer_version = "partwise", __version__
    onnx.helper.set_model_props(model, _metadata(graph))
    return bytes(model.SerializeToString())


def runner(content: bytes) -> Runner:
    # It takes turns with PyTorch, whose cores its idle threads must not keep busy.
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda images: dict(zip(names, session.run(names, {"image": images}), strict=True))


def _metadata(graph: Graph) -> dict[str, str]:
    config = graph.config
    values = {
        "classes": config.classes,
        "components": [part.name for part in config.parts],
        "component_ids": [part.id for part in config.parts],
        "value_range": graph.value_range,
        "method": config.method,
        "model_id": config.model_id,
    }
    return {key: one if isinstance(one, str) else json.dumps(one) for key, one in values.items()}


def _forget_source(graph: Any) -> None:
    """The exporter notes each node's stack trace, which names the user's folders."""
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        del item.metadata_props[:]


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
