"""Small copies of some training images with their concepts, for a model that draws none."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.numpy
from PIL import Image

EMPHASIS = 3.0  # of the concept that is being moved, beside each of those that should stay


@dataclass(frozen=True)
class Gallery:
    concepts: np.ndarray  # N × L
    labels: np.ndarray  # N
    jpegs: Sequence[bytes]

    def image(self, position: int) -> Image.Image:
        return Image.open(io.BytesIO(self.jpegs[position]), formats=["JPEG"])

    def dump(self) -> bytes:
        tensors = {
            "concepts": np.ascontiguousarray(self.concepts),
            "labels": self.labels,
            "ends": np.cumsum([len(jpeg) for jpeg in self.jpegs]),
            "jpegs": np.frombuffer(b"".join(self.jpegs), np.uint8),
        }
        return safetensors.numpy.save(tensors)

    @classmethod
    def parse(cls, content: bytes) -> Self:
        tensors = safetensors.numpy.load(content)
        jpegs = [part.tobytes() for part in np.split(tensors["jpegs"], tensors["ends"][:-1])]
        return cls(tensors["concepts"], tensors["labels"], jpegs)


def nearest_first(concepts: np.ndarray, wanted: np.ndarray, moved: int | None = None) -> np.ndarray:
    """The positions of `concepts` (N × L), from the nearest to the `wanted` ones (L)."""
    weights = np.where(np.arange(len(wanted)) == moved, EMPHASIS, 1)
    return np.argsort(np.square(weights * (concepts - wanted)).sum(1), kind="stable")
