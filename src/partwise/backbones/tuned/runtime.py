"""A graph compiled for this processor. It needs no torch."""

import math
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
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
Precision = Literal["float32", "bfloat16", "mixed"]  # "mixed" keeps each operation's own type.
Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

_HINTS = {"float32": "f32", "bfloat16": "bf16", "mixed": "dynamic"}
# One image is too little work to share among more cores than this, so others take another image.
THREADS_PER_STREAM = int(os.environ.get("TPS", 4))


class Network:
    """Runs a graph, from any thread. Each precision is compiled on first use, in about a second."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.inputs = [node.friendly_name for node in graph.get_parameters()]
        self.outputs = [node.friendly_name for node in graph.get_results()]
        self._compiling = threading.Lock()
        self._idle: dict[Precision, SimpleQueue[openvino.InferRequest]] = {}

    @cached_property
    def weights(self) -> int:
        constants = (node for node in self.graph.get_ops() if node.get_type_name() == "Constant")
        return sum(math.prod(constant.shape) for constant in constants)

    def __call__(
        self, arrays: Mapping[str, np.ndarray], precision: Precision = "float32"
    ) -> dict[str, np.ndarray]:
        """The outputs by name. Arrays that are no input of the graph are ignored."""
        with self._compiling:
            if precision not in self._idle:
                self._idle[precision] = self._compile(precision)
        request = self._idle[precision].get()
        try:
            found = request.infer([arrays[name] for name in self.inputs])
            return dict(zip(self.outputs, found.to_tuple(), strict=True))
        finally:
            self._idle[precision].put(request)

    def _compile(self, precision: Precision) -> SimpleQueue[openvino.InferRequest]:
        settings = {
            "INFERENCE_PRECISION_HINT": _HINTS[precision],
            "INFERENCE_NUM_THREADS": threads(),
            "NUM_STREAMS": streams(),
            # Pinned, two networks or two processes would crowd onto the same cores.
            "ENABLE_CPU_PINNING": False,
        }
        compiled = core().compile_model(self.graph, "CPU", settings)
        requests = SimpleQueue[openvino.InferRequest]()
        for _ in range(streams()):
            requests.put(compiled.create_infer_request())
        return requests


@cache
def core() -> openvino.Core:
    return openvino.Core()


def is_enabled() -> bool:
    """PARTWISE_ENGINE=torch leaves everything to torch."""
    return _choice("PARTWISE_ENGINE", "openvino", "torch") == "openvino"


def asked_precision() -> str:
    return _choice("PARTWISE_PRECISION", "auto", "float32", "bfloat16")


def has_bfloat16() -> bool:
    return "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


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


def _choice(variable: str, default: str, *others: str) -> str:
    if (value := os.environ.get(variable) or default) not in (default, *others):
        raise bad_setting(f"{variable} is {default} or {' or '.join(others)}, not '{value}'.")
    return value
