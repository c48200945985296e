"""The recurrence of `MemoryCore`, forward and backward, in float32.

The five linear layers are ordered: recurrent, latent, first LSTM, second LSTM, query. A step's output is [z, h1, h2,
m]: the latent, both LSTM outputs and the read vectors.
"""

from typing import NamedTuple

import numpy as np

from conspec_repro.networks.kernels.gru import HALF, ONE, kernel, tanh
from conspec_repro.networks.kernels.matmul import apply_affine, compute_product
from conspec_repro.networks.kernels.memory import Memory, read_backward, read_top_k, write_row

Layers = tuple[np.ndarray, ...]  # one array for each linear layer


class Tape(NamedTuple):
    """The activations that the forward pass saves for the backward pass. Each array is (T, B, ...)."""

    inputs: Layers
    outputs: np.ndarray  # (T+1, B, ...), starting with the initial state
    cells: np.ndarray  # (T+1, B, 2, U)
    gates: np.ndarray  # (T, B, 2, 5U): input, forget, output, candidate, and the new cell's tanh
    queries: np.ndarray
    indices: np.ndarray
    weights: np.ndarray
    strengths: np.ndarray


@kernel
def _copy_columns(source: np.ndarray, start: int, target: np.ndarray, target_start: int, count: int) -> None:
    """Copy `count` columns between (B, ...) arrays. Unsigned offsets avoid Numba's check for negative indices."""
    for b in range(len(target)):
        for j in range(count):
            target[b, np.uint64(target_start + j)] = source[b, np.uint64(start + j)]


@kernel
def _add_columns(source: np.ndarray, start: int, target: np.ndarray, target_start: int, count: int) -> None:
    for b in range(len(target)):
        for j in range(count):
            target[b, np.uint64(target_start + j)] += source[b, np.uint64(start + j)]


@kernel
def _lstm_forward(sums: np.ndarray, tape: Tape, s: int, layer: int) -> np.ndarray:
    gates, previous, current = tape.gates[s], tape.cells[s], tape.cells[s + 1]
    units = previous.shape[2]
    outputs = np.empty((len(sums), units), np.float32)
    for b in range(len(sums)):
        for j in range(3 * units):
            gates[b, layer, j] = HALF + HALF * tanh(HALF * sums[b, j])
        for j in range(units):
            gates[b, layer, 3 * units + j] = tanh(sums[b, 3 * units + j])
        for j in range(units):
            retained = gates[b, layer, units + j] * previous[b, layer, j]
            current[b, layer, j] = retained + gates[b, layer, j] * gates[b, layer, 3 * units + j]
        for j in range(units):
            gates[b, layer, 4 * units + j] = tanh(current[b, layer, j])
        for j in range(units):
            outputs[b, j] = gates[b, layer, 2 * units + j] * gates[b, layer, 4 * units + j]
    return outputs


@kernel
def forward(
    projected: np.ndarray, packed: Layers, biases: Layers, memory: Memory, capacity: int, start: int, tape: Tape
) -> None:
    """Fill `tape` with the steps from `start` on. `projected` (T, B, ...) is the input to the hidden layer."""
    inputs, latent, units = tape.inputs, memory.rows.shape[2], tape.cells.shape[3]
    for s in range(len(projected)):
        t, previous, current, hidden = start + s, tape.outputs[s], tape.outputs[s + 1], inputs[1][s]
        _copy_columns(previous, latent, inputs[0][s], 0, previous.shape[1] - latent)
        sums = apply_affine(inputs[0][s], packed[0], biases[0], -np.inf)
        for b in range(len(hidden)):
            for j in range(hidden.shape[1]):
                hidden[b, j] = tanh(sums[b, j] + projected[s, b, j])
        _copy_columns(apply_affine(hidden, packed[1], biases[1], -np.inf), 0, current, 0, latent)
        for layer in range(2):
            offset, lstm_inputs = latent + layer * units, inputs[2 + layer][s]
            _copy_columns(current, 0, lstm_inputs, 0, offset)
            _copy_columns(previous, offset, lstm_inputs, offset, units)
            sums = apply_affine(lstm_inputs, packed[2 + layer], biases[2 + layer], -np.inf)
            _copy_columns(_lstm_forward(sums, tape, s, layer), 0, current, offset, units)
        _copy_columns(current, latent, inputs[4][s], 0, 2 * units)
        queries = apply_affine(inputs[4][s], packed[4], biases[4], -np.inf)
        _copy_columns(queries, 0, tape.queries[s], 0, queries.shape[1])
        first = max(t - capacity, 0)
        end = min(t + tape.indices.shape[3], first + capacity)
        read_vectors = read_top_k(memory, first, end, queries, tape.indices[s], tape.weights[s], tape.strengths[s])
        _copy_columns(read_vectors, 0, current, latent + 2 * units, read_vectors.shape[1])
        write_row(memory, t, current)


