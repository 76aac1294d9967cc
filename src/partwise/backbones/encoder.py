"""The only path from images to a classifier's inputs."""

import json
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

from torch import Tensor, nn

from partwise.backbones.backbone import Backbone
from partwise.backbones.cache import cache_key
from partwise.backbones.features import Features, extract_features
from partwise.backbones.preprocessing import Preprocessing
from partwise.core.examples import Rows
from partwise.core.processes import Workspace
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
            raise bad_roi(f"{error}. Make it larger.") from error

    def forward(self, images: Tensor) -> Tensor:
        pixels = self.preprocessing.resize_batch(images)
        return self.encode(pixels.expand(-1, self.preprocessing.channels, -1, -1))[0]

    def encode(self, pixels: Tensor) -> tuple[Tensor, Tensor | None]:
        """The inputs for preprocessed pixels, and the backbone's embeddings if there is one."""
        # An attack or a paste may have drawn outside the region since preprocessing.
        pixels = self.preprocessing.hide_outside(pixels)
        if self.backbone is None:
            return pixels, None
        features, embeddings = self.backbone.features_and_embedding(pixels)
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
        in_float32: Container[int] = (),
    ) -> list[Features]:
        """`cached_features` for several truncations of a backbone, deepest last, in one pass."""
        mixed = {row for row in digests if workspace.processes.bfloat16 and row not in in_float32}
        keys = {
            row: tuple(self._cache_key(backbone, digest, row in mixed) for backbone in backbones)
            for row, digest in digests.items()
        }
        shape = backbones[0].feature_shape((self.preprocessing.height, self.preprocessing.width))
        found = extract_features(backbones, pixels, keys, mixed, shape, workspace)
        return list(map(workspace.keep, found))

    def _cache_key(self, backbone: Backbone, digest: bytes, mixed: bool) -> str:
        precision = "bfloat16" if mixed else "float32"
        number_types = f"computed in {precision}, stored in float16"
        context = [backbone.digest, self.preprocessing.identity, number_types]
        return cache_key(digest, json.dumps(context, sort_keys=True))
