"""A backbone wherever no gradient is needed, on the fastest engine for its device."""

import threading
from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor, nn

from partwise.backbones.tuned import runtime
from partwise.backbones.tuned.runtime import Network, Precision
from partwise.backbones.tuned.tracing import example_pixels, trace

BackboneOutput = tuple[Tensor, Tensor]  # features (N × D × rows × columns) and embeddings (N × D)


class Blocks(Protocol):
    """What is needed of a `Backbone`."""

    @property
    def depth(self) -> int: ...

    def at_depths(self, images: Tensor, depths: Sequence[int]) -> list[BackboneOutput]: ...


class FrozenBackbone:
    """OpenVINO on a CPU, and torch on any other device."""

    def __init__(self, backbone: Blocks) -> None:
        self._backbone, self._tracing = backbone, threading.Lock()
        self._networks: dict[tuple[tuple[int, ...], ...], Network | None] = {}

    @torch.no_grad()
    def __call__(
        self, images: Tensor, depths: Sequence[int] = (), *, bfloat16: bool = False
    ) -> list[BackboneOutput]:
        """`Backbone.at_depths`, by default at the last block. The outputs are float32."""
        depths, device = depths or [self._backbone.depth], images.device.type
        network = self.network(images.shape[1:], depths) if device == "cpu" else None
        if network is None:
            with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
                outputs = self._backbone.at_depths(images, depths)
            return [(features.float(), embeddings.float()) for features, embeddings in outputs]
        precision: Precision = "bfloat16" if bfloat16 else "float32"
        inputs = [{"pixels": image.numpy()} for image in images.detach().split(1)]
        rows = runtime.on_each_stream(lambda image: network(image, precision), inputs)
        joined = [torch.cat([torch.from_numpy(row[name]) for row in rows]) for name in rows[0]]
        cells, embeddings = joined[::2], joined[1::2]
        return [(grid.movedim(-1, 1), x) for grid, x in zip(cells, embeddings, strict=True)]

    def network(self, shape: Sequence[int], depths: Sequence[int]) -> Network | None:
        """For images of channels × H × W. None if it is left to torch."""
        if not runtime.is_enabled():
            return None
        with self._tracing:
            if (key := (tuple(shape), tuple(depths))) not in self._networks:
                example = {"pixels": example_pixels(*shape)}
                self._networks[key] = trace(_AtDepths(self._backbone, depths), example)
            return self._networks[key]


class _AtDepths(nn.Module):
    """Gives `cells`, channels last as a transformer has them, and `embedding` for each depth."""

    def __init__(self, backbone: Blocks, depths: Sequence[int]) -> None:
        super().__init__()
        self.backbone, self.depths = backbone, depths

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        outputs: dict[str, Tensor] = {}
        found = self.backbone.at_depths(pixels, self.depths)
        for depth, (features, embedding) in zip(self.depths, found, strict=True):
            suffix = "" if depth == self.backbone.depth else f"_{depth}"
            outputs |= {f"cells{suffix}": features.movedim(1, -1), f"embedding{suffix}": embedding}
        return outputs
