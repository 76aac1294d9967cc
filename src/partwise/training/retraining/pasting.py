"""Training images with a shortcut pasted in, and their features computed again."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from partwise.backbones.grid import region_index
from partwise.core.examples import Mapped, Rows
from partwise.store.history import Paste
from partwise.training.fitting import Run


def with_pastes(run: Run, pastes: Sequence[Paste]) -> Run:
    """The embeddings stay those of the real images, which are what a model will meet."""
    if not pastes:
        return run
    data = run.data
    everything, backbone = data.everything, data.encoder.backbone
    pixels = Pasted(everything.pixels, pastes)
    inputs: Rows = pixels
    if backbone is not None:
        rows = np.array(sorted(pixels.by_target))
        images = ((row.item(), pixels[row].numpy().tobytes()) for row in rows[:, None])
        digests = {row: hashlib.sha256(image).digest() for row, image in images}
        features = data.encoder.cached_features(pixels, digests, data.workspace)
        inputs = _Patched(everything.inputs, Mapped(features, backbone.whitening), rows)
    pasted = replace(everything, inputs=inputs, pixels=pixels)
    data = replace(data, everything=pasted, altered=data.altered.union(pixels.by_target))
    return replace(run, data=data, partition=run.partition.reading(pasted))


class Pasted:
    """Pixels with the pastes applied."""

    def __init__(self, pixels: Rows, pastes: Sequence[Paste]) -> None:
        self._pixels = pixels
        self.by_target: dict[int, list[Paste]] = {}
        for paste in pastes:
            self.by_target.setdefault(paste.target, []).append(paste)

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        images = self._pixels[rows].clone()
        for image, row in zip(images, rows.tolist(), strict=True):
            for _, donor, region in self.by_target.get(row, ()):
                place = region_index(region, image.shape[1:])
                image[place] = self._pixels[np.array([donor])][0][place]
        return images


@dataclass(frozen=True)
class _Patched:
    """Rows from one source, except some from another."""

    source: Rows
    patches: Rows
    patched: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        values, chosen = self.source[rows], np.isin(rows, self.patched)
        if chosen.any():
            values[torch.from_numpy(chosen)] = self.patches[rows[chosen]]
        return values
