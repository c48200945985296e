"""Downscaling by area averaging, with the same float32 operations as OpenCV's `INTER_AREA`, which ale-py uses."""

import math

import numpy as np

from conspec_envs.compilation import compile_kernel

MIN_OVERLAP = 1e-3  # in pixels; a smaller overlap with an output pixel is ignored


class AreaResizer:
    """Resizes successive RGB screens of `shape` (H, W) to (size, size), and reuses the sums of unchanged rows."""

    def __init__(self, shape: tuple[int, int], size: int) -> None:
        self._taps = *_compute_taps(shape[0], size), *_compute_taps(shape[1], size)
        self._previous_screen = np.zeros((shape[0], shape[1] * 3), np.uint8)
        self._row_sums = np.zeros((shape[0], size * 3), np.float32)

    def resize(self, screen: np.ndarray, frame: np.ndarray) -> None:
        """Write uint8 `screen` (H, W, 3) to `frame` (size, size, 3). Both must be contiguous."""
        _resize(screen, frame, self._previous_screen, self._row_sums, *self._taps)


def _compute_taps(length: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and weights, both (size, taps), of the input pixels that each output pixel averages."""
    scale = 1 / (size / length)
    indices = np.arange(math.ceil(scale) + 1) + (np.arange(size)[:, None] * scale).astype(int)
    starts = np.arange(size)[:, None] * scale
    overlaps = np.minimum(np.minimum(starts + scale, length), indices + 1) - np.maximum(starts, indices)
    weights = np.where(overlaps > MIN_OVERLAP, overlaps, 0) / np.minimum(scale, length - starts)
    return np.minimum(indices, length - 1).astype(np.uint32), weights.astype(np.float32)


@compile_kernel()
def _resize(
    screen: np.ndarray,
    frame: np.ndarray,
    previous_screen: np.ndarray,
    row_sums: np.ndarray,
    row_indices: np.ndarray,
    row_weights: np.ndarray,
    column_indices: np.ndarray,
    column_weights: np.ndarray,
) -> None:
    row_bytes = previous_screen.shape[1]
    rows = screen.reshape(len(screen), row_bytes)
    for row in range(len(rows)):
        difference = np.uint8(0)
        for offset in range(row_bytes):
            difference = np.uint8(difference | (rows[row, offset] ^ previous_screen[row, offset]))
        if not difference:
            continue
        for offset in range(row_bytes):
            previous_screen[row, offset] = rows[row, offset]
        for column in range(len(column_indices)):
            red = green = blue = np.float32(0)
            for tap in range(column_indices.shape[1]):
                source, weight = column_indices[column, tap], column_weights[column, tap]
                red += weight * np.float32(screen[row, source, 0])
                green += weight * np.float32(screen[row, source, 1])
                blue += weight * np.float32(screen[row, source, 2])
            row_sums[row, 3 * column], row_sums[row, 3 * column + 1], row_sums[row, 3 * column + 2] = red, green, blue
    outputs = frame.reshape(len(frame), row_sums.shape[1])
    sums = np.empty(row_sums.shape[1], np.float32)
    for row in range(len(row_indices)):
        sums.fill(0)
        for tap in range(row_indices.shape[1]):
            source, weight = row_indices[row, tap], row_weights[row, tap]
            for offset in range(len(sums)):
                sums[offset] += weight * row_sums[source, offset]
        for offset in range(len(sums)):
            outputs[row, offset] = np.int32(np.rint(sums[offset]))
