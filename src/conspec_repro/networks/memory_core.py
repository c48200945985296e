"""RMA's recurrent core (Hung et al. 2019): a latent, two LSTMs, and reads from a memory of earlier latents."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from conspec_repro.networks.inference import supports_cpu_kernels
from conspec_repro.networks.kernels import memory_core as kernels
from conspec_repro.networks.kernels.matmul import pack_weights
from conspec_repro.networks.kernels.memory import EPSILON, allocate_memory, double_capacity
from conspec_repro.networks.linear import matmul


class MemoryReadOutput[Array: (Tensor, np.ndarray)](NamedTuple):
    """The core's outputs for one step (B, ...) or for whole episodes (T, B, ...)."""

    outputs: Array  # [z, h, m]: the latent, the LSTM outputs and the read vectors
    strengths: Array  # (..., heads)
    rows: Array  # (..., heads, k): the step that wrote each row; the current step or later for an unwritten row
    weights: Array  # (..., heads, k)


class MemoryCore(nn.Module):
    """The input is the observation's contribution to the pre-activation of the layer before the latent.

    The memory stores the latest `capacity` latents, detached. With `heads=0`, this is a plain recurrent network.
    """

    def __init__(self, hidden_width: int, latent: int, units: int, heads: int, top_k: int, capacity: int) -> None:
        super().__init__()
        self.latent, self.units, self.heads, self.top_k, self.capacity = latent, units, heads, top_k, capacity
        self.output_width = latent + 2 * units + heads * latent
        shapes = [
            (hidden_width, self.output_width - latent),
            (latent, hidden_width),
            (4 * units, latent + units),
            (4 * units, latent + 2 * units),
            (heads * (latent + 1), 2 * units),
        ]
        self.weights = nn.ParameterList(initialise_truncated_normal(torch.empty(shape), shape[1]) for shape in shapes)
        self.biases = nn.ParameterList(torch.zeros(shape[0]) for shape in shapes)
        for lstm in (2, 3):
            self.biases[lstm].data[units : 2 * units] = 1  # forget-gate bias

    def forward(self, projected: Tensor) -> MemoryReadOutput[Tensor]:
        """Process whole episodes `projected` (T, B, hidden_width), each from a zero state."""
        if supports_cpu_kernels(projected):
            return MemoryReadOutput(*_MemoryCoreFunction.apply(self, projected, *self.weights, *self.biases))
        step = self.build_torch_step_function(projected.shape[1])
        return MemoryReadOutput(*map(torch.stack, zip(*map(step, projected), strict=True)))

    def build_torch_step_function(self, batch_size: int) -> Callable[[Tensor], MemoryReadOutput[Tensor]]:
        """Return the reference implementation: a stateful function of one step's input (B, hidden_width)."""
        zeros, step_counter = self.weights[0].new_zeros, itertools.count()
        state, memory = zeros(batch_size, self.output_width - self.latent), zeros(batch_size, self.top_k, self.latent)
        cells = [zeros(batch_size, self.units)] * 2

        def apply_layer(index: int, *inputs: Tensor) -> Tensor:
            return nn.functional.linear(torch.cat(inputs, 1), self.weights[index], self.biases[index])

        def step(projected: Tensor) -> MemoryReadOutput[Tensor]:
            nonlocal state, memory
            activations = [apply_layer(1, (projected + apply_layer(0, state)).tanh())]
            for lstm, previous in enumerate(state.split(self.units, 1)[:2]):
                gates, candidate = apply_layer(2 + lstm, *activations, previous).split(3 * self.units, 1)
                input_gate, forget_gate, output_gate = gates.sigmoid().chunk(3, 1)
                cells[lstm] = forget_gate * cells[lstm] + input_gate * candidate.tanh()
                activations.append(output_gate * cells[lstm].tanh())
            keys, strengths = apply_layer(4, *activations[1:]).split([self.heads * self.latent, self.heads], 1)
            strengths = nn.functional.softplus(strengths)
            t = next(step_counter)
            if t + self.top_k > memory.shape[1]:
                memory = torch.cat([memory, torch.zeros_like(memory)], 1)
            start = max(t - self.capacity, 0)
            window = memory[:, start : min(t + self.top_k, start + self.capacity)]
            keys = keys.view(batch_size, self.heads, self.latent)
            read_vectors, rows, weights = _read_top_k(window, keys, strengths, self.top_k)
            memory[:, t] = activations[0].detach()
            state = torch.cat([*activations[1:], read_vectors.flatten(1)], 1)
            return MemoryReadOutput(torch.cat([activations[0], state], 1), strengths, rows + start, weights)

        return step

    def build_step_function(self, batch_size: int) -> Callable[[np.ndarray], MemoryReadOutput[np.ndarray]]:
        layers, tape, step_counter = self.pack_layers(), self.allocate_tape(1, batch_size), itertools.count()
        memory = allocate_memory(batch_size, self.top_k, self.latent)

        def step(projected: np.ndarray) -> MemoryReadOutput[np.ndarray]:
            nonlocal memory
            t = next(step_counter)
            if t + self.top_k > memory.rows.shape[1]:
                memory = double_capacity(memory)
            kernels.forward(projected[None], *layers, memory, self.capacity, t, tape)
            tape.outputs[0], tape.cells[0] = tape.outputs[1], tape.cells[1]
            arrays = tape.outputs, tape.strengths, tape.indices, tape.weights
            return MemoryReadOutput(*(array[0].copy() for array in arrays))

        return step

    def pack_layers(self) -> tuple[kernels.Layers, kernels.Layers]:
        weights = tuple(pack_weights(weight.detach().numpy().T) for weight in self.weights)
        return weights, tuple(bias.detach().numpy() for bias in self.biases)

    def allocate_tape(self, step_count: int, batch_size: int) -> kernels.Tape:
        def allocate(*shape: int, dtype: Any = np.float32) -> np.ndarray:
            return np.empty((step_count, batch_size, *shape), dtype)

        return kernels.Tape(
            inputs=tuple(allocate(weight.shape[1]) for weight in self.weights),
            outputs=np.zeros((step_count + 1, batch_size, self.output_width), np.float32),
            cells=np.zeros((step_count + 1, batch_size, 2, self.units), np.float32),
            gates=allocate(2, 5 * self.units),
            queries=allocate(self.heads * (self.latent + 1)),
            indices=allocate(self.heads, self.top_k, dtype=np.int32),
            weights=allocate(self.heads, self.top_k),
            strengths=allocate(self.heads),
        )


