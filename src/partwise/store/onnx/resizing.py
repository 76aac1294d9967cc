"""The antialiased bilinear resize of `Preprocessing`, as two matrix products.

ONNX's own `Resize` can antialias, but OpenVINO silently doesn't, and other runtimes refuse to.
"""

import torch
from torch import Tensor

from partwise.data.picture import LUMA


def resize(images: Tensor, rows: Tensor, columns: Tensor, channels: int) -> Tensor:
    """RGB images (N × h × w × 3) to N × channels × H × W, by the `resize_weights` of each side."""
    # Rows first, so that the full-size image is never transposed.
    shorter: Tensor = (rows @ images.flatten(2)).unflatten(2, (-1, 3))
    if channels == 1:
        shorter = shorter @ torch.tensor(LUMA)[:, None]
    return shorter.permute(0, 3, 1, 2) @ columns.T


def resize_weights(length: int, to: int) -> Tensor:
    """The share of each old pixel in each new one: `to` × `length`.

    The shares form a triangle around the new pixel's centre, which reaches as far as the next
    centre, old or new, whichever is further.
    """
    # In whole steps of 1 / (2·to) of an old pixel: 16-bit floats can't tell pixel 600 from 601.
    old, new = (2 * torch.arange(length) + 1) * to, (2 * torch.arange(to) + 1) * length
    reach = 2 * torch.scalar_tensor(length).clamp_min(to)
    weights = (1 - (old - new[:, None]).float().abs() / reach).clamp_min(0)
    return weights / weights.sum(1, keepdim=True)
