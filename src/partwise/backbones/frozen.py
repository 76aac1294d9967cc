"""A backbone wherever no gradient is needed, on the fastest engine for its device."""

import threading
from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor, nn

from partwise.backbones.tuned import runtime
from partwise.backbones.tuned.network import Network, Precision, on_each_stream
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
        self._shape: tuple[int, ...] = ()
        self._networks: dict[tuple[int, ...], Network | None] = {}  # by depths, for that shape

    @torch.no_grad()
    def __call__(
        self, images: Tensor, depths: Sequence[int] = (), *, bfloat16: bool = False
    ) -> list[BackboneOutput]:
        """`Backbone.at_depths`, by default at the last block. The outputs are float32."""
        depths, device = depths or [self._backbone.depth], images.device.type
        network = self.network(images.shape[1:], depths) if device == "cpu" else None
        if network is None or not len(images):
            with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
                outputs = self._backbone.at_depths(images, depths)
            return [(features.float(), embeddings.float()) for features, embeddings in outputs]
        precision: Precision = "bfloat16" if bfloat16 else "float32"
        inputs = [{"pixels": image.numpy()} for image in images.detach().split(1)]
        rows = on_each_stream(lambda image: network(image, precision), inputs)
        joined = [torch.cat([torch.from_numpy(row[name]) for row in rows]) for name in rows[0]]
        cells, embeddings = joined[::2], joined[1::2]
        return [(grid.movedim(-1, 1), x) for grid, x in zip(cells, embeddings, strict=True)]

    def network(self, shape: Sequence[int], depths: Sequence[int]) -> Network | None:
        """For images of channels × H × W. None if it is left to torch."""
        if not runtime.is_enabled():
            return None
        with self._tracing:
            if tuple(shape) != self._shape:  # Each shape's networks take hundreds of megabytes.
                self._shape, self._networks = tuple(shape), {}
            if (key := tuple(depths)) not in self._networks:
                self._networks[key] = self._new_network(_AtDepths(self._backbone, depths))
            return self._networks[key]

    def _new_network(self, module: "_AtDepths") -> Network | None:
        for network in filter(None, self._networks.values()):
            if set(module.outputs) <= set(network.outputs):
                return network.only(module.outputs)
        return trace(module, {"pixels": example_pixels(*self._shape)})


class _AtDepths(nn.Module):
    """Gives `cells`, channels last as a transformer has them, and `embedding` for each depth."""

    def __init__(self, backbone: Blocks, depths: Sequence[int]) -> None:
        super().__init__()
        self.backbone, self.depths = backbone, depths
        suffixes = ("" if depth == backbone.depth else f"_{depth}" for depth in depths)
        self.outputs = [name + suffix for suffix in suffixes for name in ("cells", "embedding")]

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        found = self.backbone.at_depths(pixels, self.depths)
        tensors = (x for features, embedding in found for x in (features.movedim(1, -1), embedding))
        return dict(zip(self.outputs, tensors, strict=True))