@kernel
def _lstm_backward(
    grad: np.ndarray, offset: int, grad_cells: np.ndarray, tape: Tape, t: int, layer: int, grad_sums: np.ndarray
) -> None:
    gates, previous = tape.gates[t], tape.cells[t]
    units = previous.shape[2]
    for b in range(len(grad)):
        for j in range(units):
            output_gate, cell_tanh = gates[b, layer, 2 * units + j], gates[b, layer, 4 * units + j]
            grad_cells[b, layer, j] += grad[b, np.uint64(offset + j)] * output_gate * (ONE - cell_tanh * cell_tanh)
        for j in range(units):
            input_gate, candidate = gates[b, layer, j], gates[b, layer, 3 * units + j]
            grad_sums[b, j] = grad_cells[b, layer, j] * candidate * input_gate * (ONE - input_gate)
        for j in range(units):
            forget_gate, cell = gates[b, layer, units + j], previous[b, layer, j]
            grad_sums[b, units + j] = grad_cells[b, layer, j] * cell * forget_gate * (ONE - forget_gate)
        for j in range(units):
            output_gate, cell_tanh = gates[b, layer, 2 * units + j], gates[b, layer, 4 * units + j]
            grad_sums[b, 2 * units + j] = grad[b, np.uint64(offset + j)] * cell_tanh * output_gate * (ONE - output_gate)
        for j in range(units):
            input_gate, candidate = gates[b, layer, j], gates[b, layer, 3 * units + j]
            grad_sums[b, 3 * units + j] = grad_cells[b, layer, j] * input_gate * (ONE - candidate * candidate)
        for j in range(units):
            grad_cells[b, layer, j] *= gates[b, layer, units + j]


@kernel
def backward(
    grad_outputs: np.ndarray, grad_strengths: np.ndarray, packed: Layers, memory: Memory, tape: Tape, grads: Layers
) -> None:
    """Fill `grads` with the gradient of each layer's output. Overwrites `grad_outputs`, shaped as `tape.outputs`."""
    latent, units = memory.rows.shape[2], tape.cells.shape[3]
    grad_cells = np.zeros_like(tape.cells[0])
    for t in range(len(grad_strengths) - 1, -1, -1):
        previous, current, hidden = grad_outputs[t], grad_outputs[t + 1], tape.inputs[1][t]
        saved = tape.queries[t], tape.indices[t], tape.weights[t], tape.strengths[t], tape.outputs[t + 1]
        read_backward(memory, t, *saved, current, grad_strengths[t], grads[4][t])
        _add_columns(compute_product(grads[4][t], packed[4]), 0, current, latent, 2 * units)
        for layer in (1, 0):
            offset = latent + layer * units
            _lstm_backward(current, offset, grad_cells, tape, t, layer, grads[2 + layer][t])
            grad_inputs = compute_product(grads[2 + layer][t], packed[2 + layer])
            _add_columns(grad_inputs, 0, current, 0, offset)
            _add_columns(grad_inputs, offset, previous, offset, units)
        _copy_columns(current, 0, grads[1][t], 0, latent)
        grad_hidden, grad_sums = compute_product(grads[1][t], packed[1]), grads[0][t]
        for b in range(len(hidden)):
            for j in range(hidden.shape[1]):
                grad_sums[b, j] = grad_hidden[b, j] * (ONE - hidden[b, j] * hidden[b, j])
        _add_columns(compute_product(grad_sums, packed[0]), 0, previous, latent, previous.shape[1] - latent)
