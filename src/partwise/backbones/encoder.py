"""The only path from images to a classifier's inputs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.backbones.backbone import Backbone
from partwise.backbones.cache import FeatureCache, cache_key
from partwise.backbones.features import Features, extract_features
from partwise.backbones.preprocessing import GREY, Preprocessing
from partwise.backbones.tiling import GREY_BYTE
from partwise.backbones.tuned import runtime
from partwise.core.examples import Rows, as_columns
from partwise.core.processes import Workspace
from partwise.data.picture import LUMA
from partwise.data.roi import Roi, bad_roi


class Encoder(nn.Module):
    """Images in [0, 1] (N × channels × H × W, of any size) to inputs: pixels, or their features."""

    def __init__(self, preprocessing: Preprocessing, backbone: Backbone | None) -> None:
        super().__init__()
        self.preprocessing, self.backbone = preprocessing, backbone

    def within(self, roi: Roi | None) -> "Encoder":
        """The same encoder, for another region of interest."""
        try:
            return Encoder(replace(self.preprocessing, roi=roi), self.backbone)
        except ValueError as error:
            raise bad_roi(f"{error}. Make the region larger.") from error

    def forward(self, images: Tensor) -> Tensor:
        return self.encode_whole(images)[0]

    def encode_whole(self, images: Tensor, *, frozen: bool = False) -> tuple[Tensor, Tensor | None]:
        """`encode` for images of any size. In tiles, each is a column of all, blank or not."""
        if (layout := self.preprocessing.tiles) is None:
            return self.encode(self.resized(images), frozen=frozen)
        height, width = images.shape[2:]
        if roi := self.preprocessing.roi:
            grey = GREY if self.preprocessing.value_range else GREY_BYTE / 255
            images = images.where(images.new_tensor(roi.stretched(height, width)).bool(), grey)
        boxes = layout.boxes((width, height))
        tiles = (self.resized(images[:, :, y:bottom, x:right]) for x, y, right, bottom in boxes)
        encoded = zip(*(self.encode(tile, frozen=frozen) for tile in tiles), strict=True)
        inputs, embeddings = (torch.stack(tensors, 1) for tensors in encoded)
        return as_columns(inputs.flatten(0, 1), len(images)), embeddings.mean(1)

    def resized(self, images: Tensor) -> Tensor:
        """What `Preprocessing` does to a picture's size and channels, but with gradients."""
        to = self.preprocessing
        if to.channels < images.shape[1]:
            images = (images.movedim(1, -1) @ images.new_tensor(LUMA)[:, None]).movedim(-1, 1)
        if torch.compiler.is_compiling() or images.shape[2:] != (to.height, to.width):
            images = F.interpolate(images, (to.height, to.width), mode="bilinear", antialias=True)
        return images.expand(-1, to.channels, -1, -1)

    def hide_outside(self, pixels: Tensor) -> Tensor:
        """With flat grey outside the region of interest."""
        if self.preprocessing.roi is None:
            return pixels
        return pixels.where(torch.from_numpy(self.preprocessing.inside()).to(pixels.device), GREY)

    def encode(self, pixels: Tensor, *, frozen: bool = False) -> tuple[Tensor, Tensor | None]:
        """The inputs for preprocessed pixels, and the backbone's embeddings if there is one.

        A `frozen` backbone is faster, but gives no gradients and can't be exported.
        """
        # An attack or a paste may have drawn outside the region since preprocessing.
        pixels = self.hide_outside(pixels)
        if self.backbone is None:
            return pixels, None
        read = self.backbone.frozen if frozen else self.backbone.at_depths
        ((features, embeddings),) = read(pixels, [self.backbone.depth])
        return self.backbone.whitening(features), embeddings

    def cached_features(
        self, pixels: Rows, digests: Mapping[int, bytes], workspace: Workspace
    ) -> Features:
        """The features before whitening, for the rows in `digests`, which hash their content."""
        assert self.backbone is not None
        return self.cached_depths([self.backbone], pixels, digests, workspace)[0]

    def cached_depths(
        self,
        backbones: Sequence[Backbone],
        pixels: Rows,
        digests: Mapping[int, bytes],
        workspace: Workspace,
    ) -> list[Features]:
        """`cached_features` for several truncations of a backbone, deepest last, in one pass."""
        bfloat16 = workspace.processes.bfloat16
        keys = {
            row: tuple(self._cache_key(backbone, digest, bfloat16) for backbone in backbones)
            for row, digest in digests.items()
        }
        shape = backbones[0].feature_shape((self.preprocessing.height, self.preprocessing.width))
        return extract_features(backbones, pixels, keys, shape, workspace)

    def has_cached(self, backbone: Backbone, digest: bytes, bfloat16: bool) -> bool:
        key = self._cache_key(backbone, digest, bfloat16)
        return FeatureCache.from_environment().get(key) is not None

    def _cache_key(self, backbone: Backbone, digest: bytes, bfloat16: bool) -> str:
        precision = "bfloat16" if bfloat16 else "float32"
        engine = "OpenVINO" if runtime.is_enabled() else "torch"
        number_types = f"computed in {precision} by {engine}, stored in float16"
        context = [backbone.digest, self.preprocessing.identity, number_types]
        return cache_key(digest, json.dumps(context, sort_keys=True))
