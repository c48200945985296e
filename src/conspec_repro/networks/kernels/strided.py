"""The layers of `StridedEncoder`, evaluated once per distinct input.

Rendered frames repeat most of their patches. A feature map is therefore stored as a table (U, F) of distinct feature
vectors and an index (N, H, W) into it, and the next layer's patches are patches of that index. Every width F is a
multiple of LANES.
"""

import numpy as np
from numba.extending import register_jitable

from conspec_envs.compilation import compile_kernel
from conspec_repro.networks.kernels import simd
from conspec_repro.networks.kernels.blocks import LANES, gather_add_rows, gather_rows, multiply_block, scatter_add_rows

PATCH_BLOCK_SIZE = 32  # patches whose float32 inputs fit the L1 cache
FRAME_BLOCK_SIZE = 128  # frames among which the linear layer finds repeated feature vectors
PIXEL_SCALE, PIXEL_OFFSET = np.float32(1 / 255), np.float32(-0.5)


@compile_kernel()
def convolve(patches: np.ndarray, table: np.ndarray | None, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Apply `weights` (K, F), `bias` (F,) and a ReLU to each of U patches, and return their table (U, F).

    If `table` is None, `patches` (U, K) are uint8 pixels, which are scaled to -0.5..0.5. Otherwise, `patches` (U, 16)
    are row indices into `table`, the previous layer's output.
    """
    inputs = np.zeros((PATCH_BLOCK_SIZE, len(weights)), np.float32)
    outputs = np.empty((len(patches) + PATCH_BLOCK_SIZE, len(bias)), np.float32)
    for start in range(0, len(patches), PATCH_BLOCK_SIZE):
        _load_inputs(patches[start : start + PATCH_BLOCK_SIZE], table, inputs)
        block = outputs[start : start + PATCH_BLOCK_SIZE]
        multiply_block(inputs, weights, block, len(block), False)
        for column in range(0, len(bias), LANES):
            for row in range(len(block)):
                sums = simd.load(block, (row, column), LANES) + simd.load(bias, (column,), LANES)
                simd.store(block, (row, column), simd.select_if_less(sums, 0, 0, sums))
    return outputs[: len(patches)]


@compile_kernel()
def backpropagate_convolution(
    patches: np.ndarray, table: np.ndarray | None, outputs: np.ndarray, grad: np.ndarray, depth: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients of `convolve`'s weights (`depth`, F) and bias (F,).

    `grad` (U, F) is the gradient of `outputs`. It is changed in place to the gradient before the ReLU.
    """
    inputs = np.empty((PATCH_BLOCK_SIZE, depth), np.float32)
    grad_weights = np.zeros((depth, grad.shape[1]), np.float32)
    grad_bias = np.zeros(grad.shape[1], np.float32)
    for start in range(0, len(patches), PATCH_BLOCK_SIZE):
        stop = min(start + PATCH_BLOCK_SIZE, len(patches))
        for column in range(0, len(grad_bias), LANES):
            total = simd.broadcast(0, LANES)
            for row in range(start, stop):
                activations = simd.load(outputs, (row, column), LANES)
                grad_sums = simd.select_if_less(0, activations, simd.load(grad, (row, column), LANES), 0)
                simd.store(grad, (row, column), grad_sums)
                total += grad_sums
            simd.store(grad_bias, (column,), simd.load(grad_bias, (column,), LANES) + total)
        _load_inputs(patches[start:stop], table, inputs)
        multiply_block(inputs[: stop - start].T, grad[start:stop], grad_weights, depth, True)
    return grad_weights, grad_bias


@compile_kernel()
def accumulate_table_gradient(
    patches: np.ndarray, transposed_weights: np.ndarray, grad: np.ndarray, grad_table: np.ndarray
) -> None:
    """Add the gradient of `convolve`'s table to `grad_table`, given its weights as (F, K) and `grad` (U, F)."""
    grad_block = np.zeros((PATCH_BLOCK_SIZE, grad.shape[1]), np.float32)
    grad_inputs = np.empty((PATCH_BLOCK_SIZE, transposed_weights.shape[1]), np.float32)
    for start in range(0, len(patches), PATCH_BLOCK_SIZE):
        block = patches[start : start + PATCH_BLOCK_SIZE]
        source, target = grad[start : start + len(block)].reshape(-1), grad_block.reshape(-1)
        for offset in range(len(source)):
            target[offset] = source[offset]
        multiply_block(grad_block, transposed_weights, grad_inputs, len(block), False)
        scatter_add_rows(grad_inputs.reshape(-1, grad_table.shape[1]), block.reshape(-1), grad_table)


@compile_kernel()
def transpose_projection(weights: np.ndarray) -> np.ndarray:
    """Convert the linear layer's `weights` (D, P, F) to the layout (P, F, D) of `project`."""
    width, position_count, channels = weights.shape
    transposed = np.empty((position_count, channels, width), np.float32)
    for position in range(position_count):
        for output in range(width):
            for channel in range(channels):
                transposed[position, channel, output] = weights[output, position, channel]
    return transposed


@compile_kernel()
def project(table: np.ndarray, index: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Multiply the flattened features `table[index]` (N, P, F) by `weights` (P, F, D), and return (N, D)."""
    outputs = np.zeros((len(index), weights.shape[2]), np.float32)
    slots = np.zeros(len(table), np.uint8)
    rows, inverse = np.empty(FRAME_BLOCK_SIZE, np.uint32), np.empty(FRAME_BLOCK_SIZE, np.uint32)
    inputs = np.zeros((FRAME_BLOCK_SIZE, table.shape[1]), np.float32)
    products = np.empty((FRAME_BLOCK_SIZE, weights.shape[2]), np.float32)
    for start in range(0, len(index), FRAME_BLOCK_SIZE):
        block, block_outputs = index[start : start + FRAME_BLOCK_SIZE], outputs[start:]
        block_inverse = inverse[: len(block)]
        for position in range(len(weights)):
            row_count = _find_distinct_rows(block, position, slots, rows, block_inverse)
            gather_rows(table, rows[:row_count], inputs)
            multiply_block(inputs, weights[position], products, row_count, False)
            gather_add_rows(products, block_inverse, block_outputs)
    return outputs


@compile_kernel()
def backpropagate_projection(
    table: np.ndarray, index: np.ndarray, weights: np.ndarray, grad: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients of `project`'s table and weights, from `grad` (N, D). Weights are (D, P, F) here."""
    grad_table, grad_weights = np.zeros(table.shape, np.float32), np.zeros(weights.shape, np.float32)
    slots = np.zeros(len(table), np.uint8)
    rows, inverse = np.empty(FRAME_BLOCK_SIZE, np.uint32), np.empty(FRAME_BLOCK_SIZE, np.uint32)
    inputs = np.empty((FRAME_BLOCK_SIZE, table.shape[1]), np.float32)
    grad_products = np.zeros((FRAME_BLOCK_SIZE, grad.shape[1]), np.float32)
    for start in range(0, len(index), FRAME_BLOCK_SIZE):
        block, block_grad = index[start : start + FRAME_BLOCK_SIZE], grad[start:]
        block_inverse = inverse[: len(block)]
        for position in range(index.shape[1]):
            row_count = _find_distinct_rows(block, position, slots, rows, block_inverse)
            block_rows, used_products = rows[:row_count], grad_products[:row_count]
            used_products.fill(0)
            scatter_add_rows(block_grad, block_inverse, used_products)
            gather_rows(table, block_rows, inputs)
            multiply_block(used_products.T, inputs, grad_weights[:, position], grad.shape[1], True)
            multiply_block(grad_products, weights[:, position], inputs, row_count, False)
            scatter_add_rows(inputs, block_rows, grad_table)
    return grad_table, grad_weights


@register_jitable(fastmath={"contract"})
def _load_inputs(patches: np.ndarray, table: np.ndarray | None, inputs: np.ndarray) -> None:
    """Fill the first rows of `inputs` from `patches` and `table`, as `convolve` defines them."""
    elements = patches.reshape(-1)
    if table is None:
        values = inputs.reshape(-1)
        for offset in range(len(elements)):
            values[offset] = np.float32(elements[offset]) * PIXEL_SCALE + PIXEL_OFFSET
    else:
        gather_rows(table, elements, inputs.reshape(-1, table.shape[1]))


@register_jitable
def _find_distinct_rows(
    index: np.ndarray, position: int, slots: np.ndarray, rows: np.ndarray, inverse: np.ndarray
) -> np.intp:
    """Fill `rows` and `inverse` so that `rows[inverse] == index[:, position]`, and return the number of distinct rows.

    `slots` maps a row to its index in `rows`. An entry is valid only if `rows` confirms it, so it is never cleared.
    """
    row_count = np.uint32(0)
    for frame in range(len(index)):
        row = index[frame, np.uintp(position)]
        slot = slots[row]
        is_new = (slot >= row_count) | (rows[slot] != row)
        rows[row_count] = row
        inverse[frame] = slots[row] = row_count if is_new else slot
        row_count = np.uint32(row_count + is_new)
    return np.intp(row_count)
