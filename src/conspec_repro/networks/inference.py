"""Single-step inference on the CPU, where torch's per-call overhead exceeds a small layer's arithmetic.

A module's `build_step_function` packs its current weights and returns its forward pass on NumPy arrays. The function
must be rebuilt after each parameter update.
"""

from collections.abc import Callable

import numpy as np
import torch

from conspec_repro.networks.kernels import simd

StepFunction = Callable[[np.ndarray], np.ndarray]


def supports_cpu_kernels(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32


def prefers_cpu_kernels(tensor: torch.Tensor) -> bool:
    """Return whether kernels also beat torch on large batches: they use one thread, and are tuned for x86."""
    return supports_cpu_kernels(tensor) and simd.HAS_AVX2 and torch.get_num_threads() == 1


def get_step_function(module: torch.nn.Module) -> StepFunction:
    """Return `module.build_step_function()` if it is defined, or else a NumPy wrapper of the forward pass."""
    if build := getattr(module, "build_step_function", None):
        return build()
    return lambda inputs: module(torch.from_numpy(inputs)).numpy()
