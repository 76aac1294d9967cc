"""OpenVINO itself, and what this machine and its user allow it to do. It needs no torch."""

import math
import os
import tempfile
from functools import cache
from pathlib import Path
from typing import TypeAlias

from partwise.core.errors import bad_setting
from partwise.core.telemetry import without_telemetry
from partwise.core.wording import quoted

with without_telemetry():
    import openvino
    import openvino.opset13 as operations

__all__ = ["openvino", "operations"]

Graph: TypeAlias = openvino.Model  # for one image of one size

# One image is too little work to share among more cores than this, so others take another image.
THREADS_PER_STREAM = 4
_FIRST_PROCESS = os.getpid()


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


def threads() -> int:
    """torchrun and batch systems limit a process through OMP_NUM_THREADS, as for torch."""
    _, cores = core().get_property("CPU", "RANGE_FOR_STREAMS")
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(min(cores, int(limit) or cores) if limit.isdecimal() else cores)


def streams() -> int:
    """How many images are computed at once."""
    if os.getpid() != _FIRST_PROCESS:  # More streams would wait for threads that a fork lacks.
        return 1
    # Even with two cores, so that one can go on while the other decodes.
    return max(min(threads(), 2), math.ceil(threads() / THREADS_PER_STREAM))


def _choice(variable: str, default: str, *others: str) -> str:
    if (value := os.environ.get(variable) or default) not in (default, *others):
        raise bad_setting(
            f"{variable} is '{value}'. Set it to one of {quoted([default, *others])}."
        )
    return value
