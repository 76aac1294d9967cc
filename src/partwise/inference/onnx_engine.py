"""An exported file run by ONNX Runtime: from pictures to outputs, without torch."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from PIL import Image

from partwise.backbones.tiling import TileLayout
from partwise.core.console import log
from partwise.core.errors import ImageError, ModelError, bad_setting
from partwise.core.outputs import Outputs
from partwise.core.telemetry import without_telemetry
from partwise.core.wording import argument
from partwise.data.picture import REDUCE_ABOVE, Picture, ValueRange
from partwise.data.roi import Roi
from partwise.data.value_range import checked_range
from partwise.inference.engine import BEFORE, EIGHT_BITS, RUNNER_UP, InputImage, Peers, batch_size

with without_telemetry():
    import onnxruntime

# In the file, `against` is a constant, so that other programs find one input. Protocol buffers
# merge when they are joined, and these bytes declare it an input too: one int64.
AGAINST_AS_INPUT = b":\x17Z\x15\n\x07against\x12\n\n\x08\x08\x07\x12\x04\n\x02\x08\x01"
WAITING_IMAGES = 8  # The graph resizes them, so until then they have their full size.
ONLY_FATAL = 4  # The log level. Errors are raised, so logging would repeat them.
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


class OnnxEngine:
    """`session` comes from `open_session`. The file's metadata give all else but `processes`."""

    def __init__(
        self,
        session: Any,
        value_range: ValueRange | None = None,
        reduce_above: int = REDUCE_ABOVE,
        roi: Roi | None = None,
        processes: Peers | None = None,
        tiles: TileLayout | None = None,
    ) -> None:
        self.tiles = tiles
        self.roi = roi  # The graph hides what is outside. Here it must not sway an image's range.
        self.value_range, self.reduce_above, self.processes = value_range, reduce_above, processes
        self.batch_size, self._session = WAITING_IMAGES, session
        self.output_names = [output.name for output in session.get_outputs()]
        shapes = {given.name: given.shape for given in session.get_inputs()}
        _, height, width, _ = shapes["image"]
        self._nothing_before = [np.zeros(shapes[x], np.float32) for x in BEFORE if x in shapes]
        # A file of a fixed size also takes only one image at a time.
        self.input_size = (height, width) if isinstance(height, int) else None

    @property
    def is_certified(self) -> bool:
        return "radii" in self.output_names

    def prepare(self, path: str | None, picture: Picture, display_side: int | None) -> InputImage:
        if self.input_size and picture.pixels.shape[:2] != self.input_size:
            raise _wrong_size(path, picture, self.input_size)
        chosen = self.value_range
        source, raw = checked_range(picture, chosen, self.roi), picture.pixels
        pixels = _rescaled(raw, source, chosen) if chosen else _as_bytes(raw, source)
        display = _display(picture, source, display_side) if display_side else None
        if display and self.roi:
            display = self.roi.shaded(display)
        return InputImage(path, picture.size, _as_rgb(pixels), display)

    def predict(self, images: Sequence[InputImage]) -> Outputs:
        # Beside the network, an explanation costs nothing. But its pixels would pile up.
        return replace(self.explain(images, None), pixels=None)

    def explain(self, images: Sequence[InputImage], against: int | None) -> Outputs:
        return Outputs.join([Outputs.of(found) for found in self._run_stacks(images, against)])

    def run(
        self, images: np.ndarray, against: int | None = None, before: Sequence[np.ndarray] = ()
    ) -> dict[str, np.ndarray]:
        """The graph's raw outputs, for a batch of N × H × W × 3 pixels. A tile has `before`."""
        rival = np.array([RUNNER_UP if against is None else against], np.int64)
        given = {"image": images, "against": rival, **dict(zip(BEFORE, before, strict=False))}
        outputs = self._session.run(self.output_names, given)
        return dict(zip(self.output_names, outputs, strict=True))

    def _run_stacks(
        self, images: Sequence[InputImage], against: int | None
    ) -> Iterator[dict[str, np.ndarray]]:
        """Consecutive images of one size run together, as many at once as is quickest."""
        for (height, width, _), run in groupby(images, lambda image: image.pixels.shape):
            alike = list(run)
            most = batch_size(height * width, accelerated=_is_accelerated(self._session))
            most = 1 if self.input_size or self.tiles else most
            for start in range(0, len(alike), most):
                yield self._run_stack(alike[start : start + most], against)

    def _run_stack(self, images: list[InputImage], against: int | None) -> dict[str, np.ndarray]:
        stack = np.stack([image.pixels for image in images])
        found = self.run(stack, against, images[0].before or self._nothing_before)
        found.pop("tiles", None)  # Each is one tile here.
        found["sizes"] = np.array([image.size for image in images])
        for name in found.keys() & {"boxes", "places"}:  # The decoder may have reduced the image.
            sizes = np.tile(found["sizes"][:, None], 2)
            found[name] = found[name] * sizes // np.tile(stack.shape[2:0:-1], 2)
        return found


