"""Matrix products with pre-packed weights, which skip the zeros that a ReLU leaves in their inputs.

BLAS repacks the weights on every call, which for 4 rows costs more than the arithmetic. `pack_weights` does it once,
and a recurrence reuses the result at every step. Each output adds its terms in order, so skipping zeros changes no
result, and a row's result does not depend on the other rows.
"""

import numpy as np
from numba import njit

from conspec_envs.compilation import compile_kernel
from conspec_repro.networks.kernels import simd
from conspec_repro.networks.kernels.simd import REGISTER_LANES

# A dense tile of TILE_ROWS x PANEL_WIDTH accumulators must fit the vector registers, with some left for operands.
TILE_ROWS = 4
PANEL_WIDTH = 64 if simd.HAS_AVX512 else 16
CHUNK_SIZE = 64  # a square of weights with this side fits the L1 cache, and a row's non-zero mask fits one integer
QUARTER = CHUNK_SIZE // 4
BLOCK_ROWS = 128  # input rows that are multiplied by each chunk of weights in turn
MAX_SPARSE_DENSITY = 0.4 if simd.HAS_AVX512 else 0.7  # above this fraction of non-zero inputs, dense tiles are faster
CACHE_LINE = 64  # bytes


@compile_kernel()
def allocate_aligned(size: int) -> np.ndarray:
    """Return an uninitialised float32 array (size,) that starts on a cache line. A load across two costs double."""
    storage = np.empty(size + CACHE_LINE // 4, np.float32)
    start = -np.int64(storage.ctypes.data) % CACHE_LINE // 4
    return storage[start : start + size]


def pack_weights(weights: np.ndarray) -> np.ndarray:
    """Split float32 `weights` (K, N) into (panels, K, PANEL_WIDTH), and zero-pad the last panel."""
    return _pack_weights(*_get_storage(weights))


def matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left @ right` for float32 matrices, either of which may be a transposed view."""
    outputs = np.empty((len(left), right.shape[1]), np.float32)
    _multiply_blocks(*_get_storage(left), pack_weights(right), np.zeros(right.shape[1], np.float32), -np.inf, outputs)
    return outputs


def _get_storage(matrix: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return a contiguous array that holds `matrix` or its transpose, and whether it is the transpose."""
    is_transposed = not matrix.flags.c_contiguous and matrix.flags.f_contiguous
    return np.ascontiguousarray(matrix.T if is_transposed else matrix), is_transposed


@compile_kernel()
def allocate_product(rows: int, packed: np.ndarray) -> np.ndarray:
    """Allocate the output of `multiply_into`, rounded up to whole tiles."""
    shape = -(-rows // TILE_ROWS) * TILE_ROWS, len(packed) * PANEL_WIDTH
    return allocate_aligned(shape[0] * shape[1]).reshape(shape)


@compile_kernel()
def multiply_into(inputs: np.ndarray, packed: np.ndarray, product: np.ndarray) -> None:
    """Set `product[:M, :N]` to a few rows of dense float32 `inputs` (M, K) times the `packed` weights (K, N)."""
    for panel in range(len(packed)):
        for row in range(0, len(inputs), TILE_ROWS):
            _multiply_dense_tile(inputs, row, 0, inputs.shape[1], packed, panel, product, row, panel * PANEL_WIDTH)


@compile_kernel()
def compute_product(inputs: np.ndarray, packed: np.ndarray) -> np.ndarray:
    """Return `inputs` (M, K) times the `packed` weights, padded to whole tiles."""
    product = allocate_product(len(inputs), packed)
    multiply_into(inputs, packed, product)
    return product


@compile_kernel()
def apply_affine(inputs: np.ndarray, packed: np.ndarray, bias: np.ndarray, minimum: float) -> np.ndarray:
    """Return max(inputs @ weights + bias, minimum). NaN is propagated."""
    outputs = np.empty((len(inputs), len(bias)), np.float32)
    _multiply_blocks(np.ascontiguousarray(inputs), np.bool_(False), packed, bias, minimum, outputs)
    return outputs


@compile_kernel()
def mask_and_sum_gradient(grad: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradient (M, N) before a ReLU, given that of its `outputs`, and the gradient's column sums (N,)."""
    masked, sums = np.empty_like(grad), np.zeros(grad.shape[1], np.float32)
    flat_masked, flat_grad, flat_outputs = masked.ravel(), grad.ravel(), outputs.ravel()
    for index in range(len(flat_grad)):
        flat_masked[index] = simd.select_if_less(0, flat_outputs[index], flat_grad[index], 0)
    for row in range(len(grad)):
        for column in range(len(sums)):
            sums[column] += masked[row, column]
    return masked, sums


@compile_kernel()
def _pack_weights(storage: np.ndarray, is_transposed: bool) -> np.ndarray:
    depth, width = storage.shape[::-1] if is_transposed else storage.shape
    panel_count = -(-width // PANEL_WIDTH)
    packed = allocate_aligned(panel_count * depth * PANEL_WIDTH).reshape(panel_count, depth, PANEL_WIDTH)
    for start in range(0, depth, CHUNK_SIZE):
        rows = range(np.uint64(start), np.uint64(min(start + CHUNK_SIZE, depth)))
        for panel in range(panel_count):
            first_column = np.uint64(panel * PANEL_WIDTH)
            columns = range(np.uint64(min(PANEL_WIDTH, width - panel * PANEL_WIDTH)))
            if len(columns) < PANEL_WIDTH:
                for k in rows:
                    simd.store(packed, (panel, k, 0), simd.broadcast(0, PANEL_WIDTH))
            if is_transposed:
                for j in columns:
                    for k in rows:
                        packed[panel, k, j] = storage[first_column + j, k]
            elif len(columns) < PANEL_WIDTH:
                for k in rows:
                    for j in columns:
                        packed[panel, k, j] = storage[k, first_column + j]
            else:
                for k in rows:
                    simd.store(packed, (panel, k, 0), simd.load(storage, (k, first_column), PANEL_WIDTH))
    return packed


@compile_kernel()
def _multiply_blocks(
    storage: np.ndarray, is_transposed: bool, packed: np.ndarray, bias: np.ndarray, minimum: float, outputs: np.ndarray
) -> None:
    """Set `outputs` (M, N) to max(inputs @ weights + bias, minimum). `storage` holds the inputs or their transpose."""
    strides = storage.strides[::-1] if is_transposed else storage.strides
    (row_count, width), depth = outputs.shape, packed.shape[1]
    inputs = np.lib.stride_tricks.as_strided(storage, (row_count, depth), strides)
    block_rows = min(BLOCK_ROWS, row_count + TILE_ROWS)
    sums = allocate_aligned(block_rows * CHUNK_SIZE).reshape(block_rows, CHUNK_SIZE)
    masks = np.empty((-(-depth // CHUNK_SIZE), block_rows), np.uint64)
    densities = np.ones(len(masks))
    for first_row in range(0, row_count, BLOCK_ROWS):
        count = min(BLOCK_ROWS, row_count - first_row)
        if width >= CHUNK_SIZE:
            _find_nonzeros(storage, is_transposed, first_row, count, masks, densities)
        for column in range(0, width, CHUNK_SIZE):
            first_panel = column // PANEL_WIDTH
            panel_count = min(CHUNK_SIZE // PANEL_WIDTH, len(packed) - first_panel)
            for chunk in range(len(masks)):
                start, stop = chunk * CHUNK_SIZE, min((chunk + 1) * CHUNK_SIZE, depth)
                if panel_count * PANEL_WIDTH == CHUNK_SIZE and densities[chunk] <= MAX_SPARSE_DENSITY:
                    for row in range(count):
                        mask = masks[chunk, row]
                        _multiply_sparse_row(inputs, first_row + row, start, mask, packed, column, sums, row)
                    continue
                for row in range(0, count, TILE_ROWS):
                    for panel in range(panel_count):
                        _multiply_dense_tile(
                            inputs, first_row + row, start, stop, packed, first_panel + panel,
                            sums, row, panel * PANEL_WIDTH,
                        )  # fmt: skip
            _write_outputs(sums, bias, np.float32(minimum), outputs, first_row, count, column)


@njit
def _find_nonzeros(
    storage: np.ndarray, is_transposed: bool, first_row: int, count: int, masks: np.ndarray, densities: np.ndarray
) -> None:
    """Set bit k of `masks[chunk, row]` for each non-zero input, and each chunk's fraction of set bits."""
    depth = storage.shape[0 if is_transposed else 1]
    for chunk in range(len(masks)):
        start = chunk * CHUNK_SIZE
        length = min(CHUNK_SIZE, depth - start)
        masks[chunk] = 0
        if is_transposed:
            for k in range(length):
                bit = np.uint64(1) << np.uint64(k)
                for row in range(count):
                    masks[chunk, row] |= bit if storage[start + k, np.uint64(first_row + row)] != 0 else np.uint64(0)
        elif depth >= CHUNK_SIZE:  # a shorter last chunk loads the row's last elements, and shifts out the overlap
            for row in range(count):
                values = simd.load(storage, (first_row + row, start + length - CHUNK_SIZE), CHUNK_SIZE)
                masks[chunk, row] = simd.find_nonzero_lanes(values) >> np.uint64(CHUNK_SIZE - length)
        else:
            densities[chunk] = 1
            continue
        nonzero_count = 0
        for row in range(count):
            nonzero_count += simd.count_set_bits(masks[chunk, row])
        densities[chunk] = nonzero_count / (count * length)


@njit(forceinline=True)
def _multiply_sparse_row(
    inputs: np.ndarray,
    row: int,
    start: int,
    mask: np.uint64,
    packed: np.ndarray,
    column: int,
    sums: np.ndarray,
    sum_row: int,
) -> None:
    """Accumulate `sums[sum_row]` over the inputs from `start` on whose bits are set in `mask`."""
    a = b = c = d = simd.broadcast(0, QUARTER)
    if start:
        a, b = simd.load(sums, (sum_row, 0), QUARTER), simd.load(sums, (sum_row, QUARTER), QUARTER)
        c, d = simd.load(sums, (sum_row, 2 * QUARTER), QUARTER), simd.load(sums, (sum_row, 3 * QUARTER), QUARTER)
    panel = column // PANEL_WIDTH
    while mask:
        k = np.uint64(start + simd.count_trailing_zeros(mask))
        mask &= mask - np.uint64(1)
        value = inputs[np.uint64(row), k]
        a += value * _load_quarter(packed, panel, k, 0)
        b += value * _load_quarter(packed, panel, k, QUARTER)
        c += value * _load_quarter(packed, panel, k, 2 * QUARTER)
        d += value * _load_quarter(packed, panel, k, 3 * QUARTER)
    simd.store(sums, (sum_row, 0), a)
    simd.store(sums, (sum_row, QUARTER), b)
    simd.store(sums, (sum_row, 2 * QUARTER), c)
    simd.store(sums, (sum_row, 3 * QUARTER), d)


@njit(forceinline=True)
def _load_quarter(packed: np.ndarray, panel: int, k: np.uint64, offset: int) -> simd.Vector:
    return simd.load(packed, (panel + offset // PANEL_WIDTH, k, offset % PANEL_WIDTH), QUARTER)


@njit(forceinline=True)
def _multiply_dense_tile(
    inputs: np.ndarray,
    row: int,
    start: int,
    stop: int,
    packed: np.ndarray,
    panel: int,
    sums: np.ndarray,
    sum_row: int,
    column: int,
) -> None:
    """Accumulate the tile at `sums[sum_row, column]` over the inputs from `start` to `stop`. `start=0` resets it."""
    a = b = c = d = simd.broadcast(0, PANEL_WIDTH)
    if start:
        a, b = simd.load(sums, (sum_row, column), PANEL_WIDTH), simd.load(sums, (sum_row + 1, column), PANEL_WIDTH)
        c, d = simd.load(sums, (sum_row + 2, column), PANEL_WIDTH), simd.load(sums, (sum_row + 3, column), PANEL_WIDTH)
    last = len(inputs) - 1  # rows past the end repeat the last one, and are written to the padding of `sums`
    row_a, row_b = np.uint64(row), np.uint64(min(row + 1, last))
    row_c, row_d = np.uint64(min(row + 2, last)), np.uint64(min(row + 3, last))
    for k in range(np.uint64(start), np.uint64(stop)):
        weights = simd.load(packed, (panel, k, 0), PANEL_WIDTH)
        a += inputs[row_a, k] * weights
        b += inputs[row_b, k] * weights
        c += inputs[row_c, k] * weights
        d += inputs[row_d, k] * weights
    simd.store(sums, (sum_row, column), a)
    simd.store(sums, (sum_row + 1, column), b)
    simd.store(sums, (sum_row + 2, column), c)
    simd.store(sums, (sum_row + 3, column), d)


@njit
def _write_outputs(
    sums: np.ndarray,
    bias: np.ndarray,
    minimum: np.float32,
    outputs: np.ndarray,
    first_row: int,
    count: int,
    column: int,
) -> None:
    width = min(CHUNK_SIZE, len(bias) - column)
    vector_width = width - width % REGISTER_LANES
    for row in range(count):
        for j in range(0, vector_width, REGISTER_LANES):
            vector = simd.load(sums, (row, j), REGISTER_LANES) + simd.load(bias, (column + j,), REGISTER_LANES)
            simd.store(outputs, (first_row + row, column + j), simd.select_if_less(vector, minimum, minimum, vector))
    for j in range(vector_width, width):
        for row in range(count):
            value = sums[row, j] + bias[column + j]
            outputs[first_row + row, column + j] = simd.select_if_less(value, minimum, minimum, value)
