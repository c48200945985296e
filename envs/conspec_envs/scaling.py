"""Scaling observations by their space's bounds, to the ranges that the encoders are initialised for."""

from typing import Literal

import numpy as np
from gymnasium import spaces

PixelScale = int | Literal["bounds"]

# Vector elements whose bounds are within this factor of 1 are not scaled.
MAX_UNSCALED_MAGNITUDE = 32
# Larger bounds, such as the dtype's limits, are treated as infinite.
MAX_INFORMATIVE_BOUND = 1e9
# Bounds are loose if the observations use less than this fraction of them.
MIN_USED_FRACTION = 1 / 8


def compute_pixel_transform(space: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets and integer factors, both of `space.shape`, that stretch each pixel's range over 0..255."""
    factors = 255 // np.maximum(space.high.astype(np.int32) - space.low, 1)
    offsets = np.where(factors > 1, space.low, 0).astype(np.int32)
    return offsets, factors


def infer_pixel_scale(space: spaces.Box) -> PixelScale:
    """Return the factor that `compute_pixel_transform` gives every pixel, or "bounds" if there is no such factor."""
    offsets, factors = compute_pixel_transform(space)
    is_uniform = not offsets.any() and factors.min() == factors.max()
    return int(factors.max()) if is_uniform else "bounds"


def compute_vector_transform(space: spaces.Space) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets (D,) and divisors (D,) that map flattened elements with extreme bounds into -1..1.

    All other elements get the offset 0 and the divisor 1.
    """
    flat_space = spaces.flatten_space(space)
    assert isinstance(flat_space, spaces.Box)
    low = flat_space.low.astype(np.float64)
    high = flat_space.high.astype(np.float64)
    magnitudes = np.maximum(abs(low), abs(high))
    is_extreme = (magnitudes > MAX_UNSCALED_MAGNITUDE) | (magnitudes < 1 / MAX_UNSCALED_MAGNITUDE)
    is_scaled = is_extreme & (magnitudes <= MAX_INFORMATIVE_BOUND) & (low < high)
    offsets = np.where(is_scaled, np.clip(0, low, high), 0)
    divisors = np.where(is_scaled, magnitudes - abs(offsets), 1)
    return offsets.astype(np.float32), divisors.astype(np.float32)


def are_bounds_tight(space: spaces.Space, vectors: np.ndarray) -> bool:
    """Return whether flattened observations (N, D) use the bounds that `compute_vector_transform` scales by.

    Elements with equal bounds are evaluated together, since any one pixel may be constant.
    """
    offsets, divisors = compute_vector_transform(space)
    used_fractions = abs((vectors - offsets) / divisors).max(0)
    scaled_divisors = np.unique(divisors[divisors != 1])
    return all(used_fractions[divisors == divisor].max() >= MIN_USED_FRACTION for divisor in scaled_divisors)
