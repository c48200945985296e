"""A linear layer with an optional ReLU, behind which Numba kernels stand for float32 on one CPU thread."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from conspec_repro.networks.inference import StepFunction, prefers_cpu_kernels
from conspec_repro.networks.kernels import matmul as kernels
from conspec_repro.networks.kernels import simd

RELU_GAIN = 2**0.5
MIN_KERNEL_ROWS = 64  # with fewer rows, packing the weights costs more than the kernel saves


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """Return `left @ right` for dense matrices, without autograd. On AMD CPUs torch's BLAS does not use AVX-512."""
    if simd.HAS_AVX512 and _can_use_kernel(left):
        return torch.from_numpy(kernels.matmul(left.numpy(), right.numpy()))
    return left @ right


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None, relu: bool = False) -> Tensor:
    """Equivalent to `nn.functional.linear`, followed by a ReLU if `relu` is true."""
    if _can_use_kernel(inputs):
        return _LinearFunction.apply(inputs, weight, bias, relu)
    outputs = nn.functional.linear(inputs, weight, bias)
    return outputs.relu_() if relu else outputs


class Linear(nn.Linear):
    """`nn.Linear`, followed by a ReLU if `relu` is true."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True, relu: bool = False) -> None:
        super().__init__(in_features, out_features, bias)
        self.relu = relu

    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias, self.relu)

    def build_step_function(self) -> StepFunction:
        """Return the forward pass on NumPy arrays."""
        return build_affine_function(self.weight, self.bias, self.relu)


def initialise_layer(layer: nn.Conv2d | nn.Linear, gain: float) -> None:
    """Set orthogonal weights scaled by `gain` and zero biases, as in the PPO code that the paper builds on."""
    nn.init.orthogonal_(layer.weight, gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)


def _can_use_kernel(rows: Tensor) -> bool:
    return rows.dim() == 2 and rows.shape[0] >= MIN_KERNEL_ROWS and prefers_cpu_kernels(rows)


def build_affine_function(weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> StepFunction:
    """Return `linear` as a function of NumPy inputs (N, K), with the current `weight` packed once."""
    packed = kernels.pack_weights(weight.detach().numpy().T)
    offsets = np.zeros(weight.shape[0], np.float32) if bias is None else bias.detach().numpy()
    minimum = 0.0 if relu else -np.inf
    return lambda inputs: kernels.apply_affine(inputs, packed, offsets, minimum)


class _LinearFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
        outputs = torch.from_numpy(build_affine_function(weight, bias, relu)(inputs.contiguous().numpy()))
        ctx.save_for_backward(inputs, weight, outputs if relu else None)
        return outputs

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None, None]:
        """The left operand of each product is the one that a ReLU may have made sparse."""
        inputs, weight, relu_outputs = ctx.saved_tensors
        needs_inputs, _, needs_bias, _ = ctx.needs_input_grad
        if relu_outputs is None:
            grad_weight = torch.from_numpy(kernels.matmul(inputs.numpy().T, grad.numpy())).T
            grad_inputs = matmul(grad, weight) if needs_inputs else None
            return grad_inputs, grad_weight, grad.sum(0) if needs_bias else None, None
        masked, grad_bias = kernels.mask_and_sum_gradient(grad.contiguous().numpy(), relu_outputs.numpy())
        grad_inputs = torch.from_numpy(kernels.matmul(masked, weight.numpy())) if needs_inputs else None
        grad_weight = torch.from_numpy(kernels.matmul(masked.T, inputs.numpy()))
        return grad_inputs, grad_weight, torch.from_numpy(grad_bias) if needs_bias else None, None
