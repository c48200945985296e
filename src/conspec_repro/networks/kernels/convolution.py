"""A size-preserving 3x3 convolution and ReLU on small uint8 frames (N, H, W, C), scaled by 1/255.

A row of 5 pixels is too short to vectorise. The frames of a block are therefore flattened into one plane per channel,
with a row of zeros before each frame. Each plane has a copy per filter column, shifted by one pixel and zero where
that pixel lies outside the frame, so that every filter tap is an offset into a plane.
"""

import numpy as np
from numba import njit

from conspec_envs.compilation import compile_kernel
from conspec_repro.networks.kernels import simd
from conspec_repro.networks.kernels.simd import REGISTER_LANES

BLOCK_SIZE = 16  # frames per block, so that their planes fit the L1 cache
TILE_FILTERS = 4
TILE_PIXELS = 2 * REGISTER_LANES
SCALE = np.float32(1 / 255)


def pack_filters(weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Return each filter's taps and then its bias as a column, zero-padded to whole tiles: (9C + 1, filters)."""
    packed = np.zeros((weights[0].size + 1, -(-len(weights) // TILE_FILTERS) * TILE_FILTERS), np.float32)
    packed[:-1, : len(weights)] = weights.reshape(len(weights), -1).T * SCALE
    packed[-1, : len(weights)] = bias
    return packed


@compile_kernel()
def forward(frames: np.ndarray, packed: np.ndarray, filter_count: int) -> np.ndarray:
    """Convolve `frames` with the first `filter_count` filters of `packed`. Return features (N, F * H * W)."""
    count, height, width, _ = frames.shape
    pixel_count, frame_stride = height * width, (height + 1) * width
    planes, edge_masks, tap_offsets = _allocate_planes(frames)
    flat_planes = planes.ravel()
    size = count * filter_count * pixel_count
    # A tile may overrun its filter's pixels. It overwrites only outputs that are written later, or this margin.
    features = np.empty(size + TILE_FILTERS * pixel_count + TILE_PIXELS, np.float32)
    for start in range(0, count, BLOCK_SIZE):
        _fill_planes(frames, start, planes, edge_masks)
        for frame in range(min(BLOCK_SIZE, count - start)):
            for first in range(0, filter_count, TILE_FILTERS):
                for pixel in range((pixel_count - 1) // TILE_PIXELS * TILE_PIXELS, -1, -TILE_PIXELS):
                    column, bias_row = np.uint64(first), np.uint64(len(tap_offsets))
                    one, two, three = column + np.uint64(1), column + np.uint64(2), column + np.uint64(3)
                    a = simd.broadcast(packed[bias_row, column], TILE_PIXELS)
                    b = simd.broadcast(packed[bias_row, one], TILE_PIXELS)
                    c = simd.broadcast(packed[bias_row, two], TILE_PIXELS)
                    d = simd.broadcast(packed[bias_row, three], TILE_PIXELS)
                    for tap in range(len(tap_offsets)):
                        pixels = simd.load(flat_planes, (tap_offsets[tap] + frame * frame_stride + pixel,), TILE_PIXELS)
                        a += packed[tap, column] * pixels
                        b += packed[tap, one] * pixels
                        c += packed[tap, two] * pixels
                        d += packed[tap, three] * pixels
                    offset = ((start + frame) * filter_count + first) * pixel_count + pixel
                    simd.store(features, (offset,), simd.select_if_less(a, 0, 0, a))
                    simd.store(features, (offset + pixel_count,), simd.select_if_less(b, 0, 0, b))
                    simd.store(features, (offset + 2 * pixel_count,), simd.select_if_less(c, 0, 0, c))
                    simd.store(features, (offset + 3 * pixel_count,), simd.select_if_less(d, 0, 0, d))
    return features[:size].reshape(count, filter_count * pixel_count)


@compile_kernel(fastmath={"contract", "reassoc"})  # a sum vectorises only if it may be reordered
def backward(frames: np.ndarray, features: np.ndarray, grad_features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients of the weights (F, C, 3, 3) and of the bias (F,)."""
    count, height, width, channels = frames.shape
    pixel_count, frame_stride = height * width, (height + 1) * width
    filter_count = features.shape[1] // pixel_count
    planes, edge_masks, tap_offsets = _allocate_planes(frames)
    flat_planes = planes.ravel()
    grad_weights = np.zeros((filter_count, len(tap_offsets)), np.float32)
    grad_bias = np.zeros(filter_count, np.float32)
    masked = np.empty(features.shape[1] + REGISTER_LANES, np.float32)
    grads = np.zeros((filter_count + 1, planes.shape[2]), np.float32)  # in the layout of the planes
    lane_indices = np.arange(pixel_count + REGISTER_LANES).astype(np.float32)
    for start in range(0, count, BLOCK_SIZE):
        _fill_planes(frames, start, planes, edge_masks)
        if start + BLOCK_SIZE > count:
            grads[:] = 0
        for frame in range(min(BLOCK_SIZE, count - start)):
            row = np.uint64(start + frame)
            for j in range(features.shape[1]):
                masked[j] = simd.select_if_less(0, features[row, j], grad_features[row, j], 0)
            for pixel in range(0, pixel_count, REGISTER_LANES):
                pixels = simd.load(lane_indices, (pixel,), REGISTER_LANES)
                for index in range(filter_count):
                    values = simd.load(masked, (index * pixel_count + pixel,), REGISTER_LANES)
                    values = simd.select_if_less(pixels, pixel_count, values, 0)
                    simd.store(grads, (index, frame * frame_stride + pixel), values)
        length = min(BLOCK_SIZE, count - start) * frame_stride
        for index in range(filter_count):
            total = np.float32(0)
            for position in range(length):
                total += grads[index, position]
            grad_bias[index] += total
            for tap in range(0, len(tap_offsets), 9):
                _correlate_planes(flat_planes, tap_offsets, tap, grads, index, length, grad_weights)
    return grad_weights.reshape(filter_count, channels, 3, 3), grad_bias


@njit(forceinline=True)
def _correlate_planes(
    planes: np.ndarray, offsets: np.ndarray, tap: int, grads: np.ndarray, index: int, length: int, sums: np.ndarray
) -> None:
    """Add the gradients of filter `index` for one channel's nine taps, from `tap` on, to `sums`."""
    a = b = c = d = e = f = g = h = i = simd.broadcast(0, REGISTER_LANES)
    left, centre, right, row_stride = offsets[tap], offsets[tap + 1], offsets[tap + 2], offsets[3] - offsets[0]
    for position in range(0, length, REGISTER_LANES):
        grad = simd.load(grads, (index, position), REGISTER_LANES)
        a += grad * simd.load(planes, (left + position,), REGISTER_LANES)
        b += grad * simd.load(planes, (centre + position,), REGISTER_LANES)
        c += grad * simd.load(planes, (right + position,), REGISTER_LANES)
        d += grad * simd.load(planes, (left + row_stride + position,), REGISTER_LANES)
        e += grad * simd.load(planes, (centre + row_stride + position,), REGISTER_LANES)
        f += grad * simd.load(planes, (right + row_stride + position,), REGISTER_LANES)
        g += grad * simd.load(planes, (left + 2 * row_stride + position,), REGISTER_LANES)
        h += grad * simd.load(planes, (centre + 2 * row_stride + position,), REGISTER_LANES)
        i += grad * simd.load(planes, (right + 2 * row_stride + position,), REGISTER_LANES)
    for offset, vector in enumerate((a, b, c, d, e, f, g, h, i)):
        sums[index, tap + offset] += simd.sum_lanes(vector) * SCALE


@njit
def _allocate_planes(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return zeroed planes (C, 3, L), masks (2, L) of the pixels with a left and a right neighbour, and tap offsets."""
    count, height, width, channels = frames.shape
    length = (min(count, BLOCK_SIZE) * (height + 1) + 2) * width + 2 * TILE_PIXELS
    edge_masks = np.empty((2, length), np.float32)
    column = 0
    for position in range(length):
        edge_masks[0, position], edge_masks[1, position] = column > 0, column < width - 1
        column = column + 1 if column < width - 1 else 0
    tap_offsets = np.empty(9 * channels, np.int64)
    for tap in range(9 * channels):
        tap_offsets[tap] = (tap // 9 * 3 + tap % 3) * length + tap // 3 % 3 * width
    return np.zeros((channels, 3, length), np.float32), edge_masks, tap_offsets


@njit
def _fill_planes(frames: np.ndarray, start: int, planes: np.ndarray, edge_masks: np.ndarray) -> None:
    count, height, width, channels = frames.shape
    pixels = frames.reshape(count, height * width * channels)
    block_size = min(BLOCK_SIZE, count - start)
    for channel in range(channels):
        for frame in range(block_size):
            origin, row = np.uint64((frame * (height + 1) + 1) * width), np.uint64(start + frame)
            for pixel in range(np.uint64(height * width)):
                planes[channel, 1, origin + pixel] = pixels[row, pixel * np.uint64(channels) + np.uint64(channel)]
    for channel in range(channels):
        for position in range(width, block_size * (height + 1) * width, REGISTER_LANES):
            for side in range(2):
                neighbours = simd.load(planes, (channel, 1, position + 2 * side - 1), REGISTER_LANES)
                mask = simd.load(edge_masks, (side, position), REGISTER_LANES)
                simd.store(planes, (channel, 2 * side, position), neighbours * mask)
