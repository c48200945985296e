"""Content-based top-k reads from an episodic memory, forward and backward, in float32.

Row j is written at step j. An unwritten row is zero, and is read like any other.
"""

from typing import NamedTuple

import numpy as np

from conspec_envs.compilation import compile_kernel
from conspec_repro.networks.kernels.matmul import PANEL_WIDTH, TILE_ROWS, multiply_into

kernel = compile_kernel(error_model="numpy", fastmath={"contract", "reassoc"})

EPSILON = np.float32(1e-6)  # added to a squared norm, so that a zero row has a cosine of 0
MIN_LOGIT = np.float32(-30)  # smaller weights would produce denormal numbers, which are slow
BISECTION_STEPS = 26  # narrows [-2, 2] to float32's resolution near 1


class Memory(NamedTuple):
    rows: np.ndarray  # (B, N, Z)
    inverse_norms: np.ndarray  # (B, N)
    directions: np.ndarray  # (B, N / PANEL_WIDTH, Z, PANEL_WIDTH): the normalised rows, packed for `multiply_into`


def allocate_memory(batch_size: int, row_count: int, width: int) -> Memory:
    panel_count = -(-row_count // PANEL_WIDTH)
    capacity = panel_count * PANEL_WIDTH
    shapes = (batch_size, capacity, width), (batch_size, capacity), (batch_size, panel_count, width, PANEL_WIDTH)
    return Memory(*(np.zeros(shape, np.float32) for shape in shapes))


def double_capacity(memory: Memory) -> Memory:
    return Memory(*(np.concatenate([array, np.zeros_like(array)], 1) for array in memory))


@kernel
def write_row(memory: Memory, t: int, outputs: np.ndarray) -> None:
    """Set row `t` of `memory` to the first Z columns of `outputs` (B, ...)."""
    rows, inverse_norms, directions = memory
    for b in range(len(rows)):
        total = EPSILON
        for z in range(rows.shape[2]):
            rows[b, t, z] = outputs[b, z]
            total += outputs[b, z] * outputs[b, z]
        inverse_norms[b, t] = scale = np.float32(1) / np.sqrt(total)
        for z in range(rows.shape[2]):
            directions[b, t // PANEL_WIDTH, z, t % PANEL_WIDTH] = outputs[b, z] * scale


@kernel
def read_top_k(
    memory: Memory,
    first: int,
    end: int,
    queries: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    strengths: np.ndarray,
) -> np.ndarray:
    """Return each head's read vector (B, heads * Z) over the memory rows in [first, end).

    `queries` (B, heads * (Z + 1)) contains the keys, then the strengths before their softplus. Fills `indices` and
    `weights` (B, heads, k), unordered, and `strengths` (B, heads).
    """
    rows, _, directions = memory
    (batch_size, heads, top_k), width = indices.shape, rows.shape[2]
    panels = first // PANEL_WIDTH, -(-end // PANEL_WIDTH)
    keys, read_vectors = np.empty((heads, width), np.float32), np.zeros((batch_size, heads, width), np.float32)
    cosines = np.empty((-(-heads // TILE_ROWS) * TILE_ROWS, (panels[1] - panels[0]) * PANEL_WIDTH), np.float32)
    best = np.zeros(top_k + 1, np.uint32)
    for b in range(batch_size):
        for head in range(heads):
            _normalise(queries[b, head * width : (head + 1) * width], keys[head])
        multiply_into(keys, directions[b, panels[0] : panels[1]], cosines)
        for head in range(heads):
            scores = cosines[head, first % PANEL_WIDTH : first % PANEL_WIDTH + end - first]
            _select_top_k(scores, best)
            raw_strength = queries[b, heads * width + head]
            strengths[b, head] = strength = max(raw_strength, np.float32(0)) + np.log1p(np.exp(-abs(raw_strength)))
            max_score, total = np.float32(-1), np.float32(0)
            for k in range(top_k):
                max_score = max(max_score, scores[best[k]])
            for k in range(top_k):
                weights[b, head, k] = np.exp(max(strength * (scores[best[k]] - max_score), MIN_LOGIT))
                total += weights[b, head, k]
            for k in range(top_k):
                indices[b, head, k] = row = np.uint32(first + best[k])
                weights[b, head, k] = weight = weights[b, head, k] / total
                for z in range(width):
                    read_vectors[b, head, z] += weight * rows[b, row, z]
    return read_vectors.reshape(batch_size, heads * width)


@kernel
def read_backward(
    memory: Memory,
    t: int,
    queries: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    strengths: np.ndarray,
    outputs: np.ndarray,
    grad_outputs: np.ndarray,
    grad_strengths: np.ndarray,
    grad_queries: np.ndarray,
) -> None:
    """Fill `grad_queries`, treating the rows as constants. The last columns of `outputs` are the read vectors."""
    rows, inverse_norms, _ = memory
    (batch_size, heads, top_k), width = indices.shape, rows.shape[2]
    key, grad_key = np.empty(width, np.float32), np.empty(width, np.float32)
    for b in range(batch_size):
        for head in range(heads):
            start = outputs.shape[1] - (heads - head) * width
            grad = grad_outputs[b, start : start + width]
            mean = _dot(grad, outputs[b, start : start + width])
            grad_key[:] = 0  # Σ_j (gradient of row j's score) * (normalised row j)
            for k in range(top_k):
                row, grad_weight = np.uint32(indices[b, head, k]), np.float32(0)
                if row >= t:
                    continue  # the row was unwritten, and so zero, when it was read
                for z in range(width):
                    grad_weight += grad[z] * rows[b, row, z]
                factor = weights[b, head, k] * (grad_weight - mean) * inverse_norms[b, row]
                for z in range(width):
                    grad_key[z] += factor * rows[b, row, z]
            scale = _normalise(queries[b, head * width : (head + 1) * width], key) * strengths[b, head]
            projection = _dot(key, grad_key)
            for z in range(width):
                grad_queries[b, head * width + z] = scale * (grad_key[z] - key[z] * projection)
            slope = -np.expm1(-strengths[b, head])  # of the softplus
            grad_queries[b, heads * width + head] = (projection + grad_strengths[b, head]) * slope


@kernel
def _dot(left: np.ndarray, right: np.ndarray) -> np.float32:
    total = np.float32(0)
    for z in range(len(left)):
        total += left[z] * right[z]
    return total


@kernel
def _normalise(vector: np.ndarray, normalised: np.ndarray) -> np.float32:
    scale = np.float32(1) / np.sqrt(_dot(vector, vector) + EPSILON)
    for z in range(len(vector)):
        normalised[z] = vector[z] * scale
    return scale


@kernel
def _select_top_k(cosines: np.ndarray, best: np.ndarray) -> None:
    """Set `best[:-1]` to the indices of the largest `cosines`. Ties go to the lowest index.

    Bisecting on the threshold needs only counting, which vectorises. Quickselect's branches cost several times more.
    """
    top_k, low, high = len(best) - 1, np.float32(-2), np.float32(2)
    for _ in range(BISECTION_STEPS):
        middle, count = np.float32(0.5) * (low + high), np.int32(0)
        for j in range(len(cosines)):
            count = np.int32(count + (cosines[j] >= middle))
        if count > top_k:
            low = middle
        else:
            high = middle
            if count == top_k:
                break
    selected_count = np.uint32(0)
    for j in range(len(cosines)):
        best[selected_count] = j
        selected_count = np.uint32(selected_count + (cosines[j] >= high))
    for j in range(len(cosines)):
        if selected_count == top_k:
            break
        if low <= cosines[j] < high:
            best[selected_count] = j
            selected_count = np.uint32(selected_count + 1)
