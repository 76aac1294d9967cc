"""The antialiased bilinear resize of torch and Pillow, in NumPy, so that it needs no torch."""

import math
from functools import lru_cache

import numpy as np


def resize(images: np.ndarray, height: int, width: int) -> np.ndarray:
    """B × h × w × c of any type to B × c × `height` × `width` in float32."""
    if images.shape[1:3] != (height, width):
        # Each pass mixes whole rows, which lie together in memory.
        columns = _resample(images, height).transpose(0, 2, 3, 1)
        images = _resample(np.ascontiguousarray(columns), width).transpose(0, 3, 1, 2)
    return images.transpose(0, 3, 1, 2).astype(np.float32, order="C")


def _resample(values: np.ndarray, to: int) -> np.ndarray:
    """Along the second of four axes."""
    resampled = np.zeros((len(values), to, *values.shape[2:]), np.float32)
    term = np.empty_like(resampled)
    for sources, weights in zip(*_taps(values.shape[1], to), strict=True):
        resampled += np.multiply(values[:, sources], weights[:, None, None], out=term)
    return resampled


@lru_cache(maxsize=256)
def _taps(length: int, to: int) -> tuple[np.ndarray, np.ndarray]:
    """The old pixels in each new one, and their shares: both taps × `to`.

    The shares form a triangle around the new pixel's centre, which reaches as far as the next
    centre, old or new, whichever is further.
    """
    reach, centres = max(1, length / to), (np.arange(to) + 0.5) * length / to - 0.5
    sources = np.floor(centres - reach).astype(int) + 1 + np.arange(math.ceil(2 * reach))[:, None]
    weights = (1 - abs(sources - centres) / reach).clip(0) * ((sources >= 0) & (sources < length))
    return sources.clip(0, length - 1), (weights / weights.sum(0)).astype(np.float32)
