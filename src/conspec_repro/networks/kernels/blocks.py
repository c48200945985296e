"""Products, gathers and scatters on small float32 matrices that stay in the cache.

Unlike those of `matmul`, the products suit outputs as narrow as 8 columns, and pack nothing. Every matrix has
contiguous rows, whose length is a multiple of LANES. The functions are only called from other kernels.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from conspec_repro.networks.kernels import simd
from conspec_repro.networks.kernels.simd import get_vector_pointer

LANES = 8
WIDE_LANES = 16
WIDE_TILE_ROWS = 8 if simd.HAS_AVX512 else 4  # the accumulators must fit the vector registers


@register_jitable
def multiply_block(left: np.ndarray, right: np.ndarray, product: np.ndarray, row_count: int, accumulate: bool) -> None:
    """Write `left[:row_count] @ right[:K]` to `product`, or add it if `accumulate`.

    `left` (M, K) may have any strides. `row_count` is rounded up to a multiple of LANES, so `left` and `product` must
    have that many rows.
    """
    if right.shape[1] % WIDE_LANES:
        for row in range(0, row_count, LANES):
            for column in range(0, right.shape[1], LANES):
                _multiply_tile(left, right, product, row, column, accumulate, LANES, LANES)
    else:
        for row in range(0, row_count, WIDE_TILE_ROWS):
            for column in range(0, right.shape[1], WIDE_LANES):
                _multiply_tile(left, right, product, row, column, accumulate, WIDE_TILE_ROWS, WIDE_LANES)


@register_jitable
def gather_rows(source: np.ndarray, indices: np.ndarray, target: np.ndarray) -> None:
    """Set `target[i]` to `source[indices[i]]`."""
    for column in range(0, source.shape[1], LANES):
        for row in range(len(indices)):
            simd.store(target, (row, column), simd.load(source, (indices[row], column), LANES))


@register_jitable
def gather_add_rows(source: np.ndarray, indices: np.ndarray, target: np.ndarray) -> None:
    """Add `source[indices[i]]` to `target[i]`."""
    for row in range(len(indices)):
        source_row = indices[row]
        for column in range(0, source.shape[1], LANES):
            total = simd.load(target, (row, column), LANES) + simd.load(source, (source_row, column), LANES)
            simd.store(target, (row, column), total)


@register_jitable
def scatter_add_rows(source: np.ndarray, indices: np.ndarray, target: np.ndarray) -> None:
    """Add `source[i]` to `target[indices[i]]`."""
    for row in range(len(indices)):
        target_row = indices[row]
        for column in range(0, source.shape[1], LANES):
            total = simd.load(target, (target_row, column), LANES) + simd.load(source, (row, column), LANES)
            simd.store(target, (target_row, column), total)


@intrinsic(prefer_literal=True)
def _multiply_tile(
    _: Any, left: Any, right: Any, product: Any, row: Any, column: Any, accumulate: Any, height: Any, width: Any
) -> Any:
    """Compute the tile of `product` at `row` and `column`. Its `height` and `width` must be constants.

    Unlike a kernel written with `simd`, it can unroll its accumulators for any `height`.
    """
    if not isinstance(height, types.IntegerLiteral) or not isinstance(width, types.IntegerLiteral):
        return None
    lanes = width.literal_value

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        left_value, right_value, product_value, first_row, first_column, is_accumulating = arguments[:6]
        vector = ir.VectorType(ir.FloatType(), lanes)
        rows = [builder.add(first_row, first_row.type(offset)) for offset in range(height.literal_value)]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        depth = builder.extract_value(context.make_array(left)(context, builder, left_value).shape, 1)
        with cgutils.for_range(builder, depth) as k:
            pointer = get_vector_pointer(context, builder, right, right_value, [k.index, first_column], lanes)
            weights = builder.load(pointer, align=4)
            for tile_row, total in zip(rows, sums, strict=True):
                scalar = builder.load(get_vector_pointer(context, builder, left, left_value, [tile_row, k.index], 1))
                broadcast = builder.shuffle_vector(scalar, scalar, ir.VectorType(ir.IntType(32), lanes)(None))
                term = builder.fmul(broadcast, weights, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        pointers = [
            get_vector_pointer(context, builder, product, product_value, [r, first_column], lanes) for r in rows
        ]
        with builder.if_then(is_accumulating):
            for pointer, total in zip(pointers, sums, strict=True):
                builder.store(builder.fadd(builder.load(total), builder.load(pointer, align=4)), total)
        for pointer, total in zip(pointers, sums, strict=True):
            builder.store(builder.load(total), pointer, align=4)

    return types.void(left, right, product, row, column, types.boolean, height, width), generate
