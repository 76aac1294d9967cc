"""A graph compiled for this processor, in each precision that is asked for."""

import math
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache, cached_property
from queue import SimpleQueue
from typing import Literal, TypeAlias, TypeVar
from weakref import WeakSet

import numpy as np

from partwise.backbones.tuned import runtime
from partwise.backbones.tuned.runtime import Graph, openvino, operations

Precision = Literal["float32", "bfloat16", "int8"]
Requests: TypeAlias = SimpleQueue[openvino.InferRequest]  # the idle ones, one for each stream
Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

_SETTINGS: dict[Precision, dict[str, object]] = {
    "float32": {"INFERENCE_PRECISION_HINT": "f32"},
    "bfloat16": {"INFERENCE_PRECISION_HINT": "bf16"},
    # Each run of 64 inputs gets a scale of its own, as a few channels are far above the others.
    "int8": {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 64},
}
_STARTING = threading.Lock()
_COMPILATIONS = WeakSet[Future[Requests]]()


class Network:
    """Runs a graph, from any thread. Each precision is compiled on first use, in about a second."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.inputs = [node.friendly_name for node in graph.get_parameters()]
        self.outputs = [node.friendly_name for node in graph.get_results()]
        # By process too, since a fork has none of the threads of what its parent compiled.
        self._compiled: dict[tuple[int, Precision], Future[Requests]] = {}

    @cached_property
    def weights(self) -> int:
        constants = (node for node in self.graph.get_ops() if node.get_type_name() == "Constant")
        return sum(math.prod(constant.shape) for constant in constants)

    def only(self, outputs: Sequence[str]) -> "Network":
        """A network that computes just these outputs, from the same weights."""
        graph = self.graph.clone()
        results = {node.friendly_name: node for node in graph.get_results()}
        return Network(Graph([results[name] for name in outputs], graph.get_parameters()))

    def __call__(
        self, arrays: Mapping[str, np.ndarray], precision: Precision = "float32"
    ) -> dict[str, np.ndarray]:
        """The outputs by name. Arrays that are no input of the graph are ignored."""
        idle = self.compiled(precision).result()
        request = idle.get()
        try:
            found = request.infer([arrays[name] for name in self.inputs])
            return dict(zip(self.outputs, found.to_tuple(), strict=True))
        finally:
            idle.put(request)

    def compiled(self, precision: Precision) -> Future[Requests]:
        """Start compiling in the background, unless that is under way or has succeeded."""
        with _STARTING:
            future = self._compiled.get(key := (os.getpid(), precision))
            if future is None or (future.done() and future.exception()):
                compiler = ThreadPoolExecutor(1)
                future = self._compiled[key] = compiler.submit(self._compile, precision)
                compiler.shutdown(wait=False)
                _COMPILATIONS.add(future)
            return future

    def _compile(self, precision: Precision) -> Requests:
        graph = _with_byte_weights(self.graph) if precision == "int8" else self.graph
        settings = _SETTINGS[precision] | {
            "INFERENCE_NUM_THREADS": runtime.threads(),
            "NUM_STREAMS": runtime.streams(),
            # Pinned, two networks or two processes would crowd onto the same cores.
            "ENABLE_CPU_PINNING": False,
        }
        try:
            compiled = runtime.core().compile_model(graph, "CPU", settings)
        except RuntimeError:
            if precision == "float32":
                raise
            return self._compile("float32")  # Some operation has no kernel in the low precision.
        requests = Requests()
        for _ in range(runtime.streams()):
            requests.put(compiled.create_infer_request())
        return requests


def on_each_stream(work: Callable[[Job], Outcome], jobs: Sequence[Job]) -> list[Outcome]:
    """`map`, with as many jobs at once as there are streams."""
    if min(len(jobs), runtime.streams()) <= 1:
        return list(map(work, jobs))
    with ThreadPoolExecutor(runtime.streams()) as pool:
        return list(pool.map(work, jobs))


@cache
def fastest_precision() -> Precision:
    """On this processor."""
    if runtime.has_bfloat16():
        return "bfloat16"
    # OpenVINO rounds a product's inputs to bytes only where VNNI makes that fast, and has no
    # property that says so. So try it on two inputs that would round to the same byte.
    given = operations.parameter([8, 256], np.float32, name="x")
    product = operations.matmul(given, np.eye(256, dtype=np.float32), False, True)
    inputs = np.resize(np.array([100, 1, 1.01, 0], np.float32), (8, 256))
    (found,) = Network(Graph([product], [given]))({"x": inputs}, "int8").values()
    return "int8" if found[0, 1] == found[0, 2] else "float32"


def _with_byte_weights(original: Graph) -> Graph:
    """A copy whose linear layers have 8-bit weights, with a scale for each output."""
    graph = original.clone()
    for layer in (node for node in graph.get_ops() if node.get_type_name() == "MatMul"):
        source = layer.input_value(1).get_node()
        if source.get_type_name() == "Constant" and layer.get_attributes()["transpose_b"]:
            steps = np.abs(source.data).max(-1, keepdims=True).clip(1e-12) / 127
            codes = operations.constant(np.rint(source.data / steps).astype(np.int8))
            weights = operations.multiply(operations.convert(codes, np.float32), steps)
            layer.input(1).replace_source_output(weights.output(0))
    return graph


def _finish_compiling() -> None:
    """A fork in the middle would leave the child with OpenVINO's locks held for ever."""
    _STARTING.acquire()
    wait(list(_COMPILATIONS))


if hasattr(os, "register_at_fork"):  # Windows doesn't fork.
    release = _STARTING.release
    os.register_at_fork(before=_finish_compiling, after_in_parent=release, after_in_child=release)
