"""A model run by OpenVINO, without torch: in bfloat16, and in float32 where the call is close."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from partwise.backbones.preprocessing import Preprocessing
from partwise.backbones.tuned import runtime
from partwise.backbones.tuned.runtime import Network
from partwise.core.outputs import Outputs
from partwise.decision.base import Decision
from partwise.decision.close_calls import is_close_call
from partwise.inference.engine import RUNNER_UP, InputImage, Peers, batch_size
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
        self.is_rough = networks.backbone is not None and _uses_bfloat16(networks.backbone)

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
        return Outputs.join(runtime.on_each_stream(partial(self._answer, against), images))

    def _answer(self, against: int | None, image: InputImage) -> Outputs:
        arrays = {
            "pixels": np.asarray(image.pixels)[None],
            "sizes": np.array([image.size]),
            "against": np.array([RUNNER_UP if against is None else against]),
        }
        if self.is_rough:
            rough = self._run(arrays, roughly=True)
            if not is_close_call(self.decision, rough).item():
                return rough
        return self._run(arrays, roughly=False)

    def _run(self, arrays: dict[str, np.ndarray], *, roughly: bool) -> Outputs:
        head, backbone = self.networks
        if backbone is not None:
            arrays = arrays | backbone(arrays, "bfloat16" if roughly else "float32")
        return Outputs.of({"sizes": arrays["sizes"], **head(arrays)})


def _uses_bfloat16(backbone: Network) -> bool:
    if (asked := runtime.asked_precision()) != "auto":
        return asked == "bfloat16"
    return runtime.has_bfloat16() and backbone.weights >= FEWEST_WEIGHTS
