"""A study's examples with a shortcut pasted in, and their features computed again."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from partwise.api.studying import Study
from partwise.backbones.cache import FeatureCache, cache_key
from partwise.backbones.features import extract_features, precision_of
from partwise.editing.repair import Paste, Pasted
from partwise.method import Examples
from partwise.store.folder import Contents


@dataclass(frozen=True)
class _Patched:
    """Rows from one source, except some from another."""

    read: Callable[[np.ndarray], Tensor]
    read_patched: Callable[[np.ndarray], Tensor]
    patched: np.ndarray

    @torch.no_grad()
    def __getitem__(self, rows: np.ndarray) -> Tensor:
        values, chosen = self.read(rows), np.isin(rows, self.patched)
        if chosen.any():
            values[torch.from_numpy(chosen)] = self.read_patched(rows[chosen])
        return values


@contextmanager
def repaired(contents: Contents, study: Study, pastes: Sequence[Paste]) -> Iterator[Examples]:
    everything, backbone = study.everything, contents.backbone
    pixels = Pasted(everything.pixels, pastes)
    if not pastes:
        yield everything
    elif backbone is None:
        yield replace(everything, inputs=pixels, pixels=pixels)
    else:
        rows = np.array(sorted(pixels.by_target))
        context = json.dumps([backbone.digest, precision_of(study.team)])
        digests = (hashlib.sha256(pixels[row].numpy().tobytes()).digest() for row in rows[:, None])
        keys = {int(row): cache_key(one, context) for row, one in zip(rows, digests, strict=True)}
        (folder := study.folder / "repaired").mkdir()
        cache, shape = FeatureCache.from_environment(), contents.config.input_shape
        features = extract_features(
            backbone, pixels, keys, shape=shape, cache=cache, folder=folder, team=study.team
        )
        with closing(features):
            inputs = _Patched(
                everything.inputs.__getitem__, lambda r: backbone.whitening(features[r]), rows
            )
            # The references stay those of the real images, which are what a model will meet.
            yield replace(everything, inputs=inputs, pixels=pixels)
