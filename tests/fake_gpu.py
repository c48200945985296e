"""A fake GPU: CPU tensors that are marked as CUDA tensors and follow CUDA's device placement rules.

It detects device mismatches and counts synchronisations. It tests neither CUDA kernels nor speed.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
SYNCHRONISING_OPS = {"item", "tolist", "nonzero", "__bool__", "__int__", "__float__", "__index__"}
MIXED_DEVICE_OPS = {"copy_", "_has_compatible_shallow_copy_type"}
INDEXING_OPS = {"__getitem__", "__setitem__"}


def is_on_gpu(tensor):
    return vars(tensor).get("is_fake_gpu", False)


def find_tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def mark_as_gpu(result):
    for tensor in find_tensors(result):
        tensor.is_fake_gpu = True
    return result


class FakeGPU(TorchFunctionMode):
    sync_count = 0

    def synchronize(self):
        self.sync_count += 1

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name in ("__get__", "__set__"):
            return self._access_property(function, *args)
        if name == "cpu":
            return self._move_tensor(args[0], CPU)
        if name == "to":
            return self._move_tensor(*args, **kwargs)
        if name == "_parse_to":
            return function(*args, **kwargs)
        if kwargs.get("device") is not None:
            tensor = function(*args, **kwargs | {"device": CPU})
            return self._move_tensor(tensor, kwargs["device"], non_blocking=name not in ("tensor", "as_tensor"))
        inputs = find_tensors(args, kwargs)
        if not any(map(is_on_gpu, inputs)):
            return function(*args, **kwargs)
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("a tensor on the GPU cannot be read by NumPy")
        if name in INDEXING_OPS and is_on_gpu(args[0]):
            inputs = find_tensors(args[0], args[2:])
        if name not in MIXED_DEVICE_OPS and any(tensor.dim() and not is_on_gpu(tensor) for tensor in inputs):
            raise RuntimeError(f"{name} got tensors on both devices")
        self.sync_count += name in SYNCHRONISING_OPS
        result = function(*args, **kwargs)
        return result if name in MIXED_DEVICE_OPS else mark_as_gpu(result)

    def _access_property(self, function, tensor, *value):
        name = function.__self__.__name__
        if value and name == "data":
            tensor.is_fake_gpu = is_on_gpu(*value)
        if value or not is_on_gpu(tensor):
            return function(tensor, *value)
        fake_properties = {"device": CUDA, "is_cuda": True, "is_cpu": False}
        return fake_properties[name] if name in fake_properties else mark_as_gpu(function(tensor))

    def _move_tensor(self, tensor, *args, **kwargs):
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        if args and isinstance(args[0], Tensor):
            device = CUDA if is_on_gpu(args[0]) else CPU
        targets_gpu = is_on_gpu(tensor) if device is None else device.type == "cuda"
        changes_device = targets_gpu != is_on_gpu(tensor)
        self.sync_count += changes_device and not non_blocking
        result = tensor.to(dtype or tensor.dtype, copy=changes_device)
        return mark_as_gpu(result) if targets_gpu else result
