"""Explicit float32 vectors for Numba kernels, in LLVM's portable vector type.

A vector is held in as many registers as it needs, on any CPU. Arithmetic operators apply elementwise, and broadcast a
scalar operand. LLVM's automatic vectoriser would spill accumulators to memory, and add aliasing checks and remainder
loops that cost more than a short loop itself. Loads and stores are not bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_CPU_FEATURES = binding.get_host_cpu_features()
HAS_AVX2 = bool(_CPU_FEATURES.get("avx2"))
HAS_AVX512 = bool(_CPU_FEATURES.get("avx512f"))
REGISTER_LANES = 16 if HAS_AVX512 else 8


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"float32x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.lanes))


def _convert_to_vector(context: Any, builder: Any, value: Any, value_type: Any, lanes: int) -> Any:
    if isinstance(value_type, Vector):
        return value
    zeros = ir.VectorType(ir.FloatType(), lanes)(None)
    scalar = context.cast(builder, value, value_type, types.float32)
    first_lane = builder.insert_element(zeros, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first_lane, zeros, ir.VectorType(ir.IntType(32), lanes)(None))


def get_vector_pointer(context: Any, builder: Any, array_type: Any, value: Any, indices: list[Any], lanes: int) -> Any:
    """Return a pointer to the vector of `lanes` elements that starts at `indices` of the array `value`."""
    array = context.make_array(array_type)(context, builder, value)
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    return builder.bitcast(pointer, ir.VectorType(ir.FloatType(), lanes).as_pointer())


def _get_pointer(context: Any, builder: Any, signature: Any, arguments: Any, lanes: int) -> Any:
    """Return a pointer to `lanes` elements from `array[indices]` on, which are the first two `arguments`."""
    array_type, index_types = signature.args[:2]
    values = cgutils.unpack_tuple(builder, arguments[1])
    indices = [context.cast(builder, *pair, types.intp) for pair in zip(values, index_types, strict=True)]
    return get_vector_pointer(context, builder, array_type, arguments[0], indices, lanes)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, indices: Any, lanes: Any) -> Any:
    """Return `lanes` adjacent elements from `array[indices]` on. `indices` is a tuple, and `lanes` a constant."""
    if array.dtype != types.float32 or not isinstance(lanes, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_pointer(context, builder, signature, arguments, lanes.literal_value), align=4)

    return Vector(lanes.literal_value)(array, indices, lanes), generate


@intrinsic
def store(_: Any, array: Any, indices: Any, vector: Any) -> Any:
    """Write `vector` to adjacent elements from `array[indices]` on."""
    if array.dtype != types.float32:
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_pointer(context, builder, signature, arguments, vector.lanes), align=4)

    return types.void(array, indices, vector), generate


@intrinsic(prefer_literal=True)
def broadcast(_: Any, value: Any, lanes: Any) -> Any:
    """Return a vector with the scalar `value` in each of a constant number of `lanes`."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _convert_to_vector(context, builder, arguments[0], value, lanes.literal_value)

    return Vector(lanes.literal_value)(value, lanes), generate


@intrinsic
def select_if_less(_: Any, left: Any, right: Any, if_less: Any, otherwise: Any) -> Any:
    """Return `if_less` where `left < right`, and `otherwise` elsewhere, including for NaN. Any may be a scalar."""
    operands = left, right, if_less, otherwise
    vector = next((operand for operand in operands if isinstance(operand, Vector)), None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if vector is not None:
            pairs = zip(arguments, operands, strict=True)
            arguments = [_convert_to_vector(context, builder, *pair, vector.lanes) for pair in pairs]
        return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])

    return (types.float32(*[types.float32] * 4) if vector is None else vector(*operands)), generate


@intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes of `vector`, in an unspecified order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(ir.FloatType(), [ir.FloatType(), arguments[0].type])
        name = f"llvm.vector.reduce.fadd.v{vector.lanes}f32"
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, [ir.FloatType()(-0.0), arguments[0]], fastmath=("reassoc",))

    return types.float32(vector), generate


@intrinsic
def find_nonzero_lanes(_: Any, vector: Any) -> Any:
    """Return a uint64 whose bit i is set unless lane i of the 64-lane `vector` is zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.fcmp_unordered("!=", arguments[0], arguments[0].type(None)), ir.IntType(64))

    return types.uint64(vector), generate


@intrinsic
def count_trailing_zeros(_: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit of the non-zero uint64 `bits`."""
    return types.int64(bits), lambda _, builder, __, arguments: builder.cttz(arguments[0], cgutils.true_bit)


@intrinsic
def count_set_bits(_: Any, bits: Any) -> Any:
    """Return the number of set bits of the uint64 `bits`."""
    return types.int64(bits), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


def _register_operator(function: Callable[..., Any], instruction: str) -> None:
    def find_vector_type(left, right):  # type: ignore[no-untyped-def]  # Numba compares this signature
        return next((operand for operand in (left, right) if isinstance(operand, Vector)), None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        operands = [_convert_to_vector(context, builder, *pair, signature.return_type.lanes) for pair in pairs]
        return getattr(builder, instruction)(*operands, flags=["contract"])

    type_callable(function)(lambda _: find_vector_type)
    for operand_types in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operand_types)(generate)


_register_operator(operator.add, "fadd")
_register_operator(operator.iadd, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")
