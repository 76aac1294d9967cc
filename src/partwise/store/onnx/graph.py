"""Everything from raw pixels to an explanation, as one module with no branch on a value."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from partwise.core.classifier import Certifiable, best_two
from partwise.core.processes import SINGLE_PROCESS
from partwise.inference.engine import EIGHT_BITS, RUNNER_UP
from partwise.store.bundle import ModelBundle

# Programs read these by position, so all others come after them.
FIRST_OUTPUTS = ("scores", "confidence", "rejected", "contributions", "boxes")


class Graph(nn.Module):
    """RGB images (N × H × W × 3, of any size) to the outputs that docs/export.md lists."""

    def __init__(self, bundle: ModelBundle) -> None:
        super().__init__()
        self.config, engine = bundle.config, bundle.engine
        references = None if engine.references is None else engine.references.float()
        self.engine = replace(engine, references=references, processes=SINGLE_PROCESS)
        # As attributes, so that the exporter finds their weights.
        self.encoder, self.head = engine.encoder, engine.classifier.module
        deep = self.config.preprocessing.value_range
        self.dtype = torch.float32 if deep else torch.uint8
        self.value_range = deep or EIGHT_BITS
        self.eval()

    def forward(self, image: Tensor, against: Tensor | None = None) -> dict[str, Tensor]:
        """`against` holds one class's index, or RUNNER_UP."""

        def choose(scores: Tensor) -> tuple[Tensor, Tensor]:
            labels, rivals = best_two(scores)
            if against is None:
                return labels, rivals
            return labels, rivals.where((against == RUNNER_UP) | (against == labels), against)

        preprocessing = self.config.preprocessing
        resized = preprocessing.resize_batch(image.float().permute(0, 3, 1, 2))
        pixels = preprocessing.scale(resized, torch.tensor([self.value_range]))
        size = torch.stack([torch.scalar_tensor(side) for side in image.shape[2:0:-1]])
        found = self.engine.explained(pixels, size, choose, torch.float32)
        scores, inputs = found["scores"], found.pop("inputs")
        found |= self.config.decision.graph_outputs(scores, found["familiarity"], torch)
        if isinstance(self.engine.classifier, Certifiable):
            found["radii"] = self.engine.classifier.certify(inputs)
        return {name: found[name] for name in FIRST_OUTPUTS if name in found} | found
