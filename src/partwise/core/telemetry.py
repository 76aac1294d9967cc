"""ONNX Runtime and OpenVINO report their use to their makers, unless that is turned off first."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_OPENVINO_SENDER = "openvino_telemetry"


@contextmanager
def without_telemetry() -> Iterator[None]:
    """Import either runtime inside this, and it sends nothing for the rest of the process."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    if _OPENVINO_SENDER in sys.modules:  # The user's own program has chosen to load it.
        yield
        return
    # OpenVINO has no such variable, but it uses a silent stub if its sender can't be imported.
    sys.modules[_OPENVINO_SENDER] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[_OPENVINO_SENDER]
