"""A GRU that processes whole episodes, each from a zero hidden state."""

from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from conspec_repro.networks.inference import StepFunction, supports_cpu_kernels
from conspec_repro.networks.kernels import gru as kernels
from conspec_repro.networks.kernels.matmul import pack_weights
from conspec_repro.networks.linear import linear, matmul


class GRU(nn.Module):
    """`nn.GRU`, with a Numba kernel for float32 on the CPU."""

    def __init__(self, input_width: int, width: int) -> None:
        super().__init__()
        self.layer = nn.GRU(input_width, width)
        self._padding = -width % kernels.LANES
        for parameter in self.layer.parameters():
            (nn.init.orthogonal_ if parameter.dim() == 2 else nn.init.zeros_)(parameter)

    def forward(self, inputs: Tensor, index: Tensor) -> Tensor:
        """Return hidden states (T, B, width) for the sequences `inputs[index]`. `inputs` is (N, K), `index` (T, B)."""
        if not supports_cpu_kernels(inputs):
            return self.layer(inputs.index_select(0, index.flatten()).unflatten(0, index.shape))[0]
        input_weights, weights, input_bias, bias = self._pad_parameters()
        states = _GRUFunction.apply(linear(inputs, input_weights, input_bias), index, weights, bias)
        return states if self._padding == 0 else states[..., : -self._padding]

    def build_step_function(self, batch_size: int) -> StepFunction:
        """Return a stateful function that maps inputs (B, K) to the next hidden state (B, width)."""
        input_weights, weights, input_bias, bias = (tensor.detach().numpy() for tensor in self._pad_parameters())
        parameters = pack_weights(input_weights.T), input_bias, pack_weights(weights.T), bias
        states = np.zeros((2, batch_size, weights.shape[1]), np.float32)
        state = states[1, :, : self.layer.hidden_size]

        def step(inputs: np.ndarray) -> np.ndarray:
            kernels.step(inputs, *parameters, states)
            return state.copy()

        return step

    def _pad_parameters(self) -> list[Tensor]:
        """Return the parameters with hidden units added up to a multiple of the kernel's lanes. Those stay zero."""
        layer = self.layer
        parameters = cast(list[Tensor], [layer.weight_ih_l0, layer.weight_hh_l0, layer.bias_ih_l0, layer.bias_hh_l0])
        if self._padding == 0:
            return parameters
        parameters[1] = nn.functional.pad(parameters[1], (0, self._padding))
        by_gate = [tensor.view(3, layer.hidden_size, -1) for tensor in parameters]
        padded = [nn.functional.pad(tensor, (0, 0, 0, self._padding)).flatten(0, 1) for tensor in by_gate]
        return [padded[0], padded[1], padded[2].flatten(), padded[3].flatten()]


class _GRUFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, projected: Tensor, index: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
        (step_count, batch_size), width = index.shape, weights.shape[1]
        index = index.contiguous()
        states, gates = torch.empty(step_count + 1, batch_size, width), torch.empty(step_count, batch_size, 4 * width)
        states[0] = 0
        packed = pack_weights(weights.numpy().T)
        kernels.forward(projected.numpy(), index.numpy(), packed, bias.numpy(), states.numpy(), gates.numpy())
        ctx.save_for_backward(index, weights, states, gates)
        ctx.projected_shape = projected.shape
        return states[1:]

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor, None, Tensor, Tensor]:
        index, weights, states, gates = ctx.saved_tensors
        grad_projected, grad_product = torch.zeros(ctx.projected_shape), torch.empty(*index.shape, len(weights))
        buffers = (tensor.numpy() for tensor in (states, gates, grad_projected, grad_product))
        packed = pack_weights(weights.numpy())
        grad_bias = kernels.backward(grad_outputs.contiguous().numpy(), index.numpy(), packed, *buffers)
        grad_weights = matmul(grad_product.flatten(0, 1).T, states[:-1].flatten(0, 1))
        return grad_projected, None, grad_weights, torch.from_numpy(grad_bias)
