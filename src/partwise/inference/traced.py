"""From a model in torch to the networks of the tuned engine."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from partwise.backbones.encoder import Encoder
from partwise.backbones.tuned.network import Network
from partwise.backbones.tuned.tracing import example_pixels, trace
from partwise.core.classifier import Certifiable, best_two
from partwise.core.processes import SINGLE_PROCESS
from partwise.inference.engine import BEFORE, RUNNER_UP
from partwise.inference.torch_engine import TorchEngine
from partwise.inference.tuned_engine import Networks


def traced(engine: TorchEngine) -> Networks | None:
    """None if OpenVINO can't run the model."""
    to, backbone = engine.preprocessing, engine.encoder.backbone
    pixels = engine.encoder.hide_outside(example_pixels(to.channels, to.height, to.width))
    example = {
        "pixels": pixels,
        "sizes": torch.tensor([[to.width, to.height]]),
        "against": torch.tensor([RUNNER_UP]),
    }
    if backbone is not None:
        if (frozen := traced_backbone(engine.encoder)) is None:
            return None
        found = frozen({"pixels": pixels.numpy()})
        example |= {name: torch.from_numpy(array) for name, array in found.items()}
    if engine.tiles:
        example |= zip(BEFORE, nothing_before(engine), strict=True)
    head = trace(_Head(engine), example)
    return None if head is None else Networks(head, traced_backbone(engine.encoder))


def traced_backbone(encoder: Encoder) -> Network | None:
    """It is traced only once."""
    if (backbone := encoder.backbone) is None:
        return None
    to = encoder.preprocessing
    return backbone.frozen.network((to.channels, to.height, to.width), [backbone.depth])


@torch.no_grad()
def nothing_before(engine: TorchEngine) -> list[Tensor]:
    """The fields of `Pooled` for a tiled model's first tile."""
    to = engine.preprocessing
    pixels, sizes = example_pixels(to.channels, to.height, to.width), torch.ones(1, 1, 2)
    encoded = engine.encoder.encode(pixels, frozen=True)
    found = engine.explained(pixels, sizes, best_two, torch.float32, encoded)
    return [torch.zeros_like(found[name]) for name in ("values", "embeddings")]


def asked_rivals(against: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """`best_two` inside a graph, where `against` holds one class's index, or RUNNER_UP."""
    labels, rivals = best_two(scores)
    return labels, rivals.where((against == RUNNER_UP) | (against == labels), against)


class _Head(nn.Module):
    """All that follows the backbone."""

    def __init__(self, engine: TorchEngine) -> None:
        super().__init__()
        backbone, encoder = engine.encoder.backbone, Encoder(engine.preprocessing, None)
        self.engine = replace(engine, encoder=encoder, processes=SINGLE_PROCESS)
        # As attributes, so that tracing finds their weights.
        self.classifier, self.whitening = engine.classifier.module, backbone and backbone.whitening

    def forward(
        self,
        pixels: Tensor,
        sizes: Tensor,
        against: Tensor,
        cells: Tensor | None = None,
        embedding: Tensor | None = None,
        values_before: Tensor | None = None,
        embedding_before: Tensor | None = None,
    ) -> dict[str, Tensor]:
        inputs = pixels
        if self.whitening is not None and cells is not None:
            inputs = self.whitening(cells.movedim(-1, 1))
        choose, encoded = partial(asked_rivals, against), (inputs, embedding)
        before = [tensor for tensor in (values_before, embedding_before) if tensor is not None]
        sizes, dtype = sizes[:, None], torch.float32
        outputs = self.engine.explained(pixels, sizes, choose, dtype, encoded, before)
        if isinstance(classifier := self.engine.classifier, Certifiable):
            outputs["radii"] = classifier.certify(inputs, torch.float32)
        return outputs
