"""The recurrence of `torch.nn.GRU`, forward and backward, in float32.

    reset = sigmoid(x_r + m_r)    update = sigmoid(x_z + m_z)    candidate = tanh(x_n + reset * m_n)
    h' = candidate + update * (h - candidate)

x is the projected input and m the projected state h, both with their biases. The width D is a multiple of `LANES`.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.polynomial import polynomial

from conspec_envs.compilation import compile_kernel
from conspec_repro.networks.kernels import simd
from conspec_repro.networks.kernels.matmul import allocate_product, apply_affine, multiply_into

kernel = compile_kernel(error_model="numpy", fastmath={"contract"})

LANES = 16
ONE, HALF = np.float32(1), np.float32(0.5)
SATURATION = np.float32(9)  # tanh(9) rounds to 1 in float32


def _expand_continued_fraction(depth: int) -> list[tuple[np.float32, ...]]:
    """Return tanh(x)/x = 1/(1 + x²/(3 + x²/(5 + ...))) as a ratio of polynomials in x², highest power first."""
    denominator, numerator = np.array([2.0 * depth - 1]), np.array([1.0])
    for level in range(depth - 1, 0, -1):
        expanded = polynomial.polyadd((2 * level - 1) * denominator, polynomial.polymulx(numerator))
        denominator, numerator = expanded, denominator
    return [tuple((terms[::-1] / denominator[0]).astype(np.float32)) for terms in (numerator, denominator)]


NUMERATOR, DENOMINATOR = _expand_continued_fraction(13)


@njit(inline="always")
def _evaluate_polynomial(c: tuple[np.float32, ...], x: Any) -> Any:
    return (((((c[0] * x + c[1]) * x + c[2]) * x + c[3]) * x + c[4]) * x + c[5]) * x + c[6]


@compile_kernel(error_model="numpy", fastmath={"contract"}, forceinline=True)
def tanh(x: Any) -> Any:
    """Approximate tanh of a float32 scalar or vector to within 5e-7. Unlike a call to libm, this vectorises."""
    x = simd.select_if_less(SATURATION, x, SATURATION, x)
    x = simd.select_if_less(x, -SATURATION, -SATURATION, x)
    return x * _evaluate_polynomial(NUMERATOR, x * x) / _evaluate_polynomial(DENOMINATOR, x * x)


@kernel
def forward(
    projected: np.ndarray,
    index: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    states: np.ndarray,
    gates: np.ndarray,
) -> None:
    """Fill `states[1:]` (T+1, B, D) from `states[0]`, and `gates` (T, B, 4D) for `backward`.

    The input of step (t, b) is `projected[index[t, b]]` (3D). `weights` (D, 3D) are packed.
    """
    step_count, batch_size = index.shape
    width = states.shape[2]
    product = allocate_product(batch_size, weights)
    for t in range(step_count):
        multiply_into(states[t], weights, product)
        for b in range(batch_size):
            row = index[t, b]
            for j in range(0, 2 * width, LANES):
                hidden_term = simd.load(product, (b, j), LANES) + simd.load(bias, (j,), LANES)
                logit = simd.load(projected, (row, j), LANES) + hidden_term
                simd.store(gates, (t, b, j), HALF + HALF * tanh(HALF * logit))
        for b in range(batch_size):
            row = index[t, b]
            for j in range(0, width, LANES):
                reset = simd.load(gates, (t, b, j), LANES)
                update = simd.load(gates, (t, b, width + j), LANES)
                hidden_term = simd.load(product, (b, 2 * width + j), LANES) + simd.load(bias, (2 * width + j,), LANES)
                candidate = tanh(simd.load(projected, (row, 2 * width + j), LANES) + reset * hidden_term)
                simd.store(gates, (t, b, 2 * width + j), candidate)
                simd.store(gates, (t, b, 3 * width + j), hidden_term)
                previous = simd.load(states, (t, b, j), LANES)
                simd.store(states, (t + 1, b, j), candidate + update * (previous - candidate))


@kernel
def backward(
    grad_outputs: np.ndarray,
    index: np.ndarray,
    weights: np.ndarray,
    states: np.ndarray,
    gates: np.ndarray,
    grad_projected: np.ndarray,
    grad_product: np.ndarray,
) -> np.ndarray:
    """Add to `grad_projected` (N, 3D), fill `grad_product` (T, B, 3D), and return the gradient of the bias (3D,).

    `weights` (3D, D) are packed.
    """
    step_count, batch_size = index.shape
    width = states.shape[2]
    grad_via_gates = allocate_product(batch_size, weights)
    grad_via_gates[:] = 0
    grad_via_update = np.zeros((batch_size, width), np.float32)
    grad_bias = np.zeros(3 * width, np.float32)
    for t in range(step_count - 1, -1, -1):
        for b in range(batch_size):
            row = index[t, b]
            for j in range(0, width, LANES):
                reset = simd.load(gates, (t, b, j), LANES)
                update = simd.load(gates, (t, b, width + j), LANES)
                candidate = simd.load(gates, (t, b, 2 * width + j), LANES)
                hidden_term = simd.load(gates, (t, b, 3 * width + j), LANES)
                grad_from_next = simd.load(grad_via_update, (b, j), LANES) + simd.load(grad_via_gates, (b, j), LANES)
                grad_state = simd.load(grad_outputs, (t, b, j), LANES) + grad_from_next
                grad_previous = grad_state * update
                grad_candidate = (grad_state - grad_previous) * (ONE - candidate * candidate)
                grad_reset = grad_candidate * hidden_term * reset * (ONE - reset)
                grad_update = grad_previous * (simd.load(states, (t, b, j), LANES) - candidate) * (ONE - update)
                simd.store(grad_via_update, (b, j), grad_previous)
                input_grads = grad_reset, grad_update, grad_candidate
                hidden_grads = grad_reset, grad_update, grad_candidate * reset
                for gate in range(3):
                    column = gate * width + j
                    simd.store(grad_product, (t, b, column), hidden_grads[gate])
                    simd.store(grad_bias, (column,), simd.load(grad_bias, (column,), LANES) + hidden_grads[gate])
                    total = simd.load(grad_projected, (row, column), LANES) + input_grads[gate]
                    simd.store(grad_projected, (row, column), total)
        multiply_into(grad_product[t], weights, grad_via_gates)
    return grad_bias


@kernel
def step(
    inputs: np.ndarray,
    input_weights: np.ndarray,
    input_bias: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    states: np.ndarray,
) -> None:
    """Advance the hidden state `states[1]` of `states` (2, B, D) on the unprojected `inputs` (B, K)."""
    _, batch_size, width = states.shape
    for b in range(batch_size):
        for j in range(0, width, LANES):
            simd.store(states, (0, b, j), simd.load(states, (1, b, j), LANES))
    projected = apply_affine(inputs, input_weights, input_bias, -np.inf)
    gates = np.empty((1, batch_size, 4 * width), np.float32)
    forward(projected, np.arange(batch_size).reshape(1, batch_size), weights, bias, states, gates)
