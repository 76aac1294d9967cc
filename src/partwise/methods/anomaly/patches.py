"""What each cell of the bank looked like, kept as one JPEG of small squares."""

import io
import math
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from partwise.backbones.preprocessing import as_image
from partwise.core.examples import Rows

SIDE = 64  # In the model's pixels: a box with its surroundings, and a whole number of JPEG blocks.
ACROSS = 64


def cut_patch(pixels: Tensor, region: Sequence[float]) -> Tensor:
    """The square around a region's centre, moved inside the image where it would leave it."""
    _, height, width = pixels.shape
    left, top, right, bottom = region
    x = max(0, min(round(((left + right) * width - SIDE) / 2), width - SIDE))
    y = max(0, min(round(((top + bottom) * height - SIDE) / 2), height - SIDE))
    return pixels[:, y : y + SIDE, x : x + SIDE]


def pack_patches(pixels: Rows, rows: Tensor, regions: Tensor) -> Tensor:
    """The JPEG's bytes."""
    sheet = Image.new("RGB", (ACROSS * SIDE, math.ceil(len(rows) / ACROSS) * SIDE))
    for row in rows.unique().tolist():
        (image,) = pixels[np.array([row])]
        for index in (rows == row).nonzero().flatten().tolist():
            sheet.paste(as_image(cut_patch(image, regions[index].tolist())), _corner(index))
    encoded = io.BytesIO()
    sheet.save(encoded, "JPEG", quality=80)
    return torch.frombuffer(bytearray(encoded.getvalue()), dtype=torch.uint8)


def unpack_patch(sheet: Tensor, index: int, size: Sequence[int]) -> np.ndarray:
    """3 × `size`, in [0, 1]."""
    (left, top), (height, width) = _corner(index), size
    with Image.open(io.BytesIO(sheet.numpy().tobytes()), formats=["JPEG"]) as image:
        patch = image.crop((left, top, left + width, top + height))
    return np.asarray(patch, np.float32).transpose(2, 0, 1) / 255


def _corner(index: int) -> tuple[int, int]:
    return index % ACROSS * SIDE, index // ACROSS * SIDE
