"""NumPy arrays and torch tensors, with channels first or last."""

import sys
from typing import Any

import numpy as np

from partwise.data.picture import check_size, refusal

MOST_CHANNELS = 4


def is_tensor(value: object) -> bool:
    # Whoever holds a tensor has imported torch, so there is no need to pay for that here.
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_array(value: object) -> bool:
    """Also true of other libraries' arrays, such as JAX's, xarray's and h5py's."""
    return hasattr(value, "__array__") and not isinstance(value, np.generic)


def as_array(value: Any) -> np.ndarray:
    if is_tensor(value):
        value = value.dequantize() if value.is_quantized else value.to_dense()
        if value.is_floating_point() and value.element_size() < 4:
            value = value.float()  # NumPy has neither bfloat16 nor 8-bit floats.
        value = value.numpy(force=True)
    return np.asarray(value)


def channels_last(images: object, *, stacked: bool = False) -> np.ndarray:
    """A view as H × W × C, or as N × H × W × C of a stack."""
    array = as_array(images)
    shape = array.shape[stacked:]
    if len(shape) == 2:
        array = array[..., None]
    elif len(shape) == 3:
        first, last = shape[0] <= MOST_CHANNELS, shape[-1] <= MOST_CHANNELS
        # If either end could be the channels, a tensor has them first and an array last.
        if first and (not last or is_tensor(images)):
            array = np.moveaxis(array, -3, -1)
    if len(shape) not in (2, 3) or 0 in shape or array.shape[-1] > MOST_CHANNELS:
        n = "N × " if stacked else ""
        raise refusal(
            f"its shape is {tuple(as_array(images).shape)}. Reshape it to {n}H × W, "
            f"{n}H × W × C or {n}C × H × W, with 1 to {MOST_CHANNELS} channels.",
            "not_an_image",
        )
    check_size(array.shape[-2], array.shape[-3])
    return array
