"""A model run by OpenVINO, without torch: in a low precision, and close calls in float32."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from partwise.backbones.preprocessing import Preprocessing
from partwise.backbones.tuned import runtime
from partwise.backbones.tuned.network import Network, Precision, fastest_precision, on_each_stream
from partwise.core.outputs import Outputs
from partwise.decision.base import Decision
from partwise.decision.rounding import LowPrecision, Rounding
from partwise.inference.engine import BEFORE, RUNNER_UP, InputImage, Peers, batch_size
from partwise.inference.preprocessing_engine import PreprocessingEngine

FEWEST_WEIGHTS = 1_000_000  # A smaller backbone takes no longer than decoding an image.


class Networks(NamedTuple):
    """A model in two pieces, since only the backbone can bear a low precision."""

    head: Network  # from the backbone's outputs and the pixels to the fields of `Outputs`
    backbone: Network | None = None


class TunedEngine(PreprocessingEngine):
    """Each image runs by itself, so its numbers never depend on the others in its batch."""

    def __init__(
        self,
        networks: Networks,
        preprocessing: Preprocessing,
        decision: Decision,
        processes: Peers | None = None,
    ) -> None:
        self.networks, self.decision, self.processes = networks, decision, processes
        self._preprocessing = preprocessing
        self.precision = _first_precision(networks.backbone, decision.rounding)
        # Side by side, and while the first image is decoded.
        networks.head.compiled("float32")
        if networks.backbone is not None:
            networks.backbone.compiled(self.precision)

    @property
    def preprocessing(self) -> Preprocessing:
        return self._preprocessing

    @property
    def batch_size(self) -> int:
        return batch_size(self.area, accelerated=False) * runtime.streams()

    @property
    def is_certified(self) -> bool:
        return "radii" in self.networks.head.outputs

    def predict(self, images: Sequence[InputImage]) -> Outputs:
        # Beside the backbone, an explanation costs nothing. But its arrays would pile up.
        explained = self.explain(images, None)
        return Outputs(explained.scores, explained.familiarity, explained.radii)

    def explain(self, images: Sequence[InputImage], against: int | None) -> Outputs:
        return Outputs.join(on_each_stream(partial(self._answer, against), images))

    def run(self, image: InputImage, against: int | None, precision: Precision) -> Outputs:
        """One image, with the backbone in this precision."""
        head, backbone = self.networks
        arrays = {
            "pixels": np.asarray(image.pixels)[None],
            "sizes": np.array([image.size]),
            "against": np.array([RUNNER_UP if against is None else against]),
        }
        if self.tiles:
            arrays |= zip(BEFORE, image.before or self._nothing_before, strict=True)
        if backbone is not None:
            arrays |= backbone(arrays, precision)
        return Outputs.of({"sizes": arrays["sizes"], **head(arrays)})

    @cached_property
    def _nothing_before(self) -> list[np.ndarray]:
        graph = self.networks.head.graph
        return [np.zeros(tuple(graph.input(name).shape), np.float32) for name in BEFORE]

    def _answer(self, against: int | None, image: InputImage) -> Outputs:
        outputs = self.run(image, against, self.precision)
        if self.precision != "float32" and self._needs_float32(outputs):
            return self.run(image, against, "float32")
        return outputs

    def _needs_float32(self, rough: Outputs) -> bool:
        """A close call does. So do defects, since a part may be failed by their area."""
        decision = self.decision
        is_flagged = decision.answers(rough.scores)[0, decision.raises_alarm].any()
        return bool((rough.heat is not None and is_flagged) or decision.is_close_call(rough))


def low_precision(backbone: Network | None) -> LowPrecision | None:
    """The one in which this backbone runs faster on this processor, unless the user forbids it."""
    if backbone is None or (asked := runtime.asked_precision()) == "float32":
        return None
    if asked == "auto" and backbone.weights < FEWEST_WEIGHTS:
        return None
    fastest = fastest_precision()
    return fastest if fastest != "float32" and asked in ("auto", fastest) else None


def _first_precision(backbone: Network | None, rounding: Rounding) -> Precision:
    """A low one only if the model's errors in it are known."""
    is_known = low_precision(backbone) == rounding.precision
    return rounding.precision if is_known and rounding.pays else "float32"