def open_session(content: bytes, device: str = "cpu") -> Any:
    content, gpu = content + AGAINST_AS_INPUT, _gpu(device)
    if gpu is not None and (session := _cuda_session(content, gpu)):
        return session
    try:
        session = _session(content, [CPU])
    except Exception as error:  # Its errors share no base class.
        raise ModelError(
            f"It can't be opened as an ONNX file ({str(error).strip().splitlines()[0]}). Give a "
            "folder that `train` wrote, or a whole copy of a file that `export` wrote.",
            kind="damaged_model",
        ) from error
    if gpu is not None:
        if device != "auto":
            raise _unusable(device, "ONNX Runtime could not start CUDA")
        log.warning(
            "ONNX Runtime could not start CUDA, so the model runs on the CPU. Check the GPU's "
            f"driver, or pass {argument('device', 'cpu')} to skip this attempt."
        )
    return session


def _gpu(device: str) -> str | None:
    """The index of the GPU to try, if any."""
    has_cuda = CUDA in onnxruntime.get_available_providers()
    kind, _, index = device.partition(":")
    if kind == "cpu" or (device == "auto" and not has_cuda):
        return None
    if kind not in ("cuda", "auto") or not (index or "0").isdecimal():
        raise _unusable(device, "an ONNX file runs on cpu or cuda")
    if not has_cuda:
        raise _unusable(device, "it needs onnxruntime-gpu in place of onnxruntime")
    return index or "0"


def _cuda_session(content: bytes, gpu: str) -> Any:
    """None if it can't start: onnxruntime-gpu lists CUDA even where there is no GPU or driver."""
    with redirect_stdout(sys.stderr):  # It prints what it can't find, and results go to stdout.
        onnxruntime.preload_dlls()  # pip puts CUDA and cuDNN where the system doesn't look.
    try:
        session = _session(content, [(CUDA, {"device_id": gpu, "use_tf32": "0"}), CPU])
    except Exception as error:
        log.info("CUDA: %s", str(error).strip())
        return None
    return session if _is_accelerated(session) else None  # It may fall back to the CPU silently.


def _session(content: bytes, providers: list[Any]) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = ONLY_FATAL
    # torchrun gives each process its threads through this variable, which ONNX Runtime ignores.
    if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        options.intra_op_num_threads = int(threads)
    # Idle threads must leave their cores to the decoder.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(content, options, providers, enable_fallback=False)


def _is_accelerated(session: Any) -> bool:
    return bool(session.get_providers()[0] != CPU)


def _wrong_size(path: str | None, picture: Picture, wanted: tuple[int, int]) -> ImageError:
    """Resizing it here, and again in the graph, would change its scores."""
    width, height = picture.size
    return ImageError(
        f"{path or 'The image'} is {height}x{width} pixels (height x width), but the ONNX file "
        f"takes only {wanted[0]}x{wanted[1]}. Resize the image, or export the model without "
        f"{argument('input_size')} to take any size.",
        kind="wrong_size",
    )


def _unusable(device: str, reason: str) -> Exception:
    return bad_setting(
        f"The device '{device}' can't be used ({reason}). Try {argument('device', 'cpu')}."
    )


def _rescaled(pixels: np.ndarray, source: ValueRange, to: ValueRange) -> np.ndarray:
    values = pixels.astype(np.float32)
    if source == to:
        return values
    return (values - source[0]) * ((to[1] - to[0]) / (source[1] - source[0])) + to[0]


def _as_bytes(pixels: np.ndarray, source: ValueRange) -> np.ndarray:
    if pixels.dtype == np.uint8 and source == EIGHT_BITS:
        return pixels
    return _rescaled(pixels, source, EIGHT_BITS).clip(*EIGHT_BITS).round().astype(np.uint8)


def _as_rgb(pixels: np.ndarray) -> np.ndarray:
    return np.broadcast_to(pixels, (*pixels.shape[:2], 3))


def _display(picture: Picture, source: ValueRange, side: int) -> Image.Image:
    image = Image.fromarray(_as_rgb(_as_bytes(picture.pixels, source)))
    image.thumbnail((side, side), Image.Resampling.BILINEAR)
    return image
