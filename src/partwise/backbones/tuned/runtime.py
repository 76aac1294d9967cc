"""A graph compiled for this processor. It needs no torch."""

import math
import os
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, cached_property
from pathlib import Path
from queue import SimpleQueue
from typing import Literal, TypeAlias, TypeVar

import numpy as np

from partwise.core.errors import bad_setting
from partwise.core.telemetry import without_telemetry

with without_telemetry():
    import openvino
    import openvino.opset13 as operations

__all__ = ["Graph", "Network", "Precision", "openvino", "operations"]

Graph: TypeAlias = openvino.Model  # for one image of one size
Requests: TypeAlias = SimpleQueue[openvino.InferRequest]  # the idle ones, one for each stream
Precision = Literal["float32", "bfloat16", "int8"]
Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

_SETTINGS: dict[Precision, dict[str, object]] = {
    "float32": {"INFERENCE_PRECISION_HINT": "f32"},
    "bfloat16": {"INFERENCE_PRECISION_HINT": "bf16"},
    # Each run of 64 inputs gets a scale of its own, as a few channels are far above the others.
    "int8": {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 64},
}
# One image is too little work to share among more cores than this, so others take another image.
THREADS_PER_STREAM = int(os.environ.get("TPS", 4))


class Network:
    """Runs a graph, from any thread. Each precision is compiled on first use, in about a second."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.inputs = [node.friendly_name for node in graph.get_parameters()]
        self.outputs = [node.friendly_name for node in graph.get_results()]
        self._starting = threading.Lock()
        self._compiled: dict[Precision, Future[Requests]] = {}

    @cached_property
    def weights(self) -> int:
        constants = (node for node in self.graph.get_ops() if node.get_type_name() == "Constant")
        return sum(math.prod(constant.shape) for constant in constants)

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
        """Start compiling in the background, unless that was done before."""
        with self._starting:
            if precision not in self._compiled:
                compiler = ThreadPoolExecutor(1)
                self._compiled[precision] = compiler.submit(self._compile, precision)
                compiler.shutdown(wait=False)
            return self._compiled[precision]

    def _compile(self, precision: Precision) -> Requests:
        graph = _with_byte_weights(self.graph) if precision == "int8" else self.graph
        settings = _SETTINGS[precision] | {
            "INFERENCE_NUM_THREADS": threads(),
            "NUM_STREAMS": streams(),
            # Pinned, two networks or two processes would crowd onto the same cores.
            "ENABLE_CPU_PINNING": False,
        }
        compiled = core().compile_model(graph, "CPU", settings)
        requests = Requests()
        for _ in range(streams()):
            requests.put(compiled.create_infer_request())
        return requests


@cache
def core() -> openvino.Core:
    return openvino.Core()


def serialised(graph: Graph) -> tuple[bytes, bytes]:
    """The XML and the constants of OpenVINO's own format, which `Core.read_model` takes."""
    with tempfile.TemporaryDirectory() as folder:
        xml, constants = Path(folder, "graph.xml"), Path(folder, "graph.bin")
        openvino.serialize(graph, xml, constants)
        return xml.read_bytes(), constants.read_bytes()


def is_enabled() -> bool:
    """PARTWISE_ENGINE=torch leaves everything to torch."""
    return _choice("PARTWISE_ENGINE", "openvino", "torch") == "openvino"


def asked_precision() -> str:
    return _choice("PARTWISE_PRECISION", "auto", "float32", "bfloat16")


def has_bfloat16() -> bool:
    return "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


@cache
def fastest_precision() -> Precision:
    """On this processor."""
    if has_bfloat16():
        return "bfloat16"
    # OpenVINO rounds a product's inputs to bytes only where VNNI makes that fast, and has no
    # property that says so. These inputs round to the same byte.
    given = operations.parameter([8, 256], np.float32, name="x")
    product = operations.matmul(given, np.eye(256, dtype=np.float32), False, True)
    inputs = np.resize(np.array([100, 1, 1.01, 0], np.float32), (8, 256))
    (found,) = Network(Graph([product], [given]))({"x": inputs}, "int8").values()
    return "int8" if found[0, 1] == found[0, 2] else "float32"


def threads() -> int:
    """torchrun and batch systems limit a process through OMP_NUM_THREADS, as for torch."""
    _, cores = core().get_property("CPU", "RANGE_FOR_STREAMS")
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(min(cores, int(limit) or cores) if limit.isdecimal() else cores)


def streams() -> int:
    """How many images are computed at once."""
    return math.ceil(threads() / THREADS_PER_STREAM)


def on_each_stream(work: Callable[[Job], Outcome], jobs: Sequence[Job]) -> list[Outcome]:
    """`map`, with as many jobs at once as there are streams."""
    if min(len(jobs), streams()) == 1:
        return list(map(work, jobs))
    with ThreadPoolExecutor(streams()) as pool:
        return list(pool.map(work, jobs))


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


def _choice(variable: str, default: str, *others: str) -> str:
    if (value := os.environ.get(variable) or default) not in (default, *others):
        raise bad_setting(f"{variable} is {default} or {' or '.join(others)}, not '{value}'.")
    return value
