"""A GPU for machines that have none: it computes on the CPU, but is as strict as a real one."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _device
from torch.utils._pytree import tree_leaves

GPU = torch.device("mps", 0)
# These take a tensor from anywhere, or only look at its shape.
MAY_MIX = {"copy_", "expand_as", "view_as", "new_tensor", "_has_compatible_shallow_copy_type"}


def is_on_gpu(tensor):
    # The mark is on the storage, so that views and `parameter.data = ...` carry it along.
    return getattr(tensor.untyped_storage(), "is_on_gpu", False)


class FakeGPU(TorchFunctionMode):
    """Within it, in this thread, "mps" is a device that refuses mixed tensors, NumPy and float64.

    `used` has the names of the operations that ran there.
    """

    def __init__(self):
        super().__init__()
        self.used = set()

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name in ("__get__", "__set__"):
            return self._attribute(function, function.__self__.__name__, *args)
        if name in ("to", "cpu", "type_as"):
            return self._moved(name, *args, **kwargs)
        if name in ("_parse_to", "device"):
            return function(*args, **kwargs)
        tensors = _tensors((args, kwargs))
        there = any(map(is_on_gpu, tensors[:1] if name in MAY_MIX else tensors))
        if there and name not in MAY_MIX:
            _require_unmixed(name, args, tensors)
        if function in _device._device_constructors() and kwargs.get("device") is None:
            kwargs["device"] = _device.CURRENT_DEVICE  # As `with torch.device(...)` has set it.
        if kwargs.get("device") is not None:
            there, kwargs["device"] = torch.device(kwargs["device"]).type == GPU.type, "cpu"
        result = function(*args, **kwargs)
        if there:
            self.used.add(name)
            _place(result)
        return result

    def _attribute(self, access, name, tensor, *value):
        if name == "device" and is_on_gpu(tensor):
            return GPU
        result = access(tensor, *value)
        return _place(result) if name == "grad" and is_on_gpu(tensor) else result

    def _moved(self, name, tensor, *args, **kwargs):
        device, dtype, there = "cpu", None, False
        if name != "cpu":
            kwargs.pop("copy", None)
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
            like = next(iter(_tensors(args)), tensor if device is None else None)
            there = device.type == GPU.type if like is None else is_on_gpu(like)
        layout = kwargs.get("memory_format", torch.preserve_format)
        moved = tensor.to("cpu", dtype, copy=there != is_on_gpu(tensor), memory_format=layout)
        return _place(moved) if there else moved


def _require_unmixed(name, args, tensors):
    if name in ("numpy", "__array__"):
        raise TypeError("can't convert a tensor on the GPU to NumPy")
    if name in ("__getitem__", "__setitem__"):  # Indices may be on the CPU.
        is_scatter = name == "__setitem__" and _tensors(args[1])
        tensors = _tensors([args[0], args[2] if is_scatter else None])
    # So may single numbers, unless they are written to.
    written = tensors[0] if name.endswith("_") and not name.endswith("__") else None
    if not all(is_on_gpu(one) or (one.ndim == 0 and one is not written) for one in tensors):
        raise RuntimeError(f"{name} got tensors on both the GPU and the CPU")


def _place(result):
    for tensor in _tensors(result):
        if tensor.dtype == torch.float64:
            raise TypeError("the GPU has no float64")
        tensor.untyped_storage().is_on_gpu = True
    return result


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]
