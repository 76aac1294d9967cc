"""Storing large tables that are nearly all one value by their other entries alone.

Each class reasons over a few components, so whole tables would grow with the square of the classes.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

FEWEST_ENTRIES = 100_000  # A smaller tensor is stored whole.
MOST_OTHERS = 0.1  # as a share of the entries
SAMPLED_ENTRIES = 1000
_FIELDS = ("shape", "fill", "places", "values")
_MARK = "/sparse."


def packed(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A sparse tensor becomes four: its shape, its usual value, the others and their places."""
    stored: dict[str, Tensor] = {}
    for name, tensor in tensors.items():
        if fields := _sparse_fields(tensor):
            stored |= {name + _MARK + key: x for key, x in zip(_FIELDS, fields, strict=True)}
        else:
            stored[name] = tensor
    return stored


def unpacked(stored: Mapping[str, Tensor]) -> dict[str, Tensor]:
    tensors = {name: tensor for name, tensor in stored.items() if _MARK not in name}
    for name in sorted({name.partition(_MARK)[0] for name in stored if _MARK in name}):
        shape, fill, places, values = (stored[name + _MARK + key] for key in _FIELDS)
        tensors[name] = values.new_full(shape.tolist(), fill.item()).put_(places, values)
    return tensors


def _sparse_fields(tensor: Tensor) -> tuple[Tensor, ...]:
    if tensor.numel() < FEWEST_ENTRIES:
        return ()
    entries = tensor.flatten()
    fill = entries[:SAMPLED_ENTRIES].mode().values
    is_other = entries != fill
    if is_other.count_nonzero() > MOST_OTHERS * len(entries):
        return ()
    places = is_other.nonzero().flatten()
    return torch.tensor(tensor.shape), fill, places, entries[places]