def initialise_truncated_normal(weights: Tensor, fan_in: int) -> Tensor:
    """Initialise `weights` in place from a truncated normal distribution, as Sonnet does."""
    std = fan_in**-0.5
    return nn.init.trunc_normal_(weights, std=std, a=-2 * std, b=2 * std)


def _read_top_k(memory: Tensor, keys: Tensor, strengths: Tensor, top_k: int) -> tuple[Tensor, Tensor, Tensor]:
    """Read `memory` (B, N, Z) with `keys` (B, heads, Z). Return vectors (B, heads, Z), row indices and weights."""

    def normalise(vectors: Tensor) -> Tensor:
        return vectors * (vectors.square().sum(-1, keepdim=True) + float(EPSILON)).rsqrt()

    indices = (normalise(keys.detach()) @ normalise(memory).mT).topk(top_k).indices
    top_rows = memory[torch.arange(len(memory), device=memory.device)[:, None, None], indices]
    weights = (strengths[..., None] * (normalise(top_rows) @ normalise(keys)[..., None])[..., 0]).softmax(-1)
    return (weights[:, :, None] @ top_rows)[:, :, 0], indices, weights.detach()


class _MemoryCoreFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, core: MemoryCore, projected: Tensor, *parameters: Tensor) -> tuple[Tensor, ...]:
        step_count, batch_size, _ = projected.shape
        tape = core.allocate_tape(step_count, batch_size)
        memory = allocate_memory(batch_size, step_count + core.top_k, core.latent)
        kernels.forward(projected.contiguous().numpy(), *core.pack_layers(), memory, core.capacity, 0, tape)
        ctx.tape, ctx.memory = tape, memory
        ctx.save_for_backward(*parameters[: len(tape.inputs)])
        results = tuple(map(torch.from_numpy, (tape.outputs[1:], tape.strengths, tape.indices, tape.weights)))
        ctx.mark_non_differentiable(*results[2:])
        return results

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor, grad_strengths: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        grads = [torch.empty(*grad_outputs.shape[:2], len(weight)) for weight in ctx.saved_tensors]
        kernels.backward(
            torch.cat([torch.zeros_like(grad_outputs[:1]), grad_outputs]).numpy(),
            grad_strengths.contiguous().numpy(),
            tuple(pack_weights(weight.numpy()) for weight in ctx.saved_tensors),
            ctx.memory,
            ctx.tape,
            tuple(grad.numpy() for grad in grads),
        )
        grad_weights = [
            matmul(grad.flatten(0, 1).T, torch.from_numpy(inputs).flatten(0, 1))
            for grad, inputs in zip(grads, ctx.tape.inputs, strict=True)
        ]
        return None, grads[0], *grad_weights, *(grad.sum((0, 1)) for grad in grads)
