"""Adam's step on one flat float32 parameter. For small networks, torch's per-call overhead exceeds the arithmetic."""

import numpy as np

from conspec_envs.compilation import compile_kernel

BLOCK_SIZE = 4096  # terms per float32 partial sum, which limits the rounding error
MIN_MOMENT = np.float32(1e-30)


@compile_kernel(fastmath={"contract", "reassoc"})  # a sum vectorises only if it may be reordered
def sum_squares(values: np.ndarray) -> float:
    total = 0.0
    for start in range(0, len(values), BLOCK_SIZE):
        partial_sum = np.float32(0)
        for index in range(np.uint64(start), np.uint64(min(start + BLOCK_SIZE, len(values)))):
            partial_sum += values[index] * values[index]
        total += float(partial_sum)
    return total


@compile_kernel(error_model="numpy", fastmath={"contract"})
def step(
    parameter: np.ndarray,
    grad: np.ndarray,
    exp_avg: np.ndarray,
    exp_avg_sq: np.ndarray,
    step_count: np.ndarray,
    grad_factor: float,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
) -> None:
    """Update `parameter` (N,), its moments (N,) and `step_count` (1,) in place, with `grad_factor * grad`."""
    step_count[0] += 1
    step_size = np.float32(lr / (1 - beta1 ** step_count[0]))
    variance_correction = np.float32((1 - beta2 ** step_count[0]) ** -0.5)
    rate1, rate2, decay = np.float32(1 - beta1), np.float32(1 - beta2), np.float32(1 - lr * weight_decay)
    for index in range(len(parameter)):
        gradient = np.float32(grad_factor) * grad[index]
        mean = exp_avg[index] + rate1 * (gradient - exp_avg[index])
        variance = exp_avg_sq[index] + rate2 * (gradient * gradient - exp_avg_sq[index])
        # The moments of a dead unit decay to denormal numbers, which are slow on many CPUs.
        exp_avg[index] = mean = np.float32(0) if abs(mean) < MIN_MOMENT else mean
        exp_avg_sq[index] = variance = np.float32(0) if variance < MIN_MOMENT else variance
        denominator = np.sqrt(variance) * variance_correction + np.float32(eps)
        parameter[index] = decay * parameter[index] - step_size * mean / denominator
